"""Adapters to the systems under test."""
