"""Intervals and sample sizes: pure, deterministic functions of counts and arrays."""
