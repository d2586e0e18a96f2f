"""Which answers a blind sample holds, and whether it may correct the run's interval."""

from datetime import datetime
from operator import attrgetter
from random import Random

from oloproof_events.errors import ConfigError, nearest
from oloproof_events.journal import SampleDrawn
from oloproof_events.run import RunStarted
from oloproof_events.vocabulary import ValueKind
from oloproof_projections.journal.executions import Executions
from oloproof_projections.journal.fold import Journal
from oloproof_projections.journal.labels import Labels
from oloproof_projections.journal.preferences import preference_runs
from oloproof_projections.run.reader import Pages
from oloproof_projections.run.state import ANSWERED, EXCLUDED, RunState, stopping_order


def labelled_evaluator(state: RunState, criterion: str | None) -> int:
    """The number of the evaluator that labels would be about; by default, the run's only judge."""
    evaluators, known = state.started.evaluators, state.definitions.index
    if not state.sealed:
        raise ConfigError(f"{state.run} is still running. Wait until it has ended.")
    if criterion is None:
        judges = [evaluator.criterion for evaluator in evaluators if evaluator.judge]
        if len(judges) != 1:
            raise ConfigError(f"Name one with --criterion: {', '.join(judges or known)}.")
        criterion = judges[0]
    if criterion not in known:
        raise ConfigError(
            f"{state.run} has no criterion {criterion[:100]!r}.{nearest(criterion[:100], known)} "
            f"It has: {', '.join(known)}."
        )
    info = evaluators[known[criterion]]
    if info.kind is not ValueKind.binary and not info.scale:
        raise ConfigError(
            f"'{criterion}' is a score. Only a pass/fail criterion, a rating or a preference can "
            "be labelled."
        )
    if info.is_pairwise and not state.started.against:
        raise ConfigError(
            f"'{criterion}' judges pairs, and {state.run} has none. Label the run that "
            "`oloproof prefer CANDIDATE BASELINE` makes."
        )
    return known[criterion]


def labelled_run(journal: Journal, state: RunState, criterion: str | None) -> str:
    """The run whose cases would be labelled: for a pairwise judge, its newest preference run."""
    judges = [e for e in state.started.evaluators if e.judge and criterion in (None, e.criterion)]
    if len(judges) == 1 and judges[0].is_pairwise:
        pages = Pages(journal.store, keep=1)
        for run in reversed(preference_runs(journal, state.run)):
            started = pages.event(run, 1)[0]
            if isinstance(started, RunStarted) and judges[0] in started.evaluators:
                return run
    return state.run


def answered_units(state: RunState, evaluator: int) -> list[int]:
    """Those that executed and that the evaluator applies to, with a verdict or not.

    In a preference run, those where the baseline answered too, and otherwise.
    """
    if state.started.against:
        orders = state.verdicts[evaluator].orders
        return [unit for unit in sorted(state.baseline_at) if orders.get(unit, ()) is not None]
    pairs = enumerate(zip(state.calls, state.verdicts[evaluator].codes, strict=True))
    return [unit for unit, (call, code) in pairs if call == ANSWERED and code < EXCLUDED]


def frame(answers: Executions, state: RunState, evaluator: int) -> list[int]:
    """The units that can be labelled. Only imported scores can be answered yet have no output."""
    units = answered_units(state, evaluator)
    if state.started.system.was_called:
        return units
    return [unit for unit in units if answers.execution_id(state.run, unit)]


def why_uncorrectable(answers: Executions, state: RunState, evaluator: int) -> str | None:
    """What keeps a sample drawn now from correcting the run's interval, if anything does."""
    from oloproof_projections.metrics.observations import observe

    started, info = state.started, state.started.evaluators[evaluator]
    labels = Labels(answers.journal, info.criterion)
    metric = state.definitions.metrics.get(info.criterion)
    if info.scale or not (info.judge and metric):
        return f"'{info.criterion}' is no judge's pass rate"
    if started.replicates > 1 or started.time_ordered or observe(state, metric).dependent:
        return "the run has replicates, groups or time-ordered cases"
    if started.stopping:
        return "the run was started with early stopping"
    if len(frame(answers, state, evaluator)) < len(answered_units(state, evaluator)):
        return "some cases have no output to label"
    if labels.samples[state.run] or any(place[0] == state.run for place in labels.given):
        return (
            "only a run's first sample may, since a later one could be chosen for what earlier "
            "labels showed"
        )
    for run in labels.samples:
        if (sample := labels.correcting(run)) and (
            reuses(answers, state, sample) or repeats_run(answers, state, sample)
        ):
            return f"it repeats the answers of {run}, whose sample already corrects them"
    return None


