"""Calling the system in other processes, here or on a cluster. The log still has one writer."""
