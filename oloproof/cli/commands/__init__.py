"""One module a command, loaded when it is used. Each has a `command`: a function or a group."""
