# The same agent, with a judge that reads its steps. Start `python judge_server.py` first.
version: 1
project: agent-example
dataset: requests.jsonl
system:
  name: order-desk
  callable: app:answer
  records: [agent_trajectory/v1]
evaluators:
  - type: rubric_judge
    criterion: looks_first
    provider: openai_compatible
    base_url: http://127.0.0.1:8714/v1
    model: stand-in
    api_key_env: STAND_IN_KEY
    reads: [trajectory]
    rubric_text: Pass only if the agent looks the order up before it calls any other tool.
  - {type: agent_tool_sequence, criterion: right_tools}
  - {type: agent_tool_arguments, criterion: right_arguments}
  - type: agent_tool_permissions
    criterion: permitted
    permissions:
      desk: [find_order, track_parcel]
      billing: [refund]
