# A rating on a scale, and a judge that says which of two versions answers better
version: 1
project: preferences-example
dataset: questions.jsonl
system:
  name: help-desk
  callable: app:answer
evaluators:
  - type: rating_judge
    criterion: helpful
    provider: openai_compatible
    base_url: http://127.0.0.1:8715/v1
    model: stand-in
    api_key_env: STAND_IN_KEY
    rubric_text: How much does the answer help the customer?
    scale:
      1: It does not answer.
      3: It answers in part.
      5: It answers, and says what to do next.
  - type: pairwise_judge
    criterion: better
    provider: openai_compatible
    base_url: http://127.0.0.1:8715/v1
    model: stand-in
    api_key_env: STAND_IN_KEY
    rubric_text: The better answer is the one that helps the customer more.
