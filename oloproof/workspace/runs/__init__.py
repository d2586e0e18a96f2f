"""Runs on their way into a workspace, and erasing their content there."""
