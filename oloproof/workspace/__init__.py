"""The team workspace: `records` keeps and decides, `server` serves that, `client` talks to it."""
