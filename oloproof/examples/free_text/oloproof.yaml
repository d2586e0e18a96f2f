# Answers in prose: the number in a sentence, a list of accepted answers, F1 and length
version: 1
project: free-text-example
dataset:
  path: questions.csv
  input: question
  expected: [amount, answers]
  split: {answers: ";"}
system:
  name: ferry-desk
  callable: app:answer
evaluators:
  - {type: numeric_match, criterion: right_amount, expected_field: amount, extract: last_number}
  - type: contains
    criterion: names_answer
    expected_field: answers
    match: any
    normalize: [case, accents]
  - {type: token_f1, criterion: wording, expected_field: answers, match: any}
  - {type: length, criterion: brief, unit: words, max: 20}
