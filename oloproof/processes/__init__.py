"""Starting and ending processes: a project's programs, and our own."""
