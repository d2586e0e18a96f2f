"""Models that judges and systems ask: their settings, and their servers' protocols."""
