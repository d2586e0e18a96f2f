"""What the commands for labels and judges share."""
