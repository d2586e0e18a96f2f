# Three prompts on two models, from a CSV file; start its stand-in first with `python model.py`
project: tickets
dataset: tickets.csv
system:
  name: router
  params: {model: small, prompt: prompts/bare.txt}
  prompt:
    provider: openai_compatible
    base_url: http://127.0.0.1:8717/v1
    model: "{{ params.model }}"
    template_file: "{{ params.prompt }}"
  replay: always
variants:
  model: [small, large]
  prompt: [prompts/bare.txt, prompts/teams.txt, prompts/guide.txt]
evaluators:
  - {type: exact_match, criterion: right_team, normalize: [case, space, punctuation]}
