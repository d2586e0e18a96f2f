"""The Python interface. It calls the same functions as the command line."""
