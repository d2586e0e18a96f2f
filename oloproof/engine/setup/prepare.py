"""All that is loaded and checked before the first call: for a run, an estimate or a job."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import combinations, permutations
from pathlib import Path

from msgspec import Struct, json

from oloproof.cache.dependencies import Kind
from oloproof.cache.tracking.tracker import Tracker
from oloproof.config.plan import Plan
from oloproof.config.pricing import PriceList
from oloproof.config.variants import varied_names
from oloproof.datasets.reading import DatasetSource, read_dataset
from oloproof.engine.budget import checked_prices
from oloproof.engine.completing import RowCompleter
from oloproof.engine.setup.parts import last_whole_run
from oloproof.engine.setup.request import RunRequest
from oloproof.engine.setup.suite import Suite
from oloproof.errors import ConfigError, nearest, within
from oloproof.evaluators.custom import CustomEvaluator
from oloproof.network.access import LOCAL
from oloproof.systems.base import System
from oloproof.systems.loading import load, source_file
from oloproof_events.keys import ProjectKey
from oloproof_events.run import OnlyFor
from oloproof_projections.journal.fold import Journal
from oloproof_projections.run.definitions import Definitions


class TrackedSystem(Struct, frozen=True):
    system: System
    tracker: Tracker
    """What this system, and no other of the run, was seen to use."""


class Prepared(Struct, frozen=True):
    systems: list[TrackedSystem]
    plan: Plan
    suite: Suite
    definitions: Definitions
    prices: PriceList


@contextmanager
def prepare(
    request: RunRequest,
    key: ProjectKey,
    folder: Path,
    warn: Callable[[str], None],
    journal: Journal | None = None,
) -> Iterator[Prepared]:
    """Load the systems and the evaluators, read the suite, and hold the policy to them.

    It calls nothing and records nothing. The rows are set aside in `folder`.
    """
    with ExitStack() as stack:
        trackers = [
            Tracker(request.root, key.digest, _dataset_files(request)) for _ in request.systems
        ]
        for tracker in trackers:
            stack.enter_context(tracker.watching())
        with request.locating():
            systems = _load_systems(request, trackers)
            _check_params(request, [tracked.system for tracked in systems])
            _keep_apart([tracked.system for tracked in systems], request, warn)
            _load_evaluators(request, trackers)
            plan = Plan(request.settings, request.root, paired=bool(request.against))
            prices = checked_prices(plan, warn)
            for tracked in () if request.rejudges else systems:
                plan.check_system(tracked.system)
            with_outputs = any(tracked.system.reads_outputs for tracked in systems)
            dataset = read_dataset(request.dataset, request.root, warn, with_outputs=with_outputs)
            checks = [one.system.check_case for one in systems if one.system.checks_cases]
            for_job = request.network is not LOCAL
            completer = RowCompleter(request.settings, request.root, for_job=for_job)
            suite = Suite(
                dataset, plan, key, folder, warn, checks, None if request.rejudges else completer
            )
            stack.callback(lambda: suite.rows.close())
            for tracked in systems if suite.conversations and not request.rejudges else ():
                if not tracked.system.takes_turns:
                    raise ConfigError(
                        f"a `{tracked.system.kind}` system cannot hold a conversation, and the "
                        "dataset has some. Use a callable, http, command or prompt system.",
                        "system",
                    )
            for tracker in trackers if suite.files else ():
                tracker.leave_out_data(suite.media.paths)
            definitions = plan.definitions(suite.rows, key, journal)
        request.policy.check_rules(definitions.check_rule, compares=False)
        if request.compares or request.has_baseline:
            request.policy.check_rules(definitions.check_rule, compares=True)
        if request.part:
            params = params_digest(systems[0].system, key) if systems else None
            last = None
            if journal and request.part.failed:
                from_file = bool(request.written)
                last = last_whole_run(journal, request.project, params, from_file=from_file)
            suite.keep(request.part.pick(suite, last), folder)
        if request.reanswers:
            suite.ask_only(request.reanswers.criteria)
        yield Prepared(systems, plan, suite, definitions, prices)


def _dataset_files(request: RunRequest) -> list[Path]:
    path = request.dataset.path if isinstance(request.dataset, DatasetSource) else request.dataset
    return [request.root / path] if isinstance(path, str | Path) else []


def params_digest(system: System, key: ProjectKey) -> bytes | None:
    params = system.declaration.get("params")
    return key.digest(json.encode(params, order="sorted")) if params else None


def _known_params(request: RunRequest, systems: Sequence[System]) -> set[str] | None:
    """The names that may be given, or None for any. Only some variants' templates may read one."""
    project = request.written.value if request.written else None
    named = {*project.system.params, *varied_names(project.variants)} if project else set()
    read = [system.known_params for system in systems]
    if None in read:  # the code may read any, so go by what the project and the code declare
        declared = {name for system in systems for name in system.declaration.get("params", ())}
        return (named | (declared - request.overrides.params.keys())) or None
    known = {name for names in read for name in names or ()}
    others_may_read = project and project.variants and not (request.sweep or systems[0].runs_here)
    return known | named if others_may_read else known


