"""Which earlier results a run may reuse, and what its system was seen to depend on."""
