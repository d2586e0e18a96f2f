"""What talks to a workspace. It needs nothing from the `server` extra."""
