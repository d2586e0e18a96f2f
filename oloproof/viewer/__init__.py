"""`oloproof view`: the pages of a local store, served on loopback."""
