# A Node program as the system, with no Python and no server.
version: 1
project: router
dataset: {path: messages.csv, input: message, expected: [topic]}
system:
  name: router
  command: [node, bot.js]
evaluators:
  - {type: exact_match, criterion: right_topic, field: topic}
