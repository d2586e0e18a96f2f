"""The view model of a sweep: its variants, best first."""

from collections.abc import Sequence
from enum import StrEnum, auto
from math import inf
from typing import Any

import numpy as np
from msgspec import Struct, structs

from oloproof.errors import ConfigError
from oloproof.store.costs import costs
from oloproof_events.policy import GLOBAL, ReleasePolicy
from oloproof_events.results import Gate, Metric
from oloproof_events.run import Measure
from oloproof_events.vocabulary import StopCause
from oloproof_projections.gate.release import recorded
from oloproof_projections.metrics.comparison import Comparison
from oloproof_projections.metrics.measuring import measure
from oloproof_projections.metrics.observations import Floats
from oloproof_projections.metrics.standings import Standings, race_obstacle
from oloproof_projections.run.state import ERRORED, TIMED_OUT, RunState


class Finish(StrEnum):
    """How far a variant got."""

    complete = auto()
    unfinished = auto()
    dropped = auto()
    """It lost a race."""
    failing = auto()
    """Its first calls all failed alike."""


class VariantResult(Struct, frozen=True, kw_only=True):
    number: int
    """Its place in `variants`, from 1."""
    params: dict[str, Any] | None
    """None where content is not shown."""
    run_id: str
    finish: Finish
    cases_run: int
    errors: int
    could_be_best: bool
    metrics: list[Metric]
    """On the cases that it ran. The intervals hold for all the variants at once."""
    difference: Metric | None
    """In the ranking metric: this variant minus the leader, on the cases that both ran."""
    input_tokens: float | None
    """The mean of a call to the system, reused or not, as are `output_tokens` and `cost_usd`."""
    output_tokens: float | None
    cost_usd: float | None
    latency_ms: float | None
    """The median."""
    gate: Gate | None


class Leaderboard(Struct, frozen=True, kw_only=True):
    """What `sweep --json` ends with."""

    sweep_id: str
    by: str
    lower_is_better: bool
    race: bool
    confidence_level: float
    """Of the intervals, and of each variant's gate."""
    cases: int
    variants: list[VariantResult]
    spent_usd: float | None
    spent_is_floor: bool

    @property
    def is_finished(self) -> bool:
        finishes = {variant.finish for variant in self.variants}
        return Finish.complete in finishes and Finish.unfinished not in finishes

    def without_content(self) -> "Leaderboard":
        variants = [structs.replace(variant, params=None) for variant in self.variants]
        return structs.replace(self, variants=variants)


def finish_of(state: RunState) -> Finish:
    if not state.partial:
        return Finish.complete
    cause = state.sealed.cause if state.sealed else None
    if cause is StopCause.beaten:
        return Finish.dropped
    return Finish.failing if cause is StopCause.failing else Finish.unfinished


def leaderboard(states: Sequence[RunState]) -> Leaderboard:
    """From the runs of one sweep alone, so it is the same whenever and wherever it is made."""
    started = states[0].started
    assert started.variant
    if any(state.sealed and state.sealed.cause is StopCause.misconfigured for state in states):
        raise ConfigError(
            f"A mistake in its set-up stopped the sweep {started.variant.sweep}, so it ranks "
            "nothing. Mend that, and sweep again."
        )
    variant, policy = started.variant, recorded(states[0]).policy
    by, sign = variant.by, -1 if variant.lower_is_better else 1
    metrics = [_metrics(state, policy) for state in states]
    can_race = not race_obstacle(states[0].definitions, by, time_ordered=started.time_ordered)

    def merit(number: int) -> tuple[int, int, float]:
        state, finish = states[number], finish_of(states[number])
        tier = {Finish.failing: 0, Finish.dropped: 1}.get(finish, 2)
        score = _score(state, next(m for m in metrics[number] if m.metric == by), sign)
        return tier, state.executed if finish is Finish.dropped else 0, score

    order = sorted(range(len(states)), key=merit, reverse=True)
    leader = states[order[0]]
    rivals = Standings(states).beaten_by(started.policy.confidence_level) if can_race else None
    results = []
    for number in order:
        state, difference = states[number], None
        if state is not leader and state.executed and leader.executed:
            looking = state.partial or leader.partial
            unruled = structs.replace(policy, rules=())
            difference = Comparison(
                state, leader, unruled, criteria=[by], looking=looking
            ).difference(by)
        beaten = rivals[number] is not None if rivals else _is_behind(difference, sign)
        results.append(_result(state, metrics[number], difference, beaten))
    spent = list(map(costs, states))
    known = [one.usd for one in spent if one.usd is not None]
    return Leaderboard(
        sweep_id=variant.sweep,
        by=by,
        lower_is_better=variant.lower_is_better,
        race=variant.races,
        confidence_level=policy.confidence_level,
        cases=started.cases,
        variants=results,
        spent_usd=sum(known) if known else None,
        spent_is_floor=any(one.is_floor for one in spent),
    )


def _score(state: RunState, metric: Metric, sign: int) -> float:
    """Higher is better. A missing case counts as the worst, or crashing on hard cases would win."""
    if metric.estimate is None:
        return -inf
    bounds = state.definitions.range(state.definitions.metrics[metric.metric])
    if not (bounds and metric.n_missing):
        return sign * metric.estimate
    worst = min(sign * bound for bound in bounds)
    return (
        sign * metric.estimate * metric.n_observed + worst * metric.n_missing
    ) / metric.n_eligible


def _metrics(state: RunState, policy: ReleasePolicy) -> list[Metric]:
    if state.partial or not state.metrics:
        return measure(state, policy, state.trust, only=state.definitions.metrics, looking=True)
    return [metric for metric in state.metrics if metric.scope == GLOBAL]


def _is_behind(difference: Metric | None, sign: int) -> bool:
    interval = difference.interval if difference else None
    bound = interval and (interval.upper if sign > 0 else interval.lower)
    return isinstance(bound, float) and sign * bound < 0


def _known(state: RunState, name: Measure) -> Floats:
    values = np.asarray(state.measures.get(name, ()), dtype=float)
    known: Floats = values[~np.isnan(values)]
    return known


def _mean(state: RunState, name: Measure) -> float | None:
    return float(values.mean()) if len(values := _known(state, name)) else None


def _result(
    state: RunState, metrics: list[Metric], difference: Metric | None, beaten: bool
) -> VariantResult:
    assert state.started.variant
    finish, latencies = finish_of(state), _known(state, "latency_ms")
    return VariantResult(
        number=state.started.variant.number + 1,
        params=state.params,
        run_id=state.run,
        finish=finish,
        cases_run=state.executed // state.started.replicates,
        errors=state.calls.count(ERRORED) + state.calls.count(TIMED_OUT),
        could_be_best=not beaten and finish in (Finish.complete, Finish.unfinished),
        metrics=metrics,
        difference=difference,
        input_tokens=_mean(state, "input_tokens"),
        output_tokens=_mean(state, "output_tokens"),
        cost_usd=_mean(state, "cost_usd"),
        latency_ms=float(np.median(latencies)) if len(latencies) else None,
        gate=state.gate,
    )
