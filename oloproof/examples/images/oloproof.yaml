# Cases that name images, which count by their content
version: 1
project: images-example
dataset: cases.jsonl
system:
  name: colour-namer
  callable: app:name_colour
evaluators:
  - {type: exact_match, criterion: right_colour}