def _check_params(request: RunRequest, systems: Sequence[System]) -> None:
    """A parameter that nothing reads would make two systems look different that are not."""
    given = [name for system in systems for name in system.declaration.get("params", ())]
    known = _known_params(request, systems) if given and not request.rejudges else None
    if known is None or (name := next((n for n in given if n not in known), None)) is None:
        return
    takes = "A function takes one as a keyword argument, and a template as {{ params.NAME }}."
    if known:
        takes = f"Its parameters are: {', '.join(sorted(known))}."
    problem = f"system has no parameter `{name}`.{nearest(name, known)} {takes}"
    if request.sweep and any(name in variant for variant in request.sweep.variants):
        raise ConfigError(f"the {problem}", "variants", name)
    if name in request.overrides.params:
        raise ConfigError(f"The {problem}")
    raise ConfigError(f"the {problem}", "system", "params", name)


def _load_systems(request: RunRequest, trackers: Sequence[Tracker]) -> list[TrackedSystem]:
    systems = []
    for number, (make, tracker) in enumerate(zip(request.systems, trackers, strict=True)):
        # A module is imported once, so later systems may depend on what this one reads on loading.
        systems.append(TrackedSystem(tracker.load(make, trackers[number + 1 :]), tracker))
    for tracker, other in permutations(trackers, 2):
        tracker.leave_out(other)
    return systems


def _keep_apart(
    systems: Sequence[System], request: RunRequest, warn: Callable[[str], None]
) -> None:
    """Two systems that the cache cannot tell apart would be handed each other's answers."""
    for one, other in combinations(systems, 2):
        alike = (one.declaration, one.unstored) == (other.declaration, other.unstored)
        if alike and request.sweep:
            raise ConfigError(
                "two variants come to the same `params`, once the defaults are filled in. "
                "Remove one.",
                "variants",
            )
        if alike and not (one.not_reusable and other.not_reusable):
            one.not_reusable = other.not_reusable = "the two systems are declared alike"
            warn(
                "The candidate and the baseline are declared alike, so the cache is not "
                "used. Give each its own version."
            )


def _load_evaluators(request: RunRequest, trackers: Sequence[Tracker]) -> None:
    """Import custom evaluators while we watch, since a system may share their imports.

    A module that was loaded for an evaluator alone does not count against the system's outputs.
    """
    for number, evaluator in enumerate(request.settings.evaluators):
        if not isinstance(evaluator, CustomEvaluator) or evaluator.function:
            continue
        before = [set(tracker.record.latest) for tracker in trackers]
        with within("evaluators", number), ExitStack() as watching:
            for tracker in trackers:
                watching.enter_context(tracker.running_user_code(of_evaluator=True))
            target = load(evaluator.callable, request.root, "callable")
        file = source_file(getattr(target, "function", target))
        for tracker, known in zip(trackers, before, strict=True):
            if file and (Kind.file, tracker.name_of(file)) not in known:
                tracker.narrow(file, OnlyFor.judgment)
