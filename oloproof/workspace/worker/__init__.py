"""A worker: the process that runs other people's jobs."""
