"""Running a sweep's variants in turn, on the same cases in the same order, and racing them."""

from collections.abc import Sequence

from oloproof.engine.session import RunContext, Session
from oloproof.engine.setup.prepare import Prepared
from oloproof.engine.setup.request import RunRequest
from oloproof.errors import ConfigError, nearest
from oloproof.store.writer import new_run_id
from oloproof_events.run import Variant
from oloproof_events.vocabulary import StopCause
from oloproof_projections.metrics.standings import Standings, race_obstacle

_LARGEST_FIRST_TURN = 64
_GROWTH, _RACE_GROWTH, _RELOADING_GROWTH = 4, 16, 1
"""A turn adds one part in so many of the cases so far. Each turn waits for its slowest call, but
in a race a long turn drops a loser late."""


def planned_variants(request: RunRequest, prepared: Prepared) -> list[Variant]:
    sweep, definitions, policy = request.sweep, prepared.definitions, request.policy.value
    assert sweep
    stopped = next((state.started.variant for state in sweep.resumes.values()), None)
    by = sweep.by or definitions.headline([*policy.run_rules, *policy.comparison_rules]) or ""
    if by not in definitions.metrics:
        raise ConfigError(
            f"There is no metric '{by}' to rank the variants by.{nearest(by, definitions.metrics)} "
            f"The metrics are: {', '.join(definitions.metrics)}."
        )
    obstacle = race_obstacle(definitions, by, time_ordered=prepared.suite.time_ordered)
    if sweep.races and obstacle:
        raise ConfigError(f"These variants cannot be raced: {obstacle}. Sweep without the race.")
    lower_is_better = definitions.lower_is_better(by, policy.rules)
    name, count = stopped.sweep if stopped else new_run_id(), len(sweep.variants)
    return [
        Variant(
            sweep=name,
            number=number,
            of=count,
            by=by,
            lower_is_better=stopped.lower_is_better if stopped else lower_is_better,
            seed=policy.early_stopping_seed or 0,
            races=sweep.races,
        )
        for number in range(count)
    ]


def run_variants(sessions: Sequence[Session], request: RunRequest, context: RunContext) -> None:
    """Turns start small, so that a budget which runs out leaves the variants about level."""
    assert request.sweep
    control = context.control
    control.variants = [session.state for session in sessions]
    standings = Standings(control.variants)
    order, done = standings.order, 0
    first_turn = sessions[0].threads(_LARGEST_FIRST_TURN)
    if (budget := request.settings.budget) and budget.model_calls:
        each = budget.model_calls // (len(sessions) * request.settings.replicates)
        first_turn = max(min(first_turn, each // _GROWTH), 1)
    growth = _RACE_GROWTH if request.sweep.races else _GROWTH
    if request.processes or request.cluster:  # each turn loads the app again
        growth = _RELOADING_GROWTH
        first_turn = first_turn if budget or request.sweep.races else len(order)
    while done < len(order) and (running := [one for one in sessions if not one.halted]):
        size = max(first_turn, done // growth) if len(running) > 1 else len(order)
        for session in running:
            session.advance(order[done : done + size])
            if session.halted is StopCause.shared_loop:  # the others run the same code
                control.stop(session.halted)
            if control.cause:
                return
        if not done:  # so as not to pay for a whole sweep that will be refused
            context.shared_state.check(control.variants, whole=False)
            if control.cause:
                return
        done += size
        if request.sweep.races and done < len(order):
            rivals = standings.beaten_by(request.policy.value.confidence_level)
            for session, rival in zip(sessions, rivals, strict=True):
                if rival is not None and not session.halted:
                    session.halted = StopCause.beaten
        control.halted = {session.state.run for session in sessions if session.halted}
