"""What the record means. Everything here is a deterministic function of the log."""
