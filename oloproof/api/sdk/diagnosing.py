"""`diagnose`, blocking and async."""

from collections.abc import Callable, Sequence
from typing import Any, Unpack

from oloproof.api import diagnosing
from oloproof.api.sdk.evaluating import Data, Evaluators, Options, awaited, blocking, run_request
from oloproof.api.sdk.results import EvaluationResult
from oloproof.config.location import project_file
from oloproof.diagnosis.corpus import Corpus
from oloproof.diagnosis.findings import TRIES, Diagnosis
from oloproof.engine.control import Control
from oloproof.engine.setup.request import RunRequest
from oloproof.errors import ConfigError
from oloproof.store.project import ProjectStore


class DiagnoseOptions(Options, total=False):
    system: Any
    evaluators: Evaluators
    """With `system`, as `evaluate` was given them. Without either, the project file has both."""
    dataset: Data
    """Needed only if its rows name files."""
    corpus: Corpus
    """A file, a mapping or a function that gives a document's text or passages by its id."""
    criteria: Sequence[str]
    tries: int


def _diagnosis(
    run: str | EvaluationResult, options: dict[str, Any]
) -> tuple[Callable[[RunRequest, Control], Diagnosis], RunRequest]:
    corpus, tries = options.pop("corpus", None), options.pop("tries", TRIES)
    criteria, file = options.pop("criteria", ()), project_file()
    with ProjectStore.of(file.parent) as store:
        state = diagnosing.diagnosable(store, run if isinstance(run, str) else run.run.id)
    if not options:
        request = diagnosing.project_request(state, file)
    elif options.keys() >= {"system", "evaluators"}:
        system, evaluators = options.pop("system"), options.pop("evaluators")
        request = run_request([system], options.pop("dataset", None), evaluators, None, options)
    else:
        raise ConfigError(
            "Give both `system` and `evaluators`, as `evaluate` was given them. For a run of the "
            "project file, give only `corpus`, `criteria` or `tries`."
        )

    def work(request: RunRequest, control: Control) -> Diagnosis:
        with ProjectStore.of(request.root, create=True) as store:
            named = [criteria] if isinstance(criteria, str) else criteria
            return diagnosing.diagnose(
                store, state, request, control, corpus=corpus, criteria=named, tries=tries
            )

    return work, request


def diagnose(
    run: str | EvaluationResult = "latest", **options: Unpack[DiagnoseOptions]
) -> Diagnosis:
    """Answer a staged RAG run's failed cases again, from the passages that they had and from the
    right ones, and say which stage is at fault for each. It decides nothing."""
    return blocking(*_diagnosis(run, {**options}))


async def adiagnose(
    run: str | EvaluationResult = "latest", **options: Unpack[DiagnoseOptions]
) -> Diagnosis:
    """`diagnose`, without blocking the event loop."""
    return await awaited(*_diagnosis(run, {**options}))
