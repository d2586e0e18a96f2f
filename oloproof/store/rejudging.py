"""Runs the built-in deterministic evaluators again on a run's content, as it streams past."""

from collections.abc import Iterator
from math import isclose
from typing import Any

from msgspec import DecodeError, convert

from oloproof.datasets.spool import Spool, decode_case
from oloproof.errors import VerificationError
from oloproof.evaluators.base import CallingEvaluator, Evaluator, ExecutedCase
from oloproof.evaluators.registry import BUILT_IN
from oloproof.store.results import judged, restored
from oloproof_events.content import Content, Piece
from oloproof_events.event import refs
from oloproof_events.run import CaseExecuted, CaseJudged, CaseListed, EvaluatorInfo, RunStarted
from oloproof_projections.run.reader import Page
from oloproof_projections.run.state import RunState

_MALFORMED = (DecodeError, ValueError, LookupError, TypeError, AttributeError, RecursionError)


def _declared(state: RunState) -> Iterator[tuple[int, EvaluatorInfo, Any]]:
    """The evaluators that may be deterministic, each with its index and its recorded settings."""
    declarations = state.declaration.get("evaluators", ())
    for index, (info, settings) in enumerate(
        zip(state.started.evaluators, declarations, strict=False)
    ):
        if not issubclass(BUILT_IN.get(info.type, Evaluator), CallingEvaluator):
            yield index, info, settings


def _can_repeat(info: EvaluatorInfo, settings: Any) -> bool:
    """Whether this release has the very logic that judged the run."""
    kind = BUILT_IN.get(info.type)
    if kind is None or info.revision != kind.REVISION:
        return False
    return set(settings) <= {"type", *kind.__struct_encode_fields__}


def not_judged_again(state: RunState) -> list[EvaluatorInfo]:
    """Those of a type or revision that this release lacks. Plug-ins are never loaded to verify."""
    return [info for _, info, settings in _declared(state) if not _can_repeat(info, settings)]


class VerdictCheck:
    """It runs none of the user's code, so it is safe on a run from anywhere. A case's deterministic
    verdicts follow its execution directly, so only one case is held at a time."""

    def __init__(self) -> None:
        self.count = 0
        self.masked = 0
        """Outputs that were judged before a credential in them was masked for storing."""
        self._checks: dict[int, Evaluator] = {}
        self._rows = Spool()
        self._case: ExecutedCase | None = None
        self._unit = (-1, -1)

    def close(self) -> None:
        self._rows.close()

    def visit(self, page: Page, state: RunState) -> None:
        content, seq = page.content, 0
        try:
            for seq, event in enumerate(page.events, page.block.first):
                match event:
                    case CaseJudged() if event.evaluator in self._checks:
                        if not self._holds(event, content, state):
                            name = state.started.evaluators[event.evaluator].criterion
                            raise VerificationError(
                                state.run, seq, f"'{name}' does not give this verdict"
                            )
                    case CaseExecuted() if self._checks:
                        self.masked += event.masked
                        self._take(event, content)
                    case CaseListed() if self._checks:
                        if not self._list(event, content):
                            raise VerificationError(
                                state.run, seq, "the row does not bear out its listing"
                            )
                    case RunStarted():
                        self._declare(state)
        except _MALFORMED as error:
            raise VerificationError(
                state.run, seq, f"its content is malformed ({type(error).__name__})"
            ) from None

    def _declare(self, state: RunState) -> None:
        for index, info, settings in _declared(state):
            if _can_repeat(info, settings):
                self._checks[index] = convert(settings, BUILT_IN[info.type])

    def _list(self, event: CaseListed, content: Content) -> bool:
        data = content.data(event.row)
        self._rows.add(data or b"")
        if not data:
            return True
        row, listed = decode_case(data), dict(event.excluded)
        return row.id == event.id and all(
            evaluator.exclusion(row) == listed.get(index)
            for index, evaluator in self._checks.items()
        )

    def _take(self, event: CaseExecuted, content: Content) -> None:
        self._unit, self._case = (event.case, event.replicate), None
        data = self._rows.data(event.case)
        if (
            data
            and not (event.error or event.masked)
            and all(ref.digest in content for ref in refs(event))
        ):
            row, execution = decode_case(data), restored(event, content)
            self._case = ExecutedCase(row, execution, execution.output, row.expected)

    def _holds(self, event: CaseJudged, content: Content, state: RunState) -> bool:
        if (event.case, event.replicate) != self._unit:
            return False
        evaluator = self._checks[event.evaluator]
        if self._case is None or (event.error and evaluator.may_time_out):
            return True
        self.count += 1
        verdict = evaluator.verdict(self._case)
        if verdict.passed is not None:
            return verdict.passed == event.passed
        pieces: list[Piece] = []
        ours = judged(0, 0, 0, verdict, state.started.evaluators[event.evaluator].kind, pieces)
        if ours.ranked:
            recorded = (
                content.value(event.ranked, verdict.score),
                content.value(event.truth, verdict.truth),
            )
            return bool(event.ranked) and recorded == (verdict.score, verdict.truth)
        if ours.score is not None and event.score is not None:
            return isclose(ours.score, event.score, abs_tol=1e-12)
        same = (ours.passed, ours.score, ours.excluded) == (
            event.passed,
            event.score,
            event.excluded,
        )
        return same and bool(ours.error) == bool(event.error)
