"""Results in words, written once for every output."""
