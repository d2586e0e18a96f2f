# A judge that must be validated against labels before it may decide
version: 1
project: judged-answers
dataset: data/returns.jsonl
system:
  name: returns-bot
  callable: app:answer
evaluators:
  - type: python
    criterion: correct
    callable: judge:correct
    judge: true
