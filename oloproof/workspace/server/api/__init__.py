"""The versioned HTTP API. Each module has a table of its routes."""
