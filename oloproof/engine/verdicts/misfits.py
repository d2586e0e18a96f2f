"""Telling a score that is low because outputs have another shape from one that is just low."""

from collections import Counter
from collections.abc import Iterable, Iterator

from oloproof_projections.run.state import FAILED, PASSED, SCORED, RunState


def misfit_warnings(misfits: Iterable[tuple[int, str]], state: RunState) -> Iterator[str]:
    """One for each criterion that failed most of its outputs for their shape alone."""
    causes: dict[int, Counter[str]] = {}
    for evaluator, cause in misfits:
        causes.setdefault(evaluator, Counter())[cause] += 1
    for evaluator, counts in sorted(causes.items()):
        observed = sum(map(state.verdicts[evaluator].codes.count, (PASSED, FAILED, SCORED)))
        if 2 * counts.total() > observed > 0:
            yield (
                f"'{state.started.evaluators[evaluator].criterion}' could not compare "
                f"{min(counts.total(), observed)} of {observed} outputs, and failed them: "
                f"{counts.most_common(1)[0][0]}."
            )
