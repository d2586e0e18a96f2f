"""Finding the earlier looks at one system's suite that left a rule undecided.

Adding cases after each such look until the rule passes would pass a bad system far more often than
its interval promises.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from hashlib import sha256
from heapq import nsmallest
from operator import attrgetter

from oloproof_events.errors import VerificationError
from oloproof_events.history import Look
from oloproof_events.journal import ComparisonRecorded, GateRecorded, RunClosed, RunOpened
from oloproof_events.pruning import MARK_BYTES, LookKept, split_marks
from oloproof_events.results import Decision
from oloproof_events.run import HistoryCited, RuleDecided, RunEvent
from oloproof_events.vocabulary import Action, Reason
from oloproof_events.workspace import RunRuled
from oloproof_projections.gate.rules import UNDECIDED_BY_INTERVAL
from oloproof_projections.journal.fold import Journal
from oloproof_projections.run.state import PASSED, RunState

_MOST_RUNS_READ = 8
"""Each earlier run cites the looks before it, so only the latest few need to be read."""
_SAMPLED = 32
"""So many of a pruned run's cases are remembered, and as many again of those that did not pass."""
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

    budget, held_back = _MOST_RUNS_READ, _held_back(journal, state)
    stored, pruned = journal.runs, journal.pruned
    for opened, later in held_back:
        if opened.run not in stored:
            continue
        since = _look(opened, later)
        known = by_size.get(opened.cases)
        if known and _merged(known, since) == known:
            continue
        if (budget := budget - 1) < 0:
            break
        try:
            earlier = journal.evidence(opened.run).fold()
        except VerificationError:
            # It must not stop this run from ending, and may have left any rule undecided.
            every = tuple(sorted(state.definitions.metrics))
            count(Look(run=opened.run, cases=opened.cases, metrics=every, differences=every))
            continue
        if _shares_cases(earlier, state) and _is_same_system(earlier, state):
            count(_look(opened, [*later, *(earlier.gate.decisions if earlier.gate else ())]))
            for look in earlier.history.looks:
                count(look)
    recognise = _Recogniser(state)
    for opened, _ in held_back:
        kept = None if opened.run in stored else pruned[opened.run].look
        if kept and recognise.may_repeat(kept, opened.cases):
            for look in kept.looks:
                count(look)
    return tuple(by_size[size] for size in sorted(by_size))


def _held_back(journal: Journal, state: RunState) -> list[tuple[RunOpened, list[Decision]]]:
    """The earlier runs of this name and version, on another number of cases, that may have left a
    rule undecided. The latest is first, and each has what later gates left undecided of it."""
    started, before = state.started, True
    system = started.project, started.system.name, started.system.version
    runs: dict[str, RunOpened] = {}
    for event in journal.of_type(RunOpened):
        before = before and event.run != state.run
        alike = attrgetter("project", "system", "version")(event) == system
        if before and alike and event.cases != started.cases and not event.rejudges:
            runs[event.run] = event
    later = _not_cleared(journal) if runs else {}
    return [(opened, later[run]) for run, opened in reversed(runs.items()) if run in later]


def _not_cleared(journal: Journal) -> dict[str, list[Decision]]:
    """The runs that may have left a rule undecided, each with what later gates decided of it."""
    blocked: set[str] = set()
    later: defaultdict[str, list[Decision]] = defaultdict(list)
    for event in journal.events:
        match event:
            case RunClosed(release_action=Action.BLOCK | Action.WARN):
                blocked.add(event.run)
            case GateRecorded():
                later[event.run.run] += event.gate.decisions
            case ComparisonRecorded() if event.gate:
                later[event.candidate.run] += event.gate.decisions
            case RunRuled():
                later[event.run] += event.gate.decisions
    return {
        run: later[run]
        for run in blocked.union(later)
        if run in blocked or any(UNDECIDED_BY_INTERVAL.intersection(d.reasons) for d in later[run])
    }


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

    criteria = earlier.definitions.index.keys() & state.definitions.index.keys()
    return all(
        _result(earlier, name, theirs) == _result(state, name, ours)
        for name in criteria
        for theirs, ours in shared
    )


def _result(run: RunState, criterion: str, case: int) -> bytes:
    column, width = run.verdicts[run.definitions.index[criterion]], run.started.replicates
    units = slice(case * width, (case + 1) * width)
    return bytes(column.codes[units]) + column.scores[units].tobytes()


def _mark(digest: bytes) -> bytes:
    """The state of an act, such as using the network, is a short word and no digest."""
    return digest[:MARK_BYTES].ljust(MARK_BYTES)


def _result_mark(run: RunState, criterion: str, case: int) -> int:
    return sha256(_result(run, criterion, case)).digest()[0]


def looks_to_keep(
    journal: Journal, conclusions: Mapping[str, Sequence[RunEvent]]
) -> Iterator[LookKept]:
    """What `earlier_looks` will need of these runs, once they are pruned."""
    later = _not_cleared(journal)
    for run, events in conclusions.items():
        opened = journal.runs[run].opened
        if run not in later or opened.rejudges:
            continue
        decided = (event.decision for event in events if isinstance(event, RuleDecided))
        own = _look(opened, [*later[run], *decided])
        looks = [look for e in events if isinstance(e, HistoryCited) for look in e.history.looks]
        if looks := [own] * bool(own.metrics or own.differences) + looks:
            yield _look_kept(journal.evidence(run).fold(), looks)


def _look_kept(state: RunState, looks: Sequence[Look]) -> LookKept:
    """A changed system shows most in the cases that did not pass, and in its files."""
    width, numbers = state.started.replicates, state.case_numbers
    binary = [column.codes for column in state.verdicts if column.is_binary]
    failed = (key for key, n in numbers.items() if any(c[n * width] != PASSED for c in binary))
    sample = sorted({*nsmallest(_SAMPLED, numbers), *nsmallest(_SAMPLED, failed)})
    states = [*sorted(state.file_states), *sorted(state.dependency_states - state.file_states)]
    return LookKept(
        run=state.run,
        looks=tuple(looks),
        identity=state.started.system.identity,
        dependencies=b"".join(map(_mark, states[: 2 * _SAMPLED])),
        cases=b"".join(map(_mark, sample)),
        results={
            name: bytes(_result_mark(state, name, numbers[key]) for key in sample)
            for name in state.definitions.index
        },
    )


class _Recogniser:
    """Holds a run to what was kept of pruned ones. What that cannot rule out counts as a look."""

    def __init__(self, state: RunState) -> None:
        self._state = state

    @cached_property
    def _cases(self) -> dict[bytes, int]:
        return {_mark(key): case for key, case in self._state.case_numbers.items()}

    @cached_property
    def _states(self) -> set[bytes]:
        return set(map(_mark, self._state.dependency_states))

    def may_repeat(self, kept: LookKept, cases: int) -> bool:
        state, marks = self._state, enumerate(split_marks(kept.cases))
        shared = {place: self._cases[mark] for place, mark in marks if mark in self._cases}
        if cases <= _SAMPLED:
            shares_cases = 2 * len(shared) > min(cases, len(state.ids))
        else:  # if it has half of them, a sample misses all once in 2 ** 32
            shares_cases = bool(shared) or len(state.ids) < cases
        declared_alike = kept.identity == state.started.system.identity
        return shares_cases and (
            (declared_alike and self._states.issuperset(split_marks(kept.dependencies)))
            or all(
                kept.results[name][place] == _result_mark(state, name, case)
                for name in kept.results.keys() & state.definitions.index.keys()
                for place, case in shared.items()
            )
        )
