"""JSON values: the boundary with Python objects, and paths into them."""
