"""Naming a baseline, and making one fit to compare with: another system's run, judged alike."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import structs, to_builtins

from oloproof.api.deciding import checked
from oloproof.cache.changes import is_same_system
from oloproof.config.policy import Policy
from oloproof.config.project import SuiteSettings, read_project
from oloproof.datasets.spool import decode_case
from oloproof.errors import ConfigError
from oloproof.store.project import ProjectStore
from oloproof.store.writer import now
from oloproof_events.case import Case
from oloproof_events.journal import BaselineNamed
from oloproof_events.policy import ReleasePolicy
from oloproof_events.run import CaseListed, EvaluatorInfo, Origin, RunStarted
from oloproof_events.vocabulary import Category, RunStatus
from oloproof_projections.gate.release import refuse_part
from oloproof_projections.run.reader import Pages
from oloproof_projections.run.state import RunState

if TYPE_CHECKING:
    from oloproof.engine.control import Control

_ANSWERS = {Category.raw_inputs, Category.raw_outputs}
_ARTIFACTS = {Category.artifacts, Category.span_names}
_FINISHED = (RunStatus.DECIDED, RunStatus.DECIDED_EARLY)
_LOOKS_BACK = 50


def name_baseline(store: ProjectStore, name: str) -> RunState:
    """Make a run the baseline of its project."""
    state = checked(store, name)
    refuse_part(state.started)
    if state.refused:
        raise ConfigError(f"An error stopped {state.run}, so it cannot be the baseline.")
    if not state.sealed or state.partial or state.stopped_early:
        raise ConfigError(
            f"{state.run} did not run every case, so it cannot be the baseline. Name one that did."
        )
    origin = Origin(state.run, state.head)
    store.record(BaselineNamed(at=now(), project=state.started.project, run=origin))
    return state


def clear_baseline(store: ProjectStore, project: str | None = None) -> bool:
    """Whether there was one."""
    if named := store.journal.baseline(project):
        store.record(BaselineNamed(at=now(), project=named.project, run=None))
    return named is not None


def refuse_own_system(store: ProjectStore, candidate: RunState, baseline: RunState) -> None:
    """After a second `run`, `latest~1` is the candidate's own system, which hides a regression."""
    if candidate.run == baseline.run or not is_same_system(store, candidate, baseline):
        return
    earlier = [
        run
        for run, entry in reversed(store.journal.runs.items())
        if entry.opened.project == candidate.started.project
        and entry.closed
        and entry.opened.is_ordinary
    ]
    others = (
        run
        for run in earlier[:_LOOKS_BACK]
        if not is_same_system(store, candidate, store.fold(run))
    )
    other = next(others, None)
    fix = (
        f"The last run of another system is {other}: `oloproof compare {candidate.run} {other}`."
        if other
        else "No recent run is of another; a change on a server shows only in `system.version`."
    )
    raise ConfigError(
        f"{candidate.run} and {baseline.run} are runs of the same system, as far as can be seen, "
        f"so comparing them would hide a regression. {fix} To compare these two, name both by id."
    )


def judged_otherwise(candidate: RunState, baseline: RunState) -> list[EvaluatorInfo]:
    """The candidate's evaluators for the criteria that the baseline judged with another version."""
    theirs = {info.criterion: info.version for info in baseline.started.evaluators}
    return [
        info
        for info in candidate.started.evaluators
        if theirs.get(info.criterion, info.version) != info.version and not info.is_pairwise
    ]


def worth_judging_again(
    candidate: RunState, baseline: RunState, policy: ReleasePolicy, criteria: Sequence[str]
) -> list[EvaluatorInfo]:
    """Free checks always are. A judge is only if a rule reads it, or `criteria` names it."""
    metrics = candidate.definitions.metrics
    named = [*criteria, *(rule.metric for rule in policy.comparison_rules)]
    read = {*named, *(c for name in named if name in metrics for c in metrics[name].criteria)}
    return [e for e in judged_otherwise(candidate, baseline) if not e.judge or e.criterion in read]


