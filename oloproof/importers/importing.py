"""Another tool's results as ordinary sealed runs."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct, json, structs

from oloproof.calls import Failure
from oloproof.config.plan import keyed_version, own_metric
from oloproof.config.policy import Policy
from oloproof.engine.provenance import git_position
from oloproof.errors import ConfigError
from oloproof.importers.readers import Criterion, Replicate, Scores, align, attach_answers
from oloproof.store.project import ProjectStore
from oloproof.store.writer import Batch, RunWriter, new_run_id, now
from oloproof.version import VERSION
from oloproof_events.content import Piece, keep_value
from oloproof_events.keys import ProjectKey
from oloproof_events.run import (
    CHECKS,
    MAX_REPLICATES,
    CaseExecuted,
    CaseJudged,
    CaseListed,
    EvaluatorInfo,
    RunEvent,
    RunStarted,
    SystemInfo,
)
from oloproof_events.vocabulary import CallStatus, Category, Exclusion, RunStatus, ValueKind
from oloproof_projections.judges.trust import current_trust
from oloproof_projections.run.definitions import Definitions
from oloproof_projections.run.state import RunState

_MISSING = Failure("Missing", "the imported file has no result for it")


class ScoreFile(Struct, frozen=True):
    """One file's results, what made them, the system they are about, and a file of its answers."""

    scores: Scores
    tool: str
    name: str
    answers: Path | None = None


def import_scores(
    store: ProjectStore, sources: Sequence[ScoreFile], policy: Policy, *, project: str, root: Path
) -> list[RunState]:
    """A run for each source, in their order, all on one suite. All are stored, or none.

    The last, which is the candidate, is gated by the policy's run rules.
    """
    files = [source.scores for source in sources]
    align(files)
    fingerprints = [_fingerprints(scores, files, store.key) for scores in files]
    suite = store.key.digest(b"".join(sorted(set().union(*fingerprints))))
    commit, branch = git_position(root)
    states = []
    with store.transaction():
        for source, prints in zip(sources, fingerprints, strict=True):
            scores, pieces = source.scores, list[Piece]()
            if source.answers:
                attach_answers(scores, source.answers)
            definitions = _definitions(source, project, suite, store.key)
            rules = policy.value.run_rules if source is sources[-1] else ()
            if rules:
                policy.check_rules(definitions.check_rule, compares=False)
            if len(files) > 1:
                policy.check_rules(definitions.check_rule, compares=True)
            declaration = {
                "system": {"tool": scores.tool, "file": scores.file},
                "criteria": scores.criteria,
            }
            started = RunStarted(
                checks=CHECKS,
                run=new_run_id(),
                at=now(),
                project=project,
                engine=VERSION,
                key_id=store.key.id,
                system=SystemInfo(
                    name=source.name,
                    kind="imported",
                    identity=store.key.digest(json.encode([project, source.name, declaration])),
                ),
                evaluators=tuple(definitions.evaluators),
                metrics=tuple(definitions.metrics.values()),
                policy=structs.replace(policy.value, rules=rules, families=()),
                cases=len(scores.cases),
                declaration=keep_value(Category.system_config, declaration, pieces),
                replicates=scores.replicates,
                uses_cache=False,
                commit=commit,
                branch=branch,
            )
            states.append(_write(store, started, pieces, scores, prints))
    return states


