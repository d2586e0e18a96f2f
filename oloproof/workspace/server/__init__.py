"""The HTTP API and the pages. Only this package needs the `server` extra."""
