from typing import Any

from oloproof import system


@system(name="support-bot", version="slice-a-example")
def answer(case: dict[str, Any]) -> dict[str, str]:
    question = str(case["question"]).lower()
    if "refund" in question:
        return {
            "answer": "Refunds are available within 30 days when the order is eligible.",
            "label": "refund",
        }
    if "password" in question or "login" in question:
        return {
            "answer": "Use password reset, then contact support if the login still fails.",
            "label": "account",
        }
    return {"answer": "A support specialist will follow up with the next step.", "label": "other"}
