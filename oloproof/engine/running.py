"""Running a suite, from the settings to the sealed run. The CLI and the SDK both come here."""

import secrets
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path
from typing import Any

from msgspec import Struct, json, structs

from oloproof.cache.hooks import listening
from oloproof.cache.tracker import Tracker
from oloproof.config.plan import Plan
from oloproof.config.policy import Policy
from oloproof.config.project import ProjectConfig, SuiteSettings
from oloproof.datasets.reading import read_dataset, repeats_sampled
from oloproof.engine.budget import check_budget
from oloproof.engine.control import Control
from oloproof.engine.provenance import git_position
from oloproof.engine.resume import ResumedWork
from oloproof.engine.session import RunContext, Session
from oloproof.engine.suite import Suite
from oloproof.errors import ConfigError, within
from oloproof.evaluators.custom import CustomEvaluator
from oloproof.masking import without_secrets
from oloproof.network.access import LOCAL, Network
from oloproof.settings.loading import Settings
from oloproof.store.project import ProjectStore
from oloproof.store.signing import Signer
from oloproof.store.validations import adopt_validations
from oloproof.store.writer import Batch, new_run_id, now
from oloproof.systems.base import System
from oloproof.systems.building import from_settings
from oloproof.systems.callable import PythonSystem
from oloproof.systems.loading import load, source_file
from oloproof.version import VERSION
from oloproof_events.content import Piece, keep_value
from oloproof_events.policy import ReleasePolicy
from oloproof_events.run import CHECKS, Origin, RunStarted, Stopping, SystemInfo
from oloproof_events.vocabulary import Category, StopCause
from oloproof_projections.gate.release import Baseline, decide_release
from oloproof_projections.gate.stopping import is_settled, stopping_obstacle
from oloproof_projections.judges.trust import current_trust
from oloproof_projections.run.definitions import Definitions
from oloproof_projections.run.state import RunState, stopping_order

_EVEN_LOOKS = 100
"""After this many looks the batches grow, so that looking never costs more than running."""


class RunRequest(Struct, frozen=True, kw_only=True):
    project: str
    root: Path
    settings: SuiteSettings
    dataset: Any
    systems: Sequence[Callable[[], System]]
    """One, or a candidate and a baseline. Each is made while we watch what it loads."""
    policy: Policy
    system_block: bytes | None = None
    """The `system:` block as written, by which `gate` tells that it has changed."""
    repeats_sampled: bool = False
    """Equal inputs are separate draws from real traffic, and not copies."""
    uses_cache: bool = True
    processes: int | None = None
    cluster: str | None = None
    resumes: RunState | None = None
    same_job: bool = False
    """What it resumes is an earlier lease of its own job, which nobody need have signed."""
    network: Network = LOCAL
    position: tuple[str | None, str | None] | None = None
    """The commit and branch, if they are not those of `root`."""
    locating: Callable[[], AbstractContextManager[None]] = nullcontext

    @classmethod
    def of(cls, config: Settings[ProjectConfig], policy: Policy, **options: Any) -> "RunRequest":
        root = config.path.parent

        def system() -> System:
            with within("system"):
                return from_settings(config.value.system, root)

        return cls(
            project=config.value.project,
            root=root,
            settings=config.value,
            dataset=config.value.dataset,
            systems=[system],
            system_block=json.encode(config.value.system),
            repeats_sampled=repeats_sampled(config.value.dataset),
            policy=policy,
            locating=config.locating,
            **options,
        )


def run(request: RunRequest, store: ProjectStore, control: Control) -> list[RunState]:
    """A sealed run for each system. An error that stops a run is raised once it is sealed."""
    signer = Signer.from_environment()
    resumed = ResumedWork(store, request.resumes) if request.resumes else None
    if signer:
        request = structs.replace(request, uses_cache=False)
        if resumed and not request.same_job:
            resumed.require_signed_by(signer.key)
    with ExitStack() as stack:
        tracker = Tracker(request.root, store.folder, store.key.digest)
        stack.enter_context(listening(tracker))
        with request.locating():
            systems = [tracker.load(make) for make in request.systems]
            _keep_apart(systems, control)
            plan = _plan(request, tracker)
            check_budget(plan, control.warn)
            for system in systems:
                plan.check_system(system)
            dataset = read_dataset(request.dataset, request.root, control.warn)
            suite = Suite(dataset, plan, store.key, store.folder, control.warn)
            stack.callback(suite.rows.close)
            definitions = plan.definitions(suite.rows, store.key)
        request.policy.check_rules(definitions.check_rule, compares=False)
        if len(systems) > 1:
            request.policy.check_rules(definitions.check_rule, compares=True)
        with request.locating():
            adopt_validations(store, plan, request.root)
        context = RunContext(store, plan, suite, tracker, control, stack, request.network, signer)
        if request.processes or request.cluster:
            _place(request, systems[0], context)
        stopping = _stopping(request, context, definitions)
        sessions = [
            Session(
                context,
                system,
                _first(request, context, system, definitions, stopping),
                resumed,
            )
            for system in systems
        ]
        with control.catching_signals():
            try:
                for session in reversed(sessions):  # the candidate is the latest run
                    session.start()
                _advance(sessions, context, stopping, request.policy.value)
            finally:
                control.stop(StopCause.fault)
                control.ended = True
            for session in sessions:
                session.finish()
        for system in systems:
            tracker.remember(system)
    if control.error:
        raise control.error
    return [session.state for session in sessions]


