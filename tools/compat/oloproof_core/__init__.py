"""The module path that the guides give for exporting schemas."""
