"""How code that may hang or fail is called, and what its failure means."""
