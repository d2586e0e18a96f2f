"""`evaluate`, `evaluate_comparison` and `sweep`, blocking and async."""

import functools
import signal
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, TypeVar, Unpack

from msgspec import structs

from oloproof.api import deciding, preferring, viewing
from oloproof.api.sdk.listeners import announce
from oloproof.api.sdk.results import ComparisonEvaluationResult, ComparisonResult, EvaluationResult
from oloproof.capture.scope import current_scope
from oloproof.config.location import project_file
from oloproof.config.policy import Policy
from oloproof.config.project import ConcurrencyConfig, SuiteSettings
from oloproof.config.variants import Params, Variants, check_varied_names, listed_variants
from oloproof.datasets.reading import DatasetSource, repeats_sampled
from oloproof.datasets.source import file_source
from oloproof.engine.control import Control
from oloproof.engine.running import run
from oloproof.engine.setup.parts import Part
from oloproof.engine.setup.request import RunRequest, Sweep
from oloproof.errors import ConfigError
from oloproof.evaluators import Evaluator
from oloproof.processes.lifetime import refuse_hard_exits
from oloproof.report.views import ComparisonView
from oloproof.settings.loading import convert_settings
from oloproof.store.project import ProjectStore
from oloproof.systems.building import from_object
from oloproof.systems.settings import SystemSettings
from oloproof.values.json import NotJson, to_json
from oloproof_events.policy import ReleasePolicy
from oloproof_events.vocabulary import StopCause
from oloproof_projections.gate.release import Baseline

if TYPE_CHECKING:
    from oloproof.api.sdk.sweep_results import SweepResult

T = TypeVar("T")
VariantsLike = Mapping[str, Sequence[Any]] | Sequence[Mapping[str, Any]]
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
    simulated_user: Mapping[str, Any]
    media_folders: Sequence[str]
    replay: Literal["auto", "always", "never"] | Sequence[str]
    """Whose model calls are replayed, as `system.replay` says it."""
    repeats: Literal["sampled"]
    """Equal inputs are separate draws from real traffic, as in the `dataset` block."""
    project: str
    """By default, the name of the project's folder."""
    cache: bool | Literal["version"]
    """True replays model calls and reuses judges' verdicts, and False draws everything again.
    "version" also reuses whole outputs, on your word that `version` changes with the system."""
    params: Mapping[str, Any]
    """Laid over those that the system declares."""
    name: str
    """A name to list the run by."""


class RunOptions(Options, total=False):
    """What one run also takes. Any of the first four makes it a part, which decides nothing."""

    cases: Sequence[str]
    failed: bool
    """The cases that failed in the project's last whole run."""
    where: Mapping[str, Any]
    """Such as {"metadata.topic": "billing"}. A list allows any of its values."""
    sample: int
    baseline: str | bool
    """The run that comparison rules are decided against. By default the project's, if any."""
    shared_cases: bool


def _json_values(name: str, value: Any) -> Any:
    try:
        return to_json(value, name)[1]
    except NotJson as error:
        raise ConfigError(f"{error}. Give a name for it, and look that up in the system.") from None


def _part(given: dict[str, Any]) -> Part | None:
    """Takes its options out of `given`."""
    picks = {name: given.pop(name) for name in Part.__struct_fields__ if name in given}
    if not (picks.keys() - {"failed"} or picks.get("failed")):
        return None
    if "cases" in picks:
        picks["cases"] = convert_settings(picks["cases"], list[str])
        if not picks["cases"]:
            raise ConfigError("`cases` is empty. List the ids of those to run.")
    where = convert_settings(picks.pop("where", {}), dict[str, Any])
    return Part(where={k: v if isinstance(v, list) else [v] for k, v in where.items()}, **picks)


