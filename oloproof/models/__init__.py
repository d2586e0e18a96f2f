"""The wire protocols of the servers that judges ask."""
