"""Results as people and CI read them."""
