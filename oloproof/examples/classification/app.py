from typing import Any

from oloproof import system

REFUND_WORDS = ("refund", "money back", "reverse the payment")
ACCOUNT_WORDS = ("password", "login", "sign in", "two-factor")


@system(name="support-bot", version="keywords-v2")
def answer(case: dict[str, Any]) -> dict[str, str]:
    question = str(case["question"]).lower()
    if any(word in question for word in REFUND_WORDS):
        return {
            "answer": "Refunds are available within 30 days when the order is eligible.",
            "label": "refund",
        }
    if any(word in question for word in ACCOUNT_WORDS):
        return {
            "answer": "Use password reset, then contact support if the login still fails.",
            "label": "account",
        }
    return {"answer": "A support specialist will follow up with the next step.", "label": "other"}
