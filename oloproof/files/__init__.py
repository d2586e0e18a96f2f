"""Users' text files, and the folders that tools write beside them."""
