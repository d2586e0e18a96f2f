"""Watching what a system uses, and learning the present state of each thing."""
