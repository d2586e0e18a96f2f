# A service behind HTTP; start it first with `python server.py`
version: 1
project: http-example
dataset: cases.jsonl
system:
  name: converter
  version: v1  # replies are reused while this stays the same
  http:
    url: http://127.0.0.1:8713/convert
    output_path: result
    timeout_s: 10
evaluators:
  - type: numeric_match
    criterion: right_value
    field: value
    tolerance: 0.01
metrics:
  - {id: latency_p50, type: quantile, source: latency_ms, quantile: 0.5}
