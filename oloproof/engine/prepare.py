"""All that is loaded and checked before the first call: for a run, an estimate or a job."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from itertools import combinations, permutations
from pathlib import Path

from msgspec import Struct

from oloproof.cache.dependencies import Kind
from oloproof.cache.tracker import Tracker
from oloproof.config.plan import Plan
from oloproof.config.pricing import PriceList
from oloproof.datasets.reading import DatasetSource, read_dataset
from oloproof.engine.budget import checked_prices
from oloproof.engine.request import RunRequest
from oloproof.engine.suite import Suite
from oloproof.errors import within
from oloproof.evaluators.custom import CustomEvaluator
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
            _keep_apart([tracked.system for tracked in systems], warn)
            _load_evaluators(request, trackers)
            plan = Plan(request.settings, request.root)
            prices = checked_prices(plan, warn)
            for tracked in () if request.rejudges else systems:
                plan.check_system(tracked.system)
            with_outputs = any(tracked.system.reads_outputs for tracked in systems)
            dataset = read_dataset(request.dataset, request.root, warn, with_outputs=with_outputs)
            checks = [one.system.check_case for one in systems if one.system.checks_cases]
            suite = Suite(dataset, plan, key, folder, warn, checks)
            stack.enter_context(closing(suite.rows))
            definitions = plan.definitions(suite.rows, key, journal)
        request.policy.check_rules(definitions.check_rule, compares=False)
        if len(systems) > 1:
            request.policy.check_rules(definitions.check_rule, compares=True)
        yield Prepared(systems, plan, suite, definitions, prices)


def _dataset_files(request: RunRequest) -> list[Path]:
    path = request.dataset.path if isinstance(request.dataset, DatasetSource) else request.dataset
    return [request.root / path] if isinstance(path, str | Path) else []


def _load_systems(request: RunRequest, trackers: Sequence[Tracker]) -> list[TrackedSystem]:
    made = zip(request.systems, trackers, strict=True)
    systems = [TrackedSystem(tracker.load(make), tracker) for make, tracker in made]
    for tracker, other in permutations(trackers, 2):
        tracker.leave_out(other)
    return systems


def _keep_apart(systems: Sequence[System], warn: Callable[[str], None]) -> None:
    """Two systems that the cache cannot tell apart would be handed each other's answers."""
    for one, other in combinations(systems, 2):
        alike = (one.declaration, one.unstored) == (other.declaration, other.unstored)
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
