# Conversations, from a script or with a simulated user, and checks on their turns
version: 1
project: conversations-example
dataset: scripts.jsonl
system:
  name: table-booker
  callable: app:reply
evaluators:
  - {type: contains, criterion: booked, turn: last}
  - {type: regex, criterion: never_blames, turn: every, pattern: your fault, pass_if: no_match}
simulated_user:  # asked only in cases with a `goal`, such as those of goals.jsonl
  provider: openai_compatible
  model: stand-in
  base_url: http://127.0.0.1:8743/v1
  max_turns: 6
