"""A project's store: writing, verifying, signing, exporting and erasing its runs."""
