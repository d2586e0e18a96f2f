"""Books a table. Each call gets all the messages so far, and returns the next reply."""

import re


def reply(messages):
    said = " ".join(message["content"] for message in messages if message["role"] == "user")
    days, sizes = re.findall(r"[A-Z]\w+day", said), re.findall(r"\d+", said)
    if not days:
        return "Which day?"
    if not sizes:
        return "For how many?"
    return f"Booked: {days[-1]} for {sizes[-1]}."
