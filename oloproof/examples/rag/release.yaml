version: 1
rules:
  - id: answer-floor
    metric: answered
    min: 0.70
  - id: no-invented-sources
    metric: citations_valid
    kind: observed_count
    max_failures: 0
