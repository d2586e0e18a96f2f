"""Holding what a run concluded, and what it reused, to the events that it rests on."""

from collections.abc import Iterator
from contextlib import suppress
from math import isclose
from typing import Any

from msgspec import structs, to_builtins

from oloproof_events.errors import VerificationError
from oloproof_events.event import refs
from oloproof_events.results import Metric
from oloproof_events.run import CaseExecuted, CaseJudged, ModelCalled, RunEvent, Source, Work
from oloproof_events.vocabulary import RunStatus
from oloproof_projections.gate.release import Release, replayed
from oloproof_projections.journal.fold import Journal
from oloproof_projections.run.reader import Page, SourcePages
from oloproof_projections.run.state import RunState

TOLERANCE = 1e-9
"""Versions of SciPy differ in the last digits of a bound."""


def agree(a: Any, b: Any) -> bool:
    if isinstance(a, float) and isinstance(b, float):
        return isclose(a, b, rel_tol=TOLERANCE, abs_tol=TOLERANCE)
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(agree(a[key], b[key]) for key in a)
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(map(agree, a, b))
    return bool(a == b)


def _core(metric: Metric) -> object:
    """The part of a metric that verification holds. The rest is only shown, and may grow."""
    counts = metric.n_total, metric.n_eligible, metric.n_observed, metric.n_missing
    failures = metric.observed_failures, metric.possible_failures
    measured = metric.estimate, metric.interval, metric.method
    return to_builtins([metric.metric, metric.scope, counts, metric.exclusions, failures, measured])


def check_conclusions(state: RunState) -> Release:
    """Measure and decide again, and refuse a run that recorded anything else."""
    from oloproof_projections.metrics.tallies import all_tallies

    release = replayed(state)
    if state.status in (RunStatus.RUNNING, RunStatus.RUN_ERROR) and not (
        state.metrics or state.gate
    ):
        return release
    if len(release.metrics) != len(state.metrics):
        raise VerificationError(
            state.run, None, "the recorded metrics are not those that the run defines"
        )
    for ours, theirs in zip(release.metrics, state.metrics, strict=True):
        if ours != theirs and not agree(_core(ours), _core(theirs)):
            problem = f"the recorded metric {theirs.metric} does not follow from the judgments"
            raise VerificationError(state.run, None, problem)
    if release.gate != state.gate:
        raise VerificationError(
            state.run, None, "the recorded gate does not follow from the metrics"
        )
    if any(state.tallies.get((t.evaluator, t.slice)) != t for t in all_tallies(state)):
        raise VerificationError(state.run, None, "a recorded tally does not follow from the scores")
    return release


def repeated(event: Work | ModelCalled) -> object:
    """The part of a result that a cache hit, or a replayed model call, must repeat exactly."""
    if isinstance(event, ModelCalled):
        return event.route, event.status, event.served_model, event.tokens, event.reply
    event = structs.replace(event, case=0, replicate=0, source=None, key=None)
    if isinstance(event, CaseExecuted):
        return structs.replace(event, slices=(), retried=False)
    return structs.replace(event, evaluator=0) if isinstance(event, CaseJudged) else event


def work_in(page: Page) -> Iterator[tuple[int, Work]]:
    for seq, event in enumerate(page.events, page.block.first):
        if isinstance(event, Work):
            yield seq, event


class SourceCheck:
    """Holds each reused result to its source, where the store has that."""

    def __init__(self, journal: Journal | None) -> None:
        self._runs = journal.sources if journal else {}
        self._pruned = journal.pruned if journal else {}
        self._pages = SourcePages(journal.store) if journal else None
        self.checked = self.elsewhere = 0

    def _original(self, source: Source) -> RunEvent | None:
        """Remains need not hold what an imported run took from them."""
        if not self._pages or source.run not in self._runs:
            return None
        if source.run not in self._pruned:
            return self._pages.event(source.run, source.seq)[0]
        with suppress(VerificationError):
            event = self._pages.event(source.run, source.seq)[0]
            return event if refs(event) or getattr(event, "key", None) else None
        return None

    def visit(self, page: Page, state: RunState) -> None:
        for seq, event in enumerate(page.events, page.block.first):
            if not isinstance(event, Work | ModelCalled) or event.source is None:
                continue
            if not (origin := self._original(event.source)):
                self.elsewhere += 1
                continue
            same = isinstance(origin, type(event)) and repeated(origin) == repeated(event)
            if not same or event.key not in (None, getattr(origin, "key", None)):
                raise VerificationError(
                    state.run, seq, f"it differs from its source in {event.source.run}"
                )
            self.checked += 1
