"""The view model of a case."""

from oloproof.report.text import one_line, shortened
from oloproof_projections.run.cases import Judgment


def verdict_words(judgment: Judgment) -> str:
    if judgment.error:
        words = f"missing ({judgment.error.type}: {shortened(judgment.error.message, 300)})"
    elif judgment.outcome is None:
        words = f"excluded ({judgment.not_applicable_reason})"
    elif judgment.outcome.passed is not None:
        words = "passed" if judgment.outcome.passed else "failed"
    else:
        score = judgment.outcome.score
        words = f"{score:.6g}" if isinstance(score, float) else "scored"
    why = judgment.explanation
    if why is None:
        return words
    return f"{words}: {shortened(why, 300) if isinstance(why, str) else one_line(why, 300)}"
