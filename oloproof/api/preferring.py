"""Having pairwise judges hold one stored run's outputs against another's, in a preference run."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import structs, to_builtins

from oloproof.api import baselines, deciding
from oloproof.config.plan import Plan, keyed_version, plain_version
from oloproof.config.policy import Policy
from oloproof.config.project import SuiteSettings, read_project
from oloproof.errors import ConfigError, nearest
from oloproof.evaluators import Evaluator
from oloproof.store.project import ProjectStore
from oloproof.systems.stored import StoredSystem
from oloproof_events.run import EvaluatorInfo
from oloproof_projections.gate.release import Baseline
from oloproof_projections.run.state import ANSWERED, RunState

if TYPE_CHECKING:
    from oloproof.engine.control import Control


def judges_owed(
    store: ProjectStore, candidate: RunState, baseline: Baseline, policy: Policy
) -> list[EvaluatorInfo]:
    """The pairwise judges that a comparison reads, and that have yet to judge all of its pairs.

    It first refuses a comparison that could not be decided, so that nothing is paid for one.
    """
    from oloproof_projections.metrics.pairing import pair_cases

    named = {*baseline.criteria, *(rule.metric for rule in policy.value.comparison_rules)}
    read = [e for e in candidate.started.evaluators if e.is_pairwise and e.criterion in named]
    if not read:
        return []
    policy.check_rules(candidate.definitions.check_rule, compares=True)
    pair_cases(candidate, baseline.run, shared=baseline.shared_cases)
    stored = deciding.preferences(store, candidate, baseline.run)
    return [info for info in read if info.criterion not in stored or stored[info.criterion].partial]


def most_calls(candidate: RunState, judges: int) -> int:
    """Each pair is asked about in both orders."""
    return 2 * judges * candidate.calls.count(ANSWERED)


def _original(store: ProjectStore, state: RunState) -> RunState:
    """The run that made these outputs, which must all be here."""
    if state.started.against:
        raise ConfigError(f"{state.run} is a preference run. Name the two runs that it compares.")
    if state.origin.run not in store.journal.runs:
        raise ConfigError(f"{state.run} only judged {state.origin.run} again. Import that run too.")
    state = deciding.checked(store, state.origin.run) if state.started.rejudges else state
    if not baselines.has_answers(store, state):
        raise ConfigError(
            f"The outputs of {state.run} cannot be judged here: they are withheld, erased or "
            "imported as scores, or it has not ended. Run that system again."
        )
    return state


def _pairwise_judges(plan: Plan, criteria: Sequence[str]) -> list[Evaluator]:
    judges = {plan.evaluators[n].criterion: plan.evaluators[n] for n in sorted(plan.idle)}
    if not judges:
        raise ConfigError("The project has no pairwise_judge. Add one to `evaluators`.")
    for name in (name for name in criteria if name not in judges):
        raise ConfigError(f"The project has no pairwise_judge '{name}'.{nearest(name, judges)}")
    return [judge for name, judge in judges.items() if name in criteria or not criteria]


def prefer(
    store: ProjectStore,
    candidate: RunState,
    baseline: RunState,
    file: Path,
    control: "Control",
    *,
    given: SuiteSettings | None = None,
    criteria: Sequence[str] = (),
    declared: Sequence[EvaluatorInfo] = (),
    uses_cache: bool = True,
) -> RunState:
    """A preference run by the pairwise judges in the `given` settings, or else in the project's.

    `criteria` chooses among them, and any that is `declared` must be unchanged since. It calls no
    system, and reuses the verdict on a pair that has been judged before.
    """
    from oloproof.engine.running import run
    from oloproof.engine.setup.request import RunRequest
    from oloproof.store.validations import adopt_validations

    candidate, baseline = _original(store, candidate), _original(store, baseline)
    if candidate.run == baseline.run:
        raise ConfigError(f"Both names mean {candidate.run}, so there is nothing to prefer.")
    project = None if given else read_project(file)
    config = project.value if project else given
    assert config
    with project.locating() if project else nullcontext():
        plan = Plan(config, file.parent)
        adopt_validations(store, plan, file.parent)
    judges = _pairwise_judges(plan, criteria or [info.criterion for info in declared])
    versions = {keyed_version(plain_version(judge), store.key) for judge in judges}
    for info in (info for info in declared if info.version not in versions):
        raise ConfigError(
            f"'{info.criterion}' has changed since {candidate.run}. Run the candidate again, and "
            "compare that run."
        )
    started, declaration = candidate.started, candidate.declaration.get("system", {})
    settings = structs.replace(
        config,
        evaluators=tuple(judges),
        metrics=(),
        replicates=started.replicates,
        slices=(),
        validations=(),
    )
    request = RunRequest(
        project=started.project,
        root=file.parent,
        settings=settings,
        dataset=map(to_builtins, baselines.CaseRows(store, candidate)),
        systems=[lambda: StoredSystem(started.system, declaration)],
        policy=Policy(),
        uses_cache=uses_cache,
        rejudges=candidate,
        against=baseline,
    )
    return run(request, store, control)[0]


def judge_stored(
    store: ProjectStore,
    candidate: RunState,
    baseline: RunState,
    wanted: Sequence[EvaluatorInfo],
    file: Path,
    control: "Control",
    given: SuiteSettings | None = None,
) -> RunState | None:
    """The run that a comparison lacks: of the pairs, if `wanted` are pairwise judges, or else of
    the baseline under those evaluators."""
    control.reopen()
    if wanted[0].is_pairwise:
        return prefer(store, candidate, baseline, file, control, given=given, declared=wanted)
    return baselines.judge_again(store, candidate, baseline, wanted, file, control, given)
