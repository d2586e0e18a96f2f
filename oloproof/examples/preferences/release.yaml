version: 1
rules:
  - id: people-prefer-it
    metric: better
    kind: superiority
