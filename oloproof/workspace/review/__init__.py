"""Blind review of a judge: samples, the queue, and what a reviewer is shown."""
