# When a version may be released. Settle this before you look at a result.
version: 1
interval_methods: efficient@1
rules:
  # For `oloproof run`: the whole 95% interval must be at or above 80%.
  - id: label_accuracy
    metric: correct_label
    min: 0.8
  # Against the baseline, once `oloproof baseline set` names one: no worse by more than 15 points.
  # With more cases you can afford a smaller margin; `oloproof plan` says how many.
  - id: no_regression
    metric: correct_label
    kind: non_inferiority
    margin: 0.15
