"""A returns assistant that does not know that sale items are final."""

import re


def answer(question: str) -> str:
    days = int(re.search(r"\d+", question)[0])
    if days > 30:
        return "No, I'm sorry: returns close after 30 days."
    if days == 30:
        return "No problem, but today is the last day to send it back."
    return "Yes, you have 30 days to send it back."
