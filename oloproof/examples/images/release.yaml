version: 1
rules:
  - id: no-wrong-colour
    metric: right_colour
    kind: observed_count
    max_failures: 0