def already_judged(
    store: ProjectStore, baseline: RunState, wanted: Sequence[EvaluatorInfo]
) -> str | None:
    """A finished run that holds the baseline's outputs under these evaluators."""
    pages = Pages(store, keep=1)
    for run, entry in reversed(store.journal.runs.items()):
        finished = entry.closed and entry.closed.status in _FINISHED
        if finished and entry.opened.rejudges == baseline.run and not entry.opened.against:
            started = pages.event(run, 1)[0]
            assert isinstance(started, RunStarted)
            if {e.version for e in wanted} <= {e.version for e in started.evaluators}:
                return run
    return None


def has_answers(store: ProjectStore, state: RunState) -> bool:
    """Whether a run's rows and outputs are all here, to be judged again."""
    away = store.journal.evidence(state.run).absences
    absent = {*away.withheld, *(c for erasure in away.erasures for c in erasure.categories)}
    needed = _ANSWERS | _ARTIFACTS if state.has_artifacts else _ANSWERS
    made_here = state.started.system.was_called and state.started.key_id == store.key.id
    return bool(state.sealed and made_here and not absent & needed)


def can_judge_again(store: ProjectStore, candidate: RunState, baseline: RunState) -> bool:
    is_sound = candidate.started.system.was_called and not baseline.refused
    return is_sound and has_answers(store, baseline)


class CaseRows:
    """A stored run's cases, which can be read again and again."""

    def __init__(self, store: ProjectStore, state: RunState) -> None:
        self._pages, self._state = Pages(store), state

    def __iter__(self) -> Iterator[Case]:
        for seq in self._state.listed_at:
            event, content = self._pages.event(self._state.run, seq)
            assert isinstance(event, CaseListed)
            yield decode_case(content.data(event.row) or b"")


def judge_again(
    store: ProjectStore,
    candidate: RunState,
    baseline: RunState,
    wanted: Sequence[EvaluatorInfo],
    file: Path,
    control: "Control",
    given: SuiteSettings | None = None,
) -> RunState | None:
    """A new run that holds the baseline's stored outputs, judged by the `given` evaluators or else
    by the project's.

    It calls no system. None if the project no longer has the evaluators that the candidate had.
    """
    from oloproof.config.plan import Plan
    from oloproof.engine.running import run
    from oloproof.engine.setup.request import RunRequest
    from oloproof.systems.stored import StoredSystem

    project = None if given else read_project(file)
    config, started, root = project.value if project else given, baseline.started, file.parent
    assert config
    shared = {e.version for e in started.evaluators} & {
        e.version for e in candidate.started.evaluators
    }
    versions = shared | {info.version for info in wanted}
    with project.locating() if project else nullcontext():
        plan = Plan(config, root)
        described = plan.definitions(CaseRows(store, baseline), store.key).evaluators
    kept = [
        (one, info)
        for one, info in zip(config.evaluators, described, strict=True)
        if info.version in versions
    ]
    if not {info.version for info in wanted} <= {info.version for _, info in kept}:
        return None
    criteria = {info.criterion for _, info in kept}
    metrics = candidate.definitions.metrics
    settings = structs.replace(
        config,
        evaluators=tuple(one for one, _ in kept),
        metrics=tuple(
            m for m in config.metrics if m.id in metrics and criteria >= set(metrics[m.id].criteria)
        ),
        replicates=started.replicates,
        slices=started.slices,
        min_slice_support=started.min_slice_support,
        validations=(),
    )
    declaration = baseline.declaration.get("system", {})
    request = RunRequest(
        project=started.project,
        root=root,
        settings=settings,
        dataset=map(to_builtins, CaseRows(store, baseline)),
        systems=[lambda: StoredSystem(started.system, declaration)],
        policy=Policy(),
        rejudges=baseline,
    )
    return run(request, store, control)[0]
