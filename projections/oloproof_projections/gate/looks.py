"""Finding the earlier looks at one system's suite that left a rule undecided.

Adding cases after each such look until the rule passes would pass a bad system far more often than
its interval promises.
"""

from collections import defaultdict
from collections.abc import Iterable
from operator import attrgetter

from oloproof_events.errors import VerificationError
from oloproof_events.history import Look
from oloproof_events.journal import ComparisonRecorded, GateRecorded, RunClosed, RunOpened
from oloproof_events.results import Decision
from oloproof_events.vocabulary import Action, Reason
from oloproof_events.workspace import RunRuled
from oloproof_projections.gate.rules import UNDECIDED_BY_INTERVAL
from oloproof_projections.journal.fold import Journal
from oloproof_projections.run.state import RunState

_MOST_RUNS_READ = 8
"""Each earlier run cites the looks before it, so only the latest few need to be read."""
_OF_RUN_RULES = UNDECIDED_BY_INTERVAL - {
    Reason.interval_overlaps_zero,
    Reason.interval_overlaps_margin,
    Reason.interval_overlaps_margins,
}
_OF_COMPARISONS = UNDECIDED_BY_INTERVAL - {Reason.interval_overlaps_threshold}


def earlier_looks(journal: Journal, state: RunState) -> tuple[Look, ...]:
    """Those that the run cites and those that the journal shows, one for each size of the suite."""
    by_size = {look.cases: look for look in state.history.looks}

    def count(look: Look) -> None:
        if (look.metrics or look.differences) and look.cases != state.started.cases:
            by_size[look.cases] = _merged(by_size.get(look.cases, look), look)

    budget = _MOST_RUNS_READ
    for opened, later in _held_back(journal, state):
        since = _look(opened, later)
        known = by_size.get(opened.cases)
        if known and _merged(known, since) == known:
            continue
        if (budget := budget - 1) < 0:
            break
        try:
            earlier = journal.evidence(opened.run).fold()
        except VerificationError:  # A damaged earlier run must not stop this one from ending.
            continue
        if _shares_cases(earlier, state) and _is_same_system(earlier, state):
            count(_look(opened, [*later, *(earlier.gate.decisions if earlier.gate else ())]))
            for look in earlier.history.looks:
                count(look)
    return tuple(by_size[size] for size in sorted(by_size))


def _held_back(journal: Journal, state: RunState) -> list[tuple[RunOpened, list[Decision]]]:
    """The earlier runs of this name and version, on another number of cases, that may have left a
    rule undecided. The latest is first, and each has what later gates left undecided of it."""
    started, before = state.started, True
    system = started.project, started.system.name, started.system.version
    runs: dict[str, RunOpened] = {}
    blocked: set[str] = set()
    later: defaultdict[str, list[Decision]] = defaultdict(list)
    for event in journal.events:
        match event:
            case RunOpened():
                before = before and event.run != state.run
                alike = attrgetter("project", "system", "version")(event) == system
                if before and alike and event.cases != started.cases and not event.rejudges:
                    runs[event.run] = event
            case RunClosed(release_action=Action.BLOCK | Action.WARN):
                blocked.add(event.run)
            case GateRecorded():
                later[event.run.run] += event.gate.decisions
            case ComparisonRecorded() if event.gate:
                later[event.candidate.run] += event.gate.decisions
            case RunRuled():
                later[event.run] += event.gate.decisions
    return [
        (opened, later[run])
        for run, opened in reversed(runs.items())
        if run in blocked or any(UNDECIDED_BY_INTERVAL.intersection(d.reasons) for d in later[run])
    ]


def _look(opened: RunOpened, decisions: Iterable[Decision]) -> Look:
    reasons = {(decision.metric, reason) for decision in decisions for reason in decision.reasons}
    metrics, differences = (
        tuple(sorted({metric for metric, reason in reasons if reason in wanted}))
        for wanted in (_OF_RUN_RULES, _OF_COMPARISONS)
    )
    return Look(run=opened.run, cases=opened.cases, metrics=metrics, differences=differences)


def _merged(look: Look, other: Look) -> Look:
    return Look(
        run=look.run,
        cases=look.cases,
        metrics=tuple(sorted({*look.metrics, *other.metrics})),
        differences=tuple(sorted({*look.differences, *other.differences})),
    )


def _shared(earlier: RunState, state: RunState) -> list[tuple[int, int]]:
    """The number of each shared case in both runs."""
    ours = state.case_numbers
    return [(case, ours[key]) for key, case in earlier.case_numbers.items() if key in ours]


def _shares_cases(earlier: RunState, state: RunState) -> bool:
    """A suite of mostly new cases carries little of the earlier luck, and starts afresh."""
    return 2 * len(_shared(earlier, state)) > min(len(earlier.ids), len(state.ids))


def _is_same_system(earlier: RunState, state: RunState) -> bool:
    """A system is a new one only if something that it uses has changed, and some result with it."""
    declared_alike = earlier.started.system.identity == state.started.system.identity
    if declared_alike and earlier.dependency_states <= state.dependency_states:
        return True
    shared = _shared(earlier, state)

    def results(run: RunState, criterion: str, side: int) -> list[object]:
        column, width = run.verdicts[run.definitions.index[criterion]], run.started.replicates
        units = [slice(pair[side] * width, (pair[side] + 1) * width) for pair in shared]
        return [(column.codes[unit], column.scores[unit].tobytes()) for unit in units]

    criteria = earlier.definitions.index.keys() & state.definitions.index.keys()
    return all(results(earlier, name, 0) == results(state, name, 1) for name in criteria)
