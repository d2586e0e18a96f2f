"""Answering a staged RAG run's failed cases again, to find the stage that is at fault."""

from collections import Counter
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import structs, to_builtins

from oloproof.api import deciding, staleness
from oloproof.config.overrides import Overrides
from oloproof.config.policy import Policy
from oloproof.config.project import read_project
from oloproof.diagnosis.corpus import Corpus, look_up_in
from oloproof.diagnosis.failures import FailedCase, Retrieved, failed_cases
from oloproof.diagnosis.findings import MAX_TRIES, TRIES, Calls, Cause, Diagnosis, Fault
from oloproof.diagnosis.gold import GoldFinder
from oloproof.diagnosis.inquiry import Inquiry
from oloproof.diagnosis.tries import diagnosis_runs, tries_in
from oloproof.engine.control import Control
from oloproof.engine.running import run
from oloproof.engine.setup.parts import Part
from oloproof.engine.setup.prepare import prepare
from oloproof.engine.setup.request import Reanswering, RunRequest
from oloproof.engine.setup.started import system_identity
from oloproof.errors import ConfigError, nearest
from oloproof.evaluators import Evaluator
from oloproof.masking import register_dotenv_files
from oloproof.report.wording import numbers
from oloproof.store.costs import total_costs
from oloproof.store.project import ProjectStore
from oloproof.systems.rag import StagedSystem
from oloproof_events.vocabulary import ValueKind
from oloproof_projections.run.cases import Cases
from oloproof_projections.run.state import RunState

_RUN_AGAIN = "Undo that, or run again and diagnose the new run."


def diagnosable(store: ProjectStore, name: str) -> RunState:
    """The run, or the one that it is itself a diagnosis of."""
    opened = store.journal.runs[store.journal.resolve(name)].opened
    state = deciding.checked(store, opened.diagnoses or opened.run)
    started = state.started
    if not started.system.is_staged:
        raise ConfigError(
            f"{state.run} is of a `{started.system.kind}` system, whose generator cannot be given "
            "other passages. Split it into `retrieve` and `generate`, and name that class under "
            "`system.rag`. If it records its retrieval, `oloproof inspect --failures` says where "
            "each passage was lost."
        )
    if started.rejudges:
        raise ConfigError(f"{state.run} called no system. Diagnose {started.rejudges.run}.")
    if not state.sealed:
        raise ConfigError(f"{state.run} is still running.")
    if store.journal.runs[state.run].opened.imported:
        raise ConfigError(
            f"{state.run} was made elsewhere, so nothing shows that the system here is the same. "
            "Run it here, and diagnose that run."
        )
    if all(info.kind is not ValueKind.binary for info in started.evaluators):
        raise ConfigError(
            f"{state.run} has only scores, so no case failed. Give the evaluator of the answer a "
            "`pass_at`, and run again."
        )
    return state


def project_request(state: RunState, file: Path) -> RunRequest:
    """The project that the run was made from, with its own `--set` and `--dataset`."""
    if not state.started.written:
        raise ConfigError(
            f"{state.run} was not made from a project file. In Python, call "
            "`diagnose(run, system=..., evaluators=...)` with those that `evaluate` was given."
        )
    project = read_project(staleness.made_from(state, file))
    return RunRequest.of(project, Policy(), overrides=Overrides.of_run(state))


def diagnose(
    store: ProjectStore,
    state: RunState,
    request: RunRequest,
    control: Control,
    *,
    corpus: Corpus | None = None,
    criteria: Sequence[str] = (),
    tries: int = TRIES,
) -> Diagnosis:
    """`request` is what the run was made from. Each round of new answers is a run of its own, and
    only the answers that the log lacks are drawn."""
    _check_arguments(state, criteria, tries)
    _refuse_changes(store, state, request)
    cases = Cases(store, state)
    failures = failed_cases(cases, criteria)
    wrong = [case for case in failures if case.criteria and "raw_inputs" not in case.view.absent]
    if wrong and not any(case.labels for case in wrong):
        raise ConfigError(
            "No failed case says which passages are right. Give each row their ids, as in "
            '"expected": {"relevant": ["doc-7"]}, and run again.'
        )
    request = structs.replace(request, project=state.started.project)
    system, evaluators = _loaded(store, state, request, wrong, control) if wrong else (None, {})
    wanted = {label.doc_id for case in wrong for label in case.labels}
    look_up = look_up_in(system.corpus if system and corpus is None else corpus, wanted)
    earlier = (one for again in diagnosis_runs(store, state) for one in tries_in(store, again))
    inquiry = Inquiry(failures, GoldFinder(Retrieved(cases, wanted), look_up), earlier, tries)
    made: list[RunState] = []
    stopped = False
    while system and not stopped:
        gold, owed = inquiry.owed()
        if not owed:
            break
        given = {c.id: inquiry.gold[c.id].passages if gold else c.retrieval for c in owed}
        failed = {name for case in owed for name in case.criteria}
        judging = [evaluator for name, evaluator in evaluators.items() if name in failed]
        one_round = structs.replace(
            _on_cases(request, state, owed, judging),
            systems=[partial(system.answering_from, given)],
            reanswers=Reanswering(state, gold, {case.id: case.criteria for case in owed}),
        )
        made += run(one_round, store, control)
        control.reopen()
        stopped = made[-1].partial or control.cause is not None
        # What a stop cut short is still owed. Any other mishap uses up a try.
        inquiry.add(one for one in tries_in(store, made[-1]) if not stopped or inquiry.stands(one))
    return _summary(state, inquiry, made)


