"""A judge's cached verdicts stand only if its model is still the one that gave them.

That is learnt from the live calls which the run makes anyway. Until one has answered, the cached
verdicts are held back, and if none is made they are all reused.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence

from msgspec import Struct

from oloproof.calls.steps import Steps
from oloproof_events.run import CaseJudged, ModelUse

_MOST_BYTES = 64 << 20
"""Held verdicts keep their cases in memory. Past this, cached ones are reused at once."""
_BYTES_EACH = 2048


class HeldVerdict(Struct, frozen=True):
    case: int
    replicate: int
    event: CaseJudged
    run: Callable[[], Steps[None]]
    """Asks the judge again."""


class HeldVerdicts:
    """Threads may share this."""

    def __init__(self) -> None:
        self._served: defaultdict[int, set[tuple[int, str]]] = defaultdict(set)
        """By evaluator, each stage and model that has answered live."""
        self._held: list[HeldVerdict] = []
        self._bytes = 0

    def __len__(self) -> int:
        return len(self._held)

    def note_live(self, evaluator: int, uses: Sequence[ModelUse]) -> None:
        self._served[evaluator].update(_served(uses))

    def is_stale(self, evaluator: int, event: CaseJudged) -> bool:
        live = self._served[evaluator].copy()
        return any(stage in dict(live) for stage, _ in _served(event.models) - live)

    def should_hold(self, evaluator: int, event: CaseJudged) -> bool:
        return self._bytes < _MOST_BYTES and not _served(event.models) <= self._served[evaluator]

    def hold(self, verdict: HeldVerdict, case_bytes: int) -> None:
        self._held.append(verdict)
        self._bytes += _BYTES_EACH + case_bytes

    def release(self) -> tuple[list[CaseJudged], list[HeldVerdict]]:
        """The verdicts that stand, and those that must be made again."""
        held, self._held, self._bytes = self._held, [], 0
        standing, stale = [], []
        for verdict in held:
            if self.is_stale(verdict.event.evaluator, verdict.event):
                stale.append(verdict)
            else:
                standing.append(verdict.event)
        return standing, stale


def _served(uses: Sequence[ModelUse]) -> set[tuple[int, str]]:
    return {(use.stage, use.served_model) for use in uses if use.served_model}
