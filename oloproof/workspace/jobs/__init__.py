"""Managed jobs: submitting them, leasing them to workers, and keeping a lost worker's results."""
