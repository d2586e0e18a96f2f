# Two agents with tools: their calls, arguments, loops, route and permissions
version: 1
project: agent-example
dataset: requests.jsonl
system:
  name: order-desk
  callable: app:answer
  records: [agent_trajectory/v1]
evaluators:
  - {type: agent_tool_sequence, criterion: right_tools}
  - {type: agent_tool_arguments, criterion: right_arguments}
  - {type: agent_no_tool_loop, criterion: no_loop}
  - {type: agent_route, criterion: right_route}
  - {type: agent_constraints_satisfied, criterion: constraints}
  - type: agent_tool_permissions
    criterion: permitted
    permissions:
      desk: [find_order, track_parcel]
      billing: [refund]
metrics:
  - {id: steps_p50, type: quantile, source: agent_steps, quantile: 0.5}
