"""Traces from production: taking them in as OTLP, and making cases of them."""
