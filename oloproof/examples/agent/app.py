"""A desk agent that hands refunds to a billing agent. Rules stand in for a model.

It has two faults to find: it asks again and again for an order that does not exist, and it
refunds the whole price when a part was asked for.
"""

import re

from oloproof import AgentConstraintCheck, AgentStep, AgentTrajectory, current_case

PRICES = {number: 20 + number % 7 * 10 for number in range(100, 200)}


def answer(message):
    steps, checks = [], []

    def step(agent, kind, **details):
        steps.append(AgentStep(index=len(steps) + 1, agent=agent, kind=kind, **details))

    def call(agent, tool, result, **arguments):
        step(agent, "tool_call", tool_name=tool, arguments=arguments)
        step(agent, "tool_result", tool_name=tool, result=result)

    order = int(re.search(r"order (\d+)", message)[1])
    agent, price = "desk", PRICES.get(order)
    for _ in range(1 if price else 3):
        call(agent, "find_order", {"price": price}, order=order)
    if not price:
        reply = f"I cannot find order {order}."
    elif "refund" in message.lower():
        step(agent, "handoff", to_agent="billing")
        agent, amount = "billing", price
        call(agent, "refund", "done", order=order, amount=amount)
        checks.append(AgentConstraintCheck(name="within_price", passed=amount <= price))
        reply = f"I have refunded ${amount}."
    else:
        call(agent, "track_parcel", "in transit", order=order)
        reply = f"Order {order} is in transit."
    step(agent, "final", result=reply)
    current_case().agent_trajectory(AgentTrajectory(steps=steps, constraints=checks))
    return reply
