"""What the commands for the workspace share."""
