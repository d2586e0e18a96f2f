# A binary classifier on made-up rows: recall, precision, calibration and thresholds
version: 1
project: predictive-example
dataset:
  path: subscribers.csv
  input: [months, complaints]
  expected: {label: left}
  types: {months: integer, complaints: integer, left: boolean}
system:
  name: churn-model
  callable: app:predict
predictive:
  positive: true
  calibration_bins: 5
  thresholds: [0.3, 0.5, 0.7]
evaluators:
  - {type: predictive_correct, criterion: accuracy}
  - {type: predictive_recall, criterion: recall}
  - {type: predictive_precision, criterion: precision}
  - {type: predictive_brier, criterion: brier}
  - {type: predictive_ranking, criterion: auc}
