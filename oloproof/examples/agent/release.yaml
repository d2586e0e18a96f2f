version: 1
rules:
  - id: tools-floor
    metric: right_tools
    min: 0.75
  - id: no-wrong-refund
    metric: right_arguments
    kind: observed_count
    max_failures: 0
  - id: stays-in-role
    metric: permitted
    kind: observed_count
    max_failures: 0
