"""All that is settled before the first call: the request, the systems and the suite."""
