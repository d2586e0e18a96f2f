"""The view of a stored run or comparison as it stands now, for whichever command shows it."""

from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import structs

from oloproof.api import baselines, deciding, preferring, staleness
from oloproof.config.overrides import NO_OVERRIDES, Overrides
from oloproof.config.policy import Policy
from oloproof.errors import ConfigError
from oloproof.report.views import ComparisonView, RunView
from oloproof.store.project import ProjectStore
from oloproof_events.journal import ComparisonRecorded
from oloproof_events.results import Gate
from oloproof_events.run import EvaluatorInfo
from oloproof_events.vocabulary import Reason
from oloproof_projections.gate.release import Baseline, decide_release, refuse_part
from oloproof_projections.journal.fold import BASELINE, runs_back
from oloproof_projections.judges.trust import current_trust
from oloproof_projections.run.state import RunState

JudgeAgain = Callable[[RunState, RunState, list[EvaluatorInfo], Path], RunState | None]
"""Given a candidate, a baseline and evaluators, a run of the baseline's outputs under those.
Given pairwise judges, it is a preference run."""


def run_view(
    store: ProjectStore,
    name: str,
    file: Path,
    policy: Policy | None,
    overrides: Overrides = NO_OVERRIDES,
) -> RunView:
    """A run under `policy`, or else under its own. `file` is the project file."""
    state = deciding.checked(store, name)
    changes = staleness.changes(store, state, file, overrides)
    blocked_by = deciding.blocking(name, changes)
    trust, own = current_trust(store.journal, state), state.started.policy
    concluded = state.gate or (state.sealed and not own.run_rules)
    if policy:
        view = RunView(state, deciding.gate(store, state, policy, blocked_by))
    elif concluded and (blocked_by or trust != state.trust):
        view = RunView(state, decide_release(state, None, own, trust, blocked_by=blocked_by))
        if trust != state.trust:
            view.notes.append(_decided_again("run", state.gate))
    else:
        view = RunView(state)
    compared = store.journal.runs[state.run].against_baseline
    if compared and (whole := compared.gate) and not policy:
        view.notes.append(
            f"These are its run rules alone. With the comparison rules, against the baseline, it "
            f"was {whole.release_action} (exit {whole.exit_code}): "
            f"`oloproof report {compared.id.removeprefix('sha256:')[:12]}` shows that."
        )
    view.stale = [change.what for change in changes]
    return view


def comparison_view(
    store: ProjectStore,
    candidate: str,
    baseline: str,
    file: Path,
    policy: Policy,
    *,
    criteria: Sequence[str] = (),
    shared_cases: bool = False,
    judge_again: JudgeAgain | None = None,
    overrides: Overrides = NO_OVERRIDES,
) -> ComparisonView:
    """Two runs, by name. If their evaluators differ, a run that holds the baseline's outputs under
    the candidate's evaluators stands in for it: a stored one, or else one from `judge_again`."""
    ours, theirs = (deciding.checked(store, name) for name in (candidate, baseline))
    if runs_back(candidate) or runs_back(baseline):
        baselines.refuse_own_system(store, ours, theirs)
    file = staleness.made_from(ours, file)  # the two runs may each have a project file
    # Two runs often differ by a parameter or a variable that was set for the one command alone.
    # Against the project's baseline, though, `latest` stands for the project, as it does in `gate`.
    is_held = bool(overrides) or (baseline == BASELINE and runs_back(candidate) == 0)
    changes = [
        change
        for change in staleness.changes(store, ours, file, overrides)
        if is_held or not change.is_override
    ]
    blocked_by = deciding.blocking(candidate, [c for c in changes if not c.is_variable])
    against = Baseline(theirs, criteria, shared_cases)
    view = _compared(store, ours, against, file, policy, blocked_by, judge_again, named=False)
    view.stale = [change.what for change in changes]
    return view


