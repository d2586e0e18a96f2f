version: 1
rules:
  - id: mostly-correct
    metric: correct
    min: 0.70
