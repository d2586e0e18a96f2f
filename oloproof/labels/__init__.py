"""Checking judges against people: samples, labels, calibration, validation and retirement."""
