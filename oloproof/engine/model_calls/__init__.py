"""A run's side of recording and replaying its systems' model calls."""