def run_request(
    systems: Sequence[Any],
    dataset: Data,
    evaluators: Evaluators,
    policy: PolicyLike | None,
    options: Mapping[str, Any],
    variants: Sequence[Params] = ({},),
) -> RunRequest:
    root = project_file().parent
    given = {name: value for name, value in options.items() if value is not None}
    if (replay := given.pop("replay", None)) is not None:
        replay = convert_settings({"name": "system", "replay": replay}, SystemSettings).replay
    project, cache = str(given.pop("project", root.name)), given.pop("cache", True)
    if cache not in (True, False, "version"):
        raise ConfigError(f'`cache` is True, False or "version", not {cache!r}.')
    params = convert_settings(_json_values("params", given.pop("params", {})), Params)
    name, part = given.pop("name", None), _part(given)
    if part and len(systems) * len(variants) > 1:
        raise ConfigError("Only `evaluate` runs a part of the suite. Give the cases as `dataset`.")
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
    if len(systems) > 1:
        chosen.require(compares=True)
    return RunRequest(
        project=project,
        root=root,
        settings=settings,
        dataset=dataset,
        systems=[
            partial(
                from_object, system, root, trusts_version=cache == "version", params=params | varied
            )
            for system in systems
            for varied in variants
        ],
        policy=chosen,
        name=name,
        part=part,
        repeats_sampled=bool(sampled),
        replay=replay,
        uses_cache=bool(cache),
    )


def _one_run(
    system: Any,
    dataset: Data,
    evaluators: Evaluators,
    policy: PolicyLike | None,
    options: dict[str, Any],
) -> tuple[Callable[[RunRequest, Control], EvaluationResult], RunRequest]:
    baseline, shared_cases = options.pop("baseline", None), options.pop("shared_cases", False)
    work = partial(_single, baseline=baseline, shared_cases=bool(shared_cases))
    return work, run_request([system], dataset, evaluators, policy, options)


def _single(
    request: RunRequest, control: Control, baseline: str | bool | None, shared_cases: bool
) -> EvaluationResult:
    policy = request.policy
    with ProjectStore.of(request.root, create=True) as store:
        against = None
        if isinstance(baseline, str) and not request.part:
            against = store.journal.resolve(baseline)
        elif baseline is not False and policy.value.comparison_rules and not request.part:
            against = store.journal.baseline_run(request.project)
        if policy.name and not against and not request.part:
            policy.require(compares=False)
        [state] = run(structs.replace(request, has_baseline=bool(against)), store, control)
        result = EvaluationResult(state, store.folder)
        if against and not state.partial:
            again = partial(preferring.judge_stored, store, control=control, given=request.settings)
            view = viewing.release_view(
                store,
                state,
                against,
                project_file(),
                policy,
                shared_cases=shared_cases,
                judge_again=again,
            )
            result._compare_with(view)
        elif against and result.gate and not result.gate.exit_code:
            result.gate = None  # its comparison rules are undecided
        return result


def _swept(request: RunRequest, control: Control, resume: str | None) -> "SweepResult":
    from oloproof.api import sweeping
    from oloproof.api.sdk.sweep_results import SweepResult

    assert request.sweep
    with ProjectStore.of(request.root, create=True) as store:
        if resume:
            stopped = sweeping.stopped_variants(store, resume)
            resumed = sweeping.resumed_sweep(list(request.sweep.variants), stopped)
            request = structs.replace(request, sweep=resumed)
        return SweepResult(run(request, store, control), store.folder)


def _sweep_request(
    system: Any,
    variants: VariantsLike,
    dataset: Data,
    evaluators: Evaluators,
    policy: PolicyLike | None,
    by: str | None,
    race: bool,
    options: Options,
) -> RunRequest:
    written: Variants = convert_settings(_json_values("variants", variants), Variants)  # type: ignore[arg-type]
    listed = listed_variants(written, has_budget=bool(options.get("budget")))
    check_varied_names(listed, options.get("params") or ())
    request = run_request([system], dataset, evaluators, policy, options, listed)
    return structs.replace(request, sweep=Sweep(listed, by, race))


