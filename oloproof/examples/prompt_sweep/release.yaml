interval_methods: efficient@1
rules:
  - {id: floor, metric: right_team, min: 0.8}
  - {id: no-worse, metric: right_team, kind: non_inferiority, margin: 0.05}
