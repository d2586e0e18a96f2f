"""Per-case results that were scored elsewhere."""
