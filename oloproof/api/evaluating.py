"""`evaluate` and `evaluate_comparison`, blocking and async."""

import signal
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Literal, TypedDict, TypeVar, Unpack

from oloproof.api import deciding
from oloproof.api.results import ComparisonEvaluationResult, ComparisonResult, EvaluationResult
from oloproof.config.location import project_file
from oloproof.config.policy import Policy
from oloproof.config.project import ConcurrencyConfig, SuiteSettings
from oloproof.datasets.reading import DatasetSource, repeats_sampled
from oloproof.datasets.source import file_source
from oloproof.engine.control import Control
from oloproof.engine.request import RunRequest
from oloproof.engine.running import run
from oloproof.errors import ConfigError
from oloproof.evaluators import Evaluator
from oloproof.report.views import ComparisonView
from oloproof.settings.loading import convert_settings
from oloproof.store.project import ProjectStore
from oloproof.systems.building import from_object
from oloproof.systems.settings import SystemSettings
from oloproof_events.policy import ReleasePolicy
from oloproof_events.vocabulary import StopCause
from oloproof_projections.gate.release import Baseline

T = TypeVar("T")
Data = str | PathLike[str] | DatasetSource | Iterable[Mapping[str, Any]]
PolicyLike = str | PathLike[str] | ReleasePolicy | Mapping[str, Any]
Evaluators = Iterable[Evaluator | Mapping[str, Any]]


class Options(TypedDict, total=False):
    """The settings of `oloproof.yaml`, in its shapes, and a few more."""

    slices: Sequence[str]
    min_slice_support: int
    replicates: int
    concurrency: Literal["auto"] | Mapping[str, int | Literal["auto"]] | ConcurrencyConfig
    metrics: Sequence[Mapping[str, Any]]
    predictive: Mapping[str, Any]
    pricing: Literal["published"] | Sequence[Mapping[str, Any] | Literal["published"]]
    budget: Mapping[str, float]
    validations: Sequence[str]
    replay: Literal["auto", "always", "never"] | Sequence[str]
    """Whose model calls are replayed, as `system.replay` says it."""
    repeats: Literal["sampled"]
    """Equal inputs are separate draws from real traffic, as in the `dataset` block."""
    project: str
    """By default, the name of the project's folder."""
    cache: bool | Literal["version"]
    """True replays model calls and reuses judges' verdicts, and False draws everything again.
    "version" also reuses whole outputs, on your word that `version` changes with the system."""


def _request(
    systems: Sequence[Any],
    dataset: Data,
    evaluators: Evaluators,
    policy: PolicyLike | None,
    options: Options,
) -> RunRequest:
    root = project_file().parent
    given = {name: value for name, value in options.items() if value is not None}
    if (replay := given.pop("replay", None)) is not None:
        replay = convert_settings({"name": "system", "replay": replay}, SystemSettings).replay
    project, cache = str(given.pop("project", root.name)), given.pop("cache", True)
    if cache not in (True, False, "version"):
        raise ConfigError(f'`cache` is True, False or "version", not {cache!r}.')
    sampled = given.pop("repeats", None) == "sampled" or repeats_sampled(dataset)
    if not isinstance(evaluators, Iterable) or isinstance(evaluators, Mapping | str):
        raise ConfigError("`evaluators` is a list, as in evaluators=[ExactMatch(...)].")
    listed = list(evaluators)
    if not listed:
        raise ConfigError("`evaluators` is empty, so there is nothing to measure.")
    for item in listed:
        if callable(item) and not isinstance(item, Evaluator):
            raise ConfigError(f"{item!r} is no evaluator. Decorate a function with @evaluator.")
    settings = convert_settings({**given, "evaluators": listed}, SuiteSettings)
    if isinstance(dataset, str | PathLike):
        dataset = Path(dataset).absolute()
    elif source := file_source(dataset):
        dataset = source.absolute()
    chosen = Policy()
    if policy is not None:
        chosen = (
            Policy.read(Path(policy))
            if isinstance(policy, str | PathLike)
            else Policy.given(policy)
        )
    if policy is not None or len(systems) > 1:
        chosen.require(compares=len(systems) > 1)
    return RunRequest(
        project=project,
        root=root,
        settings=settings,
        dataset=dataset,
        systems=[
            partial(from_object, system, root, trusts_version=cache == "version")
            for system in systems
        ],
        policy=chosen,
        repeats_sampled=bool(sampled),
        replay=replay,
        uses_cache=bool(cache),
    )