def repeats_run(answers: Executions, state: RunState, sample: SampleDrawn) -> bool:
    """Whether this run has the system, judge, answers and verdicts of another run's sample.

    The answers may be cached or made anew. All of the run's are compared, since by now it is known
    which cases were drawn.
    """
    started, source = state.started, answers.journal.runs.get(sample.run)
    system = started.project, started.system.name, started.system.version, started.cases
    if not source or started.replicates > 1 or started.stopping:
        return False
    if system != attrgetter("project", "system", "version", "cases")(source.opened):
        return False
    origin = answers.state(sample.run)

    def verdicts(run: RunState) -> tuple[str, dict[str, int]]:
        evaluator = run.definitions.index[sample.criterion]
        codes = run.verdicts[evaluator].codes
        by_case = {run.ids[case]: codes[case] for case in answered_units(run, evaluator)}
        return run.started.evaluators[evaluator].version, by_case

    ours = verdicts(state)
    return ours == verdicts(origin) and all(
        list(answers.repeats((origin.run, case_id, 0), state.run)) for case_id in ours[1]
    )


def reuses(answers: Executions, state: RunState, sample: SampleDrawn) -> bool:
    """Whether every execution in another run's sample is a cache hit in this run."""
    ids = answers.state(sample.run).ids
    for case in sample.units:
        ours = [answers.execution_id(state.run, u) for u in answers.units(state.run, ids[case])]
        if answers.execution_id(sample.run, case) not in ours:
            return False
    return True


def drawn(
    answers: Executions,
    state: RunState,
    evaluator: int,
    size: int,
    *,
    at: datetime,
    fresh_seed: int,
    seed: int | None = None,
    corrects: bool = False,
) -> SampleDrawn:
    """The sample asked for: one that the journal has already, or else a new one to record.

    With no `seed`, a run's first draw takes `fresh_seed`, which must be unpredictable, and later
    ones extend it. A case gives at most one replicate, so that the drawn units are independent.
    """
    criterion = state.started.evaluators[evaluator].criterion
    labels = Labels(answers.journal, criterion)
    chosen = seed is not None
    if corrects and chosen:
        raise ConfigError(
            "A sample that corrects the interval takes no --seed: it could be picked."
        )
    if seed is None:
        earlier = labels.unseeded(state.run)
        seed = earlier.seed if earlier else fresh_seed
    for sample in labels.samples[state.run]:
        if (sample.seed, sample.size) == (seed, size) and sample.corrects >= corrects:
            return sample
    if corrects and (obstacle := why_uncorrectable(answers, state, evaluator)):
        raise ConfigError(f"This sample cannot correct the interval: {obstacle}. Drop --correct.")
    by_case: dict[int, list[int]] = {}
    for unit in frame(answers, state, evaluator):
        by_case.setdefault(unit // state.started.replicates, []).append(unit)
    if not by_case:
        called = state.started.system.was_called
        fix = "" if called else " Import the scores again with their answers."
        raise ConfigError(f"{state.run} has no output to label for '{criterion}'.{fix}")
    cases = [case for case in stopping_order(state.ids, seed) if case in by_case]
    # A larger draw with the seed of a stratified sample must hold that sample.
    stratified = corrects or any(s.stratified and s.seed == seed for s in labels.samples[state.run])
    if stratified:
        cases = _in_proportion(cases, state.verdicts[evaluator].codes, size, seed)
    pick = Random(seed).choice
    return SampleDrawn(
        at=at,
        run=state.run,
        criterion=criterion,
        seed=seed,
        size=size,
        units=tuple(pick(by_case[case]) for case in cases[:size]),
        chosen_seed=chosen,
        corrects=corrects,
        stratified=stratified,
    )


def _in_proportion(shuffled: list[int], verdicts: bytearray, size: int, seed: int) -> list[int]:
    """The first cases of each verdict, in proportion to how many cases have that verdict.

    Every case keeps about the same chance of being drawn, so the labels also validate the judge
    without weights. They stay in the shuffled order, which tells a labeller nothing of a verdict.
    """
    strata: dict[int, list[int]] = {}
    for case in shuffled:
        strata.setdefault(verdicts[case], []).append(case)
    due: dict[int, float] = {}
    random = Random(seed)
    for _, members in sorted(strata.items()):
        start = random.random()
        due |= {case: (rank + start) / len(members) for rank, case in enumerate(members)}
    chosen = set(sorted(due, key=due.__getitem__)[:size])
    return [case for case in shuffled if case in chosen]