def _definitions(source: ScoreFile, project: str, suite: bytes, key: ProjectKey) -> Definitions:
    """Nothing is known of how a score was made, so each must be validated like a judge.

    A name such as `correct` identifies no judge, so a validation reaches only as far as the
    project and the tool, and where no judge is named, the suite.
    """
    scores = source.scores

    def version(name: str, criterion: Criterion) -> str:
        reach = [project, scores.tool, source.tool, None if criterion.judge else suite]
        return keyed_version(json.encode([*reach, name, criterion]).decode(), key)

    if scores.replicates > MAX_REPLICATES:
        raise ConfigError(
            f"{scores.file}: a case is repeated more than {MAX_REPLICATES} times. Export fewer."
        )
    evaluators = [
        EvaluatorInfo(
            criterion=name,
            type="imported",
            version=version(name, criterion),
            kind=ValueKind(criterion.kind),
            range=criterion.range,
            judge=True,
        )
        for name, criterion in scores.criteria.items()
    ]
    definitions = Definitions(evaluators, [own_metric(evaluator) for evaluator in evaluators])
    if problem := definitions.problem(Policy().value):
        raise ConfigError(f"{scores.file}: {problem}, or too wide to measure. Correct it.")
    return definitions


def _fingerprints(scores: Scores, files: Sequence[Scores], key: ProjectKey) -> list[bytes]:
    """Tools number their cases, so an id alone may come to mean another question, or the
    same one graded more leniently.

    Where a file does not say what a case was, the others are believed.
    """
    found = []
    for name, case in scores.cases.items():
        known = (other for one in files if (other := one.cases[name]).input is not None)
        told = case if case.input is not None else next(known, case)
        grading = next(filter(None, (one.cases[name].grading for one in (scores, *files))), None)
        facts = [name, told.input, told.expected, grading]
        found.append(key.digest(json.encode(facts, order="sorted")))
    return found


def _write(
    store: ProjectStore,
    started: RunStarted,
    pieces: list[Piece],
    scores: Scores,
    prints: list[bytes],
) -> RunState:
    writer = RunWriter.new(store, started.run)
    writer.start(_listing(started, pieces, scores, prints))
    writer.append(
        _results(scores, case, replicate, tried)
        for case, one in enumerate(scores.cases.values())
        for replicate, tried in enumerate(one.replicates)
    )
    state = writer.state
    if not (scores.complete or state.partial):
        raise ConfigError(
            f"{scores.file}: it says that its run stopped early, but not which cases are missing. "
            "Finish that run, and export it again."
        )
    conclusions = writer.decide(store.journal.head, current_trust(store.journal, state))
    writer.seal(RunStatus.CANCELLED if state.partial else RunStatus.DECIDED, last=[conclusions])
    return state


def _listing(
    started: RunStarted, pieces: list[Piece], scores: Scores, prints: list[bytes]
) -> Iterator[Batch]:
    yield [started], pieces
    for (name, case), fingerprint in zip(scores.cases.items(), prints, strict=True):
        pieces, applicable = [], case.replicates[0].values
        row = {"id": name, "input": case.input, "expected": case.expected}
        excluded = tuple(
            (at, Exclusion.no_expected)
            for at, criterion in enumerate(scores.criteria)
            if criterion not in applicable
        )
        kept = keep_value(Category.raw_inputs, row, pieces)
        yield [CaseListed(name, fingerprint, kept, excluded=excluded)], pieces


def _results(scores: Scores, case: int, replicate: int, tried: Replicate) -> Batch:
    """With no result at all, a try failed; or, in a file that stopped early, it never ran."""
    pieces: list[Piece] = []
    values = tried.values
    if values and tried.output is None and all(value is None for value in values.values()):
        if not scores.complete:
            return [], []
        error = keep_value(Category.error_detail, _MISSING, pieces)
        return [CaseExecuted(case, replicate, status=CallStatus.ERROR, error=error)], pieces
    output = keep_value(Category.raw_outputs, tried.output, pieces)
    events: list[RunEvent] = [CaseExecuted(case, replicate, output=output)]
    for at, (name, criterion) in enumerate(scores.criteria.items()):
        if name not in values:
            continue
        if (value := values[name]) is None:
            error = keep_value(Category.error_detail, _MISSING, pieces)
            events.append(CaseJudged(case, at, replicate, error=error))
        elif criterion.kind == "binary":
            events.append(CaseJudged(case, at, replicate, passed=bool(value)))
        else:
            events.append(CaseJudged(case, at, replicate, score=float(value)))
    return events, pieces
