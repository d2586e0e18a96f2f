"""All that a command or a program can do. The CLI and the SDK call the same functions."""
