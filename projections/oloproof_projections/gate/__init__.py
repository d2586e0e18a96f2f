"""From metrics to a release decision. `release` is the one entry point."""
