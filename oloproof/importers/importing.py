"""Another tool's results as ordinary sealed runs."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct, json, structs

from oloproof.calls.steps import Failure
from oloproof.config.plan import keyed_version, own_metric
from oloproof.config.policy import Policy
from oloproof.engine.setup.provenance import git_position
from oloproof.errors import ConfigError
from oloproof.importers.alignment import align
from oloproof.importers.native import attach_answers
from oloproof.importers.scores import Criterion, Replicate, Scores
from oloproof.importers.suite import (
    StatedSuite,
    add_absent,
    count_copies,
    fingerprints,
    private_ids,
    results_digest,
)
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
from oloproof_projections.gate.history import current_history
from oloproof_projections.judges.trust import current_trust
from oloproof_projections.run.definitions import Definitions
from oloproof_projections.run.state import RunState

_MISSING = Failure("Missing", "the imported file has no result for it")


class ScoreFile(Struct, frozen=True):
    """One file's results, what made them, the system they are about, and a file of its answers."""

    path: Path
    scores: Scores
    tool: str
    name: str
    answers: Path | None = None


def import_scores(
    store: ProjectStore,
    sources: Sequence[ScoreFile],
    policy: Policy,
    *,
    project: str,
    root: Path,
    stated: StatedSuite | None = None,
    repeats_sampled: bool = False,
) -> list[RunState]:
    """A run for each source, in their order, all on one suite. All are stored, or none.

    The last, which is the candidate, is gated by the policy's run rules. `repeats_sampled` says
    that equal inputs are separate draws from real traffic, and not copies.
    """
    files = [source.scores for source in sources]
    identities = [results_digest(scores, store.key) for scores in files]
    align(files)
    if stated:
        for scores in files:
            add_absent(scores, stated)
    listings = [fingerprints(scores, files, store.key) for scores in files]
    suite = store.key.digest(b"".join(sorted(set().union(*listings))))
    aliases = {keyed: name for name, keyed in private_ids(files, store.key).items()}
    for source in sources:
        if source.answers:
            attach_answers(source.scores, source.answers, aliases)
    # An attached input may show that one more id quotes it.
    keyed_ids = private_ids(files, store.key)
    _check_baseline(sources)
    commit, branch = git_position(root)
    states = []
    with store.transaction():
        for source, prints, identity in zip(sources, listings, identities, strict=True):
            scores, pieces = source.scores, list[Piece]()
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
                system=SystemInfo(name=source.name, kind="imported", identity=identity),
                evaluators=tuple(definitions.evaluators),
                metrics=tuple(definitions.metrics.values()),
                policy=structs.replace(policy.value, rules=rules, families=()),
                cases=len(scores.cases),
                declaration=keep_value(Category.system_config, declaration, pieces),
                replicates=scores.replicates,
                uses_cache=False,
                commit=commit,
                branch=branch,
                copies=0 if repeats_sampled else count_copies(scores),
                uncounted=not (scores.counted or len(files) > 1),
            )
            listing = _listing(started, pieces, scores, prints, keyed_ids)
            states.append(_write(store, started.run, listing, scores))
    return states


def _check_baseline(sources: Sequence[ScoreFile]) -> None:
    """A baseline gives the suite's size, unless it comes from the candidate's own file."""
    paths = {source.path.resolve() for source in sources}
    if len(sources) > len(paths) == 1 and not all(source.scores.counted for source in sources):
        raise ConfigError(
            f"{sources[0].scores.file}: it cannot show that it holds every case, and it is its own "
            "baseline. Add --cases N, where N is the number of cases in the suite."
        )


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


def _write(store: ProjectStore, run: str, listing: Iterator[Batch], scores: Scores) -> RunState:
    writer = RunWriter.new(store, run)
    writer.start(listing)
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
    trust, history = current_trust(store.journal, state), current_history(store.journal, state)
    conclusions = writer.decide(store.journal.head, trust, history)
    writer.seal(RunStatus.CANCELLED if state.partial else RunStatus.DECIDED, last=[conclusions])
    return state


def _listing(
    started: RunStarted,
    pieces: list[Piece],
    scores: Scores,
    prints: list[bytes],
    keyed_ids: dict[str, str],
) -> Iterator[Batch]:
    yield [started], pieces
    for (name, case), fingerprint in zip(scores.cases.items(), prints, strict=True):
        pieces, applicable = [], case.replicates[0].values
        name = keyed_ids.get(name, name)
        row = {"id": name, "input": case.input, "expected": case.expected}
        excluded = tuple(
            (index, Exclusion.no_expected)
            for index, criterion in enumerate(scores.criteria)
            if criterion not in applicable and criterion not in scores.optional
        )
        kept = keep_value(Category.raw_inputs, row, pieces)
        yield [CaseListed(name, fingerprint, kept, excluded=excluded)], pieces


def _results(scores: Scores, case: int, replicate: int, tried: Replicate) -> Batch:
    """A try with no output and no score is a failed call, or unrun if the file stopped early."""
    pieces: list[Piece] = []
    values = tried.values
    unscored = all(value is None for value in values.values())
    if values and unscored and tried.output is None:
        if not scores.complete:
            return [], []
        error = keep_value(Category.error_detail, _MISSING, pieces)
        return [CaseExecuted(case, replicate, status=CallStatus.ERROR, error=error)], pieces
    output = keep_value(Category.raw_outputs, tried.output, pieces)
    events: list[RunEvent] = [CaseExecuted(case, replicate, output=output)]
    for index, (name, criterion) in enumerate(scores.criteria.items()):
        if name not in values and name not in scores.optional:
            continue
        if name not in values and not unscored:
            events.append(CaseJudged(case, index, replicate, excluded=Exclusion.abstained))
        elif (value := values.get(name)) is None:
            error = keep_value(Category.error_detail, _MISSING, pieces)
            events.append(CaseJudged(case, index, replicate, error=error))
        elif criterion.kind == "binary":
            events.append(CaseJudged(case, index, replicate, passed=bool(value)))
        else:
            events.append(CaseJudged(case, index, replicate, score=float(value)))
    return events, pieces
