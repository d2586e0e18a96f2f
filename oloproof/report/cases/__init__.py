"""The view model of a run's cases: one in full, and many in a table."""
