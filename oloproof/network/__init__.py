"""Calls over HTTP, and which addresses a run may call."""
