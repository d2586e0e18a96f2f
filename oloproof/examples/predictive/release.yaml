version: 1
rules:
  - id: recall-floor
    metric: recall
    min: 0.65
  - id: brier-ceiling
    metric: brier
    max: 0.20
