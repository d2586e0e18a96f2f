"""Holds `schema_export`."""
