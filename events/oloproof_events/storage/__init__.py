"""The log on disk. No SQL on its tables leaves this package."""
