"""Predicts which subscribers will leave. Put your own model's `predict_proba` here."""

from math import exp


def predict(subscriber):
    odds = exp(1.2 * subscriber["complaints"] - 0.12 * subscriber["months"])
    score = round(odds / (1 + odds), 3)
    return {"label": score >= 0.5, "score": score}
