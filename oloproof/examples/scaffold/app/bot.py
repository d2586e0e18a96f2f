"""Replace this with a thin function that calls your own system."""

KEYWORDS = {
    "refund": ("refund", "money back"),
    "account": ("password", "login"),
}


def answer(case: dict[str, str]) -> dict[str, str]:
    """Called once for each case, with the case's `input`."""
    question = case["question"].lower()
    for label, words in KEYWORDS.items():
        if any(word in question for word in words):
            return {"label": label}
    return {"label": "other"}