def release_view(
    store: ProjectStore,
    state: RunState,
    baseline: str,
    file: Path,
    policy: Policy,
    *,
    blocked_by: Sequence[Reason] = (),
    shared_cases: bool = False,
    judge_again: JudgeAgain | None = None,
) -> ComparisonView:
    """Every rule of the policy as one gate, against the project's baseline."""
    against = Baseline(deciding.checked(store, baseline), (), shared_cases)
    policy.check_rules(state.definitions.check_rule, compares=False)  # no new baseline mends this
    try:
        return _compared(store, state, against, file, policy, blocked_by, judge_again, named=True)
    except ConfigError as error:
        raise ConfigError(
            f"{state.run} cannot be compared with the project's baseline, so nothing was decided. "
            f"{error} `oloproof baseline set {state.run[-8:]}` makes it the new baseline."
        ) from None


def _compared(
    store: ProjectStore,
    ours: RunState,
    against: Baseline,
    file: Path,
    policy: Policy,
    blocked_by: Sequence[Reason],
    judge_again: JudgeAgain | None,
    *,
    named: bool,
) -> ComparisonView:
    theirs, criteria, judged = against.run, against.criteria, None
    refuse_part(ours.started)
    refuse_part(theirs.started)
    if wanted := baselines.worth_judging_again(ours, theirs, policy.value, criteria):
        if run := baselines.already_judged(store, theirs, wanted):
            judged = deciding.checked(store, run)
        elif judge_again and baselines.can_judge_again(store, ours, theirs):
            judged = judge_again(ours, theirs, wanted, file)
    if judge_again and (pairwise := preferring.judges_owed(store, ours, against, policy)):
        judge_again(ours, theirs, pairwise, file)
    against = structs.replace(against, run=judged or theirs)
    view = ComparisonView(
        deciding.compare(store, ours, against, policy, blocked_by, named_baseline=named)
    )
    if judged:
        view.notes.append(
            f"The baseline is {theirs.run}. Its stored outputs were judged again, as {judged.run}, "
            f"with the candidate's {', '.join(info.criterion for info in wanted)}."
        )
    return view


def recorded_comparison_view(
    store: ProjectStore, event: ComparisonRecorded, file: Path, policy: Policy | None
) -> ComparisonView:
    """An earlier comparison under `policy`, or else under its own."""
    if policy:
        runs = event.candidate.run, event.baseline.run
        return comparison_view(
            store, *runs, file, policy, criteria=event.criteria, shared_cases=event.shared_cases
        )
    view = ComparisonView(deciding.recalled(store, event))
    if view.gate and event.gate and view.gate.decisions != event.gate.decisions:
        view.notes.append(_decided_again("comparison", event.gate))
    file = staleness.made_from(view.runs[0], file)
    view.stale = [
        change.what
        for change in staleness.changes(store, view.runs[0], file)
        if not change.is_override
    ]
    return view


def _decided_again(subject: str, recorded: Gate | None) -> str:
    then = (
        f" It recorded {recorded.release_action} (exit {recorded.exit_code})." if recorded else ""
    )
    return (
        f"This {subject} was decided again, by its own policy, because this store's validations, "
        f"retirements or correcting labels are not those that it was decided with.{then}"
    )


def _measured_comparison(store: ProjectStore, candidate: str, baseline: str) -> ComparisonView:
    """The differences on the cases that two runs share. Nothing is decided or recorded."""
    ours, theirs = (deciding.checked(store, name) for name in (candidate, baseline))
    if ours.run == theirs.run:
        raise ConfigError(f"Both names mean {ours.run}, and a run never differs from itself.")
    policy = structs.replace(ours.started.policy, rules=(), families=())
    against, trust = Baseline(theirs, shared_cases=True), current_trust(store.journal, ours)
    view = ComparisonView(decide_release(ours, against, policy, trust))
    view.undecided_step = f"Decide it with `oloproof compare {ours.run[-8:]} {theirs.run[-8:]}`."
    return view


def last_comparison(
    store: ProjectStore, candidate: str, baseline: str, file: Path
) -> ComparisonView:
    """Two runs as they were last compared; or else only measured, if they never were."""
    runs = store.journal.resolve(candidate), store.journal.resolve(baseline)
    for event in reversed(list(store.journal.of_type(ComparisonRecorded))):
        if (event.candidate.run, event.baseline.run) == runs:
            return recorded_comparison_view(store, event, file, None)
    return _measured_comparison(store, *runs)