def _single(request: RunRequest, control: Control) -> EvaluationResult:
    with ProjectStore.of(request.root, create=True) as store:
        [state] = run(request, store, control)
        return EvaluationResult(state, store.folder)


def _paired(request: RunRequest, control: Control) -> ComparisonEvaluationResult:
    with ProjectStore.of(request.root, create=True) as store:
        candidate, baseline = run(request, store, control)
        view = ComparisonView(
            deciding.compare(store, candidate, Baseline(baseline), request.policy)
        )
        folder = store.folder
        return ComparisonEvaluationResult(
            EvaluationResult(candidate, folder),
            EvaluationResult(baseline, folder),
            ComparisonResult(view, folder),
        )


def _blocking(work: Callable[[RunRequest, Control], T], request: RunRequest) -> T:
    control = Control()
    result = work(request, control)
    if control.signal:
        signal.raise_signal(control.signal)  # the run is sealed; now it is the program's turn
    return result


async def _awaited(work: Callable[[RunRequest, Control], T], request: RunRequest) -> T:
    """Async systems and evaluators run on the caller's loop. Cancelling seals the run first."""
    import asyncio
    from contextlib import suppress

    import anyio

    control, running = Control(), threading.Lock()
    with suppress(RuntimeError):
        control.loop = asyncio.get_running_loop()

    def guarded() -> T:
        with running:
            return work(request, control)

    try:
        return await anyio.to_thread.run_sync(guarded, abandon_on_cancel=True)
    except anyio.get_cancelled_exc_class():
        control.stop(StopCause.interrupted)
        with anyio.CancelScope(shield=True):
            while running.locked():
                await anyio.sleep(0.01)
        raise


def evaluate(
    *,
    system: Any,
    dataset: Data,
    evaluators: Evaluators,
    policy: PolicyLike | None = None,
    **options: Unpack[Options],
) -> EvaluationResult:
    """Run `system` on each case, judge it and, given a `policy`, decide the release.

    It also works inside a running event loop, which it blocks until it is done.
    """
    return _blocking(_single, _request([system], dataset, evaluators, policy, options))


async def aevaluate(
    *,
    system: Any,
    dataset: Data,
    evaluators: Evaluators,
    policy: PolicyLike | None = None,
    **options: Unpack[Options],
) -> EvaluationResult:
    """`evaluate`, without blocking the event loop."""
    return await _awaited(_single, _request([system], dataset, evaluators, policy, options))


def evaluate_comparison(
    *,
    candidate_system: Any,
    baseline_system: Any,
    dataset: Data,
    evaluators: Evaluators,
    policy: PolicyLike,
    **options: Unpack[Options],
) -> ComparisonEvaluationResult:
    """Run both systems on the same cases, and decide every rule of the policy."""
    systems = [candidate_system, baseline_system]
    return _blocking(_paired, _request(systems, dataset, evaluators, policy, options))


async def aevaluate_comparison(
    *,
    candidate_system: Any,
    baseline_system: Any,
    dataset: Data,
    evaluators: Evaluators,
    policy: PolicyLike,
    **options: Unpack[Options],
) -> ComparisonEvaluationResult:
    """`evaluate_comparison`, without blocking the event loop."""
    systems = [candidate_system, baseline_system]
    return await _awaited(_paired, _request(systems, dataset, evaluators, policy, options))
