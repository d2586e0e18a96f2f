"""Two versions of a help desk. The new one says more, but loses one order in five."""

import re


def answer(question, style="new"):
    if style == "old":
        return "It is on its way."
    order = int(re.search(r"\d+", question)[0])
    if order % 5 == 0:
        return "I cannot help with that."
    return f"It is on its way. Track it under My orders, as number {order}."
