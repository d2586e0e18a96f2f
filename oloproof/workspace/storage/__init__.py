"""The server's data folder: each workspace's log, the fold of its journal, and all of its SQL."""
