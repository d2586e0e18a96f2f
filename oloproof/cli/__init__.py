"""The command line. A command parses arguments, calls one function and renders its result."""