def _paired(request: RunRequest, control: Control) -> ComparisonEvaluationResult:
    with ProjectStore.of(request.root, create=True) as store:
        candidate, baseline = run(request, store, control)
        if any(info.is_pairwise for info in candidate.started.evaluators):
            control.reopen()
            preferring.prefer(
                store,
                candidate,
                baseline,
                project_file(),
                control,
                given=request.settings,
                uses_cache=request.uses_cache,
            )
        view = ComparisonView(
            deciding.compare(store, candidate, Baseline(baseline), request.policy)
        )
        folder = store.folder
        return ComparisonEvaluationResult(
            EvaluationResult(candidate, folder),
            EvaluationResult(baseline, folder),
            ComparisonResult(view, folder),
        )


@functools.cache
def _guard_exit_code() -> None:
    """A system or an evaluator that called `os._exit(0)` would end a test session as a success.
    The rest of the user's program may still call it."""
    refuse_hard_exits(when=lambda: current_scope.get() is not None)


def blocking(work: Callable[[RunRequest, Control], T], request: RunRequest) -> T:
    _guard_exit_code()
    control = Control()
    result = work(request, control)
    announce(result)
    if control.signal:
        signal.raise_signal(control.signal)  # the run is sealed; now it is the program's turn
    return result


async def awaited(work: Callable[[RunRequest, Control], T], request: RunRequest) -> T:
    """Async systems and evaluators run on the caller's loop. Cancelling seals the run first."""
    import asyncio
    from contextlib import suppress

    import anyio

    _guard_exit_code()
    control, running = Control(), threading.Lock()
    with suppress(RuntimeError):
        control.loop = asyncio.get_running_loop()

    def guarded() -> T:
        with running:
            return work(request, control)

    try:
        result = await anyio.to_thread.run_sync(guarded, abandon_on_cancel=True)
    except anyio.get_cancelled_exc_class():
        control.stop(StopCause.interrupted)
        with anyio.CancelScope(shield=True):
            while running.locked():
                await anyio.sleep(0.01)
        raise
    announce(result)
    return result


def evaluate(
    *,
    system: Any,
    dataset: Data,
    evaluators: Evaluators,
    policy: PolicyLike | None = None,
    **options: Unpack[RunOptions],
) -> EvaluationResult:
    """Run `system` on each case, judge it and, given a `policy`, decide the release.

    It also works inside a running event loop, which it blocks until it is done.
    """
    return blocking(*_one_run(system, dataset, evaluators, policy, {**options}))


async def aevaluate(
    *,
    system: Any,
    dataset: Data,
    evaluators: Evaluators,
    policy: PolicyLike | None = None,
    **options: Unpack[RunOptions],
) -> EvaluationResult:
    """`evaluate`, without blocking the event loop."""
    return await awaited(*_one_run(system, dataset, evaluators, policy, {**options}))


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
    return blocking(_paired, run_request(systems, dataset, evaluators, policy, options))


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
    return await awaited(_paired, run_request(systems, dataset, evaluators, policy, options))


def sweep(
    *,
    system: Any,
    variants: VariantsLike,
    dataset: Data,
    evaluators: Evaluators,
    policy: PolicyLike | None = None,
    by: str | None = None,
    race: bool = False,
    resume: str | None = None,
    **options: Unpack[Options],
) -> "SweepResult":
    """Run `system` with each variant's parameters, and rank them. It releases nothing.

    `variants` is a mapping of lists, for every combination, or a list of mappings. `resume` names
    a stopped sweep to finish, by one of its runs or as "latest".
    """
    request = _sweep_request(system, variants, dataset, evaluators, policy, by, race, options)
    return blocking(partial(_swept, resume=resume), request)


async def asweep(
    *,
    system: Any,
    variants: VariantsLike,
    dataset: Data,
    evaluators: Evaluators,
    policy: PolicyLike | None = None,
    by: str | None = None,
    race: bool = False,
    resume: str | None = None,
    **options: Unpack[Options],
) -> "SweepResult":
    """`sweep`, without blocking the event loop."""
    request = _sweep_request(system, variants, dataset, evaluators, policy, by, race, options)
    return await awaited(partial(_swept, resume=resume), request)
