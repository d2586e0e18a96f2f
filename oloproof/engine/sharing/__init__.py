"""What the Python systems of one run share, since they share a process."""
