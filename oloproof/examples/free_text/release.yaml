version: 1
rules:
  - id: no-wrong-amount
    metric: right_amount
    kind: observed_count
    max_failures: 0
  - id: no-wrong-answer
    metric: names_answer
    kind: observed_count
    max_failures: 0
