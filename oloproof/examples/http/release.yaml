version: 1
rules:
  - id: value-floor
    metric: right_value
    min: 0.80