def _check_arguments(state: RunState, criteria: Sequence[str], tries: int) -> None:
    if type(tries) is not int or not 1 <= tries <= MAX_TRIES:
        raise ConfigError(f"`tries` is a whole number from 1 to {MAX_TRIES}, not {tries!r}.")
    known = [e.criterion for e in state.started.evaluators if e.kind is ValueKind.binary]
    for name in (name for name in criteria if name not in known):
        raise ConfigError(f"{state.run} has no pass/fail criterion '{name}'.{nearest(name, known)}")


def _refuse_changes(store: ProjectStore, state: RunState, request: RunRequest) -> None:
    file = request.written.path if request.written else request.root / "oloproof.yaml"
    if changes := staleness.changes(store, state, file, Overrides.of_run(state)):
        raise ConfigError(
            f"{numbers.some([change.what for change in changes], 5)} changed since {state.run}, "
            f"so new answers would not explain its failures. {_RUN_AGAIN}"
        )


def _on_cases(
    request: RunRequest, state: RunState, cases: Sequence[FailedCase], evaluators: Collection[Any]
) -> RunRequest:
    """The request, as a part of these cases. Only rows that name files are read afresh."""
    settings = structs.replace(
        request.settings,
        evaluators=tuple(evaluators),
        metrics=(),
        replicates=1,
        slices=(),
        validations=(),
    )
    rows = [to_builtins(case.view.scenario) for case in cases]
    return structs.replace(
        request,
        settings=settings,
        dataset=request.dataset if state.media_at and request.dataset else rows,
        part=Part(cases=[case.id for case in cases]),
    )


def _loaded(
    store: ProjectStore,
    state: RunState,
    request: RunRequest,
    cases: Sequence[FailedCase],
    control: Control,
) -> tuple[StagedSystem, dict[str, Evaluator]]:
    """The system, loaded once for all rounds, and the evaluators by criterion. Both must be those
    that the run had."""
    started = state.started
    register_dotenv_files(request.root)
    request = _on_cases(request, state, cases, request.settings.evaluators)
    with prepare(request, store.key, store.folder, control.warn, store.journal) as prepared:
        system, tracker = prepared.systems[0].system, prepared.systems[0].tracker
        paths = [tracker.name_of(path) for path in system.code_paths]
        identity = system_identity(started.project, system, paths, store.key)
        now = {info.criterion: info for info in prepared.definitions.evaluators}
    if not isinstance(system, StagedSystem) or identity != started.system.identity:
        raise ConfigError(
            f"The system's code, version or settings are not those of {state.run}. {_RUN_AGAIN}"
        )
    failed = {name for case in cases for name in case.criteria}
    for then in (info for info in started.evaluators if info.criterion in failed):
        if then.criterion not in now or not now[then.criterion].is_same_as(then):
            raise ConfigError(
                f"The evaluator '{then.criterion}' is not that of {state.run}. {_RUN_AGAIN}"
            )
    return system, dict(zip(now, request.settings.evaluators, strict=True))


def _summary(state: RunState, inquiry: Inquiry, made: Sequence[RunState]) -> Diagnosis:
    findings, cost = inquiry.findings(), total_costs(made)
    counts = Counter(finding.stage for finding in findings)
    lacking = (finding.case_id for finding in findings if finding.cause is Cause.no_text)
    return Diagnosis(
        run_id=state.run,
        cases=len(state.ids),
        finished=all(finding.cause is not Cause.unfinished for finding in findings),
        counts={stage: counts[stage] for stage in Fault},
        findings=findings,
        without_text=sorted({name for case in lacking for name in inquiry.gold[case].without_text}),
        runs=sorted(inquiry.runs),
        calls=Calls(
            control=sum(again.executed for again in made if not again.started.gold),
            gold=sum(again.executed for again in made if again.started.gold),
            judge=sum(line.calls for line in cost.lines if line.role == "judge"),
        ),
        cost=cost,
    )