def _place(request: RunRequest, system: System, context: RunContext) -> None:
    """Send the system's calls to other processes."""
    from oloproof.engine.remote import placement
    from oloproof.engine.remote.messages import LoadRequest

    if request.processes and request.cluster:
        raise ConfigError("Choose one of --processes and --cluster.")
    if not isinstance(system, PythonSystem):
        raise ConfigError(
            "--processes and --cluster are for Python systems. For more HTTP requests at once, "
            "raise `concurrency.system`."
        )
    order = LoadRequest(system.given, str(request.root), system.timeout_s, VERSION)
    place: placement.HostPool
    if request.cluster:
        from oloproof.engine.remote.cluster import Cluster

        place = Cluster(order, request.cluster)
    else:
        place = placement.Processes(order, request.processes or 1)
    context.stack.callback(place.close)
    system.concurrency = place.concurrency
    system.elsewhere = placement.Placement(
        place, system.timeout_s, context.tracker, context.control.warn, bool(request.cluster)
    ).call


def _keep_apart(systems: Sequence[System], control: Control) -> None:
    """Two systems that the cache cannot tell apart would be handed each other's answers."""
    first, *others = systems
    for other in others:
        alike = (first.declaration, first.unstored) == (other.declaration, other.unstored)
        if alike and not first.not_reusable:
            first.not_reusable = other.not_reusable = "the two systems are declared alike"
            control.warn(
                "The candidate and the baseline are declared alike, so the cache is not "
                "used. Give each its own version."
            )


def _plan(request: RunRequest, tracker: Tracker) -> Plan:
    """Evaluators are imported while we watch, since the system may share their imports. Only a
    module that was loaded for an evaluator alone is no part of the system."""
    for at, evaluator in enumerate(request.settings.evaluators):
        if isinstance(evaluator, CustomEvaluator) and not evaluator.function:
            before = {dependency.name for dependency in tracker.seen}
            with within("evaluators", at), tracker.importing():
                target = load(evaluator.callable, request.root, "callable")
            tracker.scan_modules()
            file = source_file(getattr(target, "function", target))
            if file and tracker.name_of(file) not in before:
                tracker.narrow(file, "judgment")
    return Plan(request.settings, request.root)


def _stopping(
    request: RunRequest, context: RunContext, definitions: Definitions
) -> Stopping | None:
    policy = request.policy.value
    if request.resumes:
        return request.resumes.started.stopping
    paired = len(request.systems) > 1
    if not policy.early_stopping or not (policy.run_rules or paired):
        return None
    if obstacle := stopping_obstacle(
        policy,
        definitions,
        replicates=request.settings.replicates,
        grouped=context.suite.grouped,
        time_ordered=context.suite.time_ordered,
    ):
        context.control.warn(f"Early stopping is not valid with {obstacle}, so every case runs.")
        return None
    seed = policy.early_stopping_seed
    return Stopping(
        secrets.randbits(48) if seed is None else seed, policy.early_stopping_batch_size
    )


def _first(
    request: RunRequest,
    context: RunContext,
    system: System,
    definitions: Definitions,
    stopping: Stopping | None,
) -> Batch:
    settings, key, policy = request.settings, context.store.key, request.policy.value
    code_paths = [context.tracker.name_of(path) for path in system.code_paths]
    identity = [request.project, system.declaration, system.unstored, code_paths]
    declaration = {
        "system": without_secrets(system.declaration) | {"code_paths": code_paths},
        "system_block": request.system_block and key.digest(request.system_block).hex(),
        "evaluators": [evaluator.declaration() for evaluator in context.plan.evaluators],
        "predictive": settings.predictive,
        "pricing": settings.pricing,
    }
    pieces: list[Piece] = []
    commit, branch = request.position or git_position(request.root)
    started = RunStarted(
        run=new_run_id(),
        at=now(),
        project=request.project,
        engine=VERSION,
        key_id=key.id,
        system=SystemInfo(
            name=system.name,
            version=system.version,
            kind=system.kind,
            identity=key.digest(json.encode(identity, order="sorted")),
        ),
        evaluators=tuple(definitions.evaluators),
        metrics=tuple(definitions.metrics.values()),
        policy=structs.replace(policy, rules=policy.run_rules, families=()),
        cases=len(context.suite),
        declaration=keep_value(Category.system_config, declaration, pieces),
        replicates=settings.replicates,
        slices=settings.slices,
        min_slice_support=settings.min_slice_support,
        time_ordered=context.suite.time_ordered,
        stopping=stopping,
        resumes=Origin(request.resumes.run, request.resumes.head) if request.resumes else None,
        uses_cache=request.uses_cache,
        commit=commit,
        branch=branch,
        checks=CHECKS,
        copies=0 if request.repeats_sampled else context.suite.copies,
    )
    return [started], pieces


def _advance(
    sessions: list[Session], context: RunContext, stopping: Stopping | None, policy: ReleasePolicy
) -> None:
    """Run every case; or, with early stopping, batches in step until every rule is settled."""
    total, done = len(context.suite), 0
    order = stopping_order(context.suite.ids, stopping.seed) if stopping else range(total)
    while done < total and not context.control.cause:
        size = (
            stopping.batch_size * max(1, done // (_EVEN_LOOKS * stopping.batch_size // 2))
            if stopping
            else total
        )
        for session in sessions:
            session.advance(order[done : done + size])
        done += size
        if done < total and not context.control.cause and _settled(sessions, context.store, policy):
            for session in sessions:
                session.stop_early()
            return


def _settled(sessions: list[Session], store: ProjectStore, policy: ReleasePolicy) -> bool:
    candidate, *others = (session.state for session in sessions)
    trust = current_trust(store.journal, candidate)
    baseline = Baseline(others[0]) if others else None
    return is_settled(decide_release(candidate, baseline, policy, trust, looking=True).gate)
