version: 1
rules:
  - {id: routes_well, metric: right_topic, min: 0.75}
