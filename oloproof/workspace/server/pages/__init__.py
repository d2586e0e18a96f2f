"""The pages. Each module has a table of its routes."""
