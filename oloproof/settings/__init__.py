"""Settings from YAML or Python values, checked against a struct, with the line of each mistake."""
