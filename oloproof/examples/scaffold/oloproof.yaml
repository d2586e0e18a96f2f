# What to run and how to judge it. `oloproof schema` writes a schema for your editor.
version: 1
project: support-bot
dataset: datasets/support.jsonl
system:
  name: support-bot
  callable: app.bot:answer
evaluators:
  - type: exact_match
    criterion: correct_label
    field: label
concurrency: auto
