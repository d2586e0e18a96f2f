"""Which runs `prune` keeps whole, and why."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from datetime import datetime
from enum import StrEnum, auto

from oloproof.store.survey import Survey
from oloproof_events.journal import (
    BaselineNamed,
    EvaluatorRetired,
    EvaluatorValidated,
    LabelRecorded,
    RunOpened,
    SampleDrawn,
)
from oloproof_events.vocabulary import RunStatus
from oloproof_projections.journal.evaluator_versions import stored_versions
from oloproof_projections.journal.executions import Executions
from oloproof_projections.journal.fold import Journal
from oloproof_projections.judges.agreement import JudgeAgreement

_FINISHED = (RunStatus.DECIDED, RunStatus.DECIDED_EARLY)


class Kept(StrEnum):
    live = auto()
    newest = auto()
    recent = auto()
    baseline = auto()
    labelled = auto()
    """It was sampled or labelled, or has a judge's verdicts on labelled answers."""
    validated = auto()
    """The last run of a judge that was validated here."""
    needed = auto()
    """A kept run resumes it, judged it again or was compared with it; or the other way round."""
    reusable = auto()
    """A live run may be taking results from it."""


def kept_runs(
    journal: Journal, survey: Callable[[str], Survey], keep: int, since: datetime | None
) -> dict[str, Kept]:
    runs, kept = journal.runs, dict[str, Kept]()
    live = [run for run, entry in runs.items() if not entry.closed]
    baselines = map(journal.baseline_run, {e.project for e in journal.of_type(BaselineNamed)})
    labelling = (e for e in journal.events if isinstance(e, SampleDrawn | LabelRecorded))
    for why, named in (
        (Kept.live, live),
        (Kept.newest, _newest(journal, keep)),
        (Kept.recent, (run for run, entry in runs.items() if since and entry.opened.at >= since)),
        (Kept.baseline, baselines),
        (Kept.labelled, (event.run for event in labelling)),
        (Kept.validated, _validated(journal, survey)),
    ):
        for run in named:
            if run and run in runs:
                kept.setdefault(run, why)
    for run in _measuring_judges(journal, set(kept)):
        kept.setdefault(run, Kept.labelled)

    # Only one step back: each baseline was held to the one before it, so all would stay for ever.
    waiting = [*kept, *(other for run in kept for other in _decided_by(journal, run, survey))]
    companions = _companions(journal)
    while waiting:
        if (run := waiting.pop()) in runs:
            kept.setdefault(run, Kept.needed)
            entry = runs[run]
            others = companions.pop(run, [])
            if not (entry.closed and entry.closed.status in _FINISHED):
                others += [origin.run for origin in [survey(run).started.resumes] if origin]
            waiting += others

    for run, entry in runs.items() if live else ():
        if not entry.opened.imported and (survey(run).has_entries or survey(run).has_media):
            kept.setdefault(run, Kept.reusable)
    return {run: kept[run] for run in runs if run in kept}


def _newest(journal: Journal, keep: int) -> Iterator[str]:
    """Of each project, by each way in which a command counts `latest~N`. A sweep counts once."""
    ways: list[Callable[[RunOpened], bool]] = [
        lambda run: run.is_ordinary,
        lambda run: not run.part,
        lambda run: True,
    ]
    opened = [entry.opened for entry in journal.runs.values()]
    for counts in ways:
        seen: defaultdict[str, set[str]] = defaultdict(set)
        for run in reversed(opened):
            if counts(run) and not (run.rejudges or run.diagnoses):
                unit, units = run.variant.sweep if run.variant else run.run, seen[run.project]
                if unit in units or len(units) < keep:
                    units.add(unit)
                    yield run.run


def _validated(journal: Journal, survey: Callable[[str], Survey]) -> Iterator[str]:
    """A judge is found by a run that used it, to be listed, measured again or retired."""
    versions = {e.version for e in journal.of_type(EvaluatorValidated) if not e.adopted}
    versions -= {event.version for event in journal.of_type(EvaluatorRetired)}
    for run, entry in reversed(journal.runs.items()):
        if versions and entry.closed:
            judges = (
                e
                for e in survey(run).started.evaluators
                if entry.opened.against or not e.is_pairwise
            )
            if used := versions.intersection(v for judge in judges for v in judge.versions):
                versions -= used
                yield run


def _measuring_judges(journal: Journal, kept: Collection[str]) -> Iterator[str]:
    """The runs in which a kept run's judge met labelled answers. Without those on which it was
    wrong, a judge that was refused could be validated."""
    criteria = {event.criterion for event in journal.of_type(SampleDrawn)}
    for version in stored_versions(journal) if criteria else ():
        info = version.info
        if info.judge and info.criterion in criteria and any(r in kept for r in version.runs):
            yield from JudgeAgreement(Executions(journal), version).runs_read


def _decided_by(journal: Journal, run: str, survey: Callable[[str], Survey]) -> Iterator[str]:
    """The other runs that this one's gate reads."""
    entry = journal.runs[run]
    if entry.against_baseline:
        yield entry.against_baseline.baseline.run
    if survey(run).rewrote_data:  # the run before it tells whether the system did that itself
        before = ""
        for other, opened in ((name, e.opened) for name, e in journal.runs.items()):
            if other == run:
                yield before
            if opened.project == entry.opened.project and opened.is_ordinary:
                before = other


def _companions(journal: Journal) -> dict[str, list[str]]:
    """By run, those that stay with it. The first preference between two runs stands, and a
    baseline is judged again only once, so neither may be pruned and then drawn afresh."""
    companions: defaultdict[str, list[str]] = defaultdict(list)
    for run, entry in journal.runs.items():
        opened = entry.opened
        if origin := opened.rejudges or opened.diagnoses:
            companions[origin].append(run)
            companions[run] += filter(None, [origin, opened.against])
    return companions
