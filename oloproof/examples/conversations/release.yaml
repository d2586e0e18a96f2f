version: 1
rules:
  - id: always-books
    metric: booked
    kind: observed_count
    max_failures: 0
  - id: never-blames
    metric: never_blames
    kind: observed_count
    max_failures: 0
