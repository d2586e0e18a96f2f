"""Erasing content in a workspace: one run's, or a case's or a category's across a project."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from oloproof.errors import ConfigError, nearest
from oloproof.store.erasing import Eraser
from oloproof.store.writer import now
from oloproof.workspace.errors import NotFound
from oloproof.workspace.gate.rankings import keep_project_differences
from oloproof.workspace.protocol.runs import ErasureReport
from oloproof.workspace.runs.erased_content import by_case, id_mark
from oloproof.workspace.storage import erased_table, jobs_table, uploads
from oloproof.workspace.storage.ledger import Project
from oloproof.workspace.storage.workspace import Workspace
from oloproof_events.event import refs
from oloproof_events.run import CaseExecuted, CaseListed, RunEvent
from oloproof_events.vocabulary import Category
from oloproof_events.workspace import ErasureOrdered, ProjectErasureOrdered
from oloproof_projections.run.reader import Evidence, Page


def erase_run(space: Workspace, by: str, run: str, wanted: Collection[Category]) -> ErasureReport:
    """Its content, and the same categories of each case in which another run reused its answer."""
    project, categories = space.summary(run).project, tuple(sorted(set(wanted)))
    with space.alone():
        keep_project_differences(space, by, project)
        others = [summary.id for summary in project.runs if summary.id != run]
        with space.writing() as store:
            outputs = _bar_content(space, project, [run], categories)
            store.record(ErasureOrdered(at=now(), by=by, run=run, categories=categories))
        reached = _carry_out(space, [run], (), categories)
        # The eraser sees to a preference run, whose cases also hold another run's answers.
        plain = [other for other in others if not space.summary(other).entry.opened.against]
        reused = {other: _cases_reusing(space.evidence(other), outputs) for other in plain}
        if reusers := [other for other in plain if reused[other]]:
            reached |= _carry_out(space, reusers, set[str]().union(*reused.values()), categories)
    rows = {listed.fingerprint for listed in _listed(space, [run])}
    holders = [other for other in others if _holds(space.evidence(other), rows, categories)]
    return _report(space, project, reached, holders)


def erase_in_project(
    space: Workspace, by: str, name: str, cases: Collection[str], wanted: Collection[Category]
) -> ErasureReport:
    """These cases, or with none named all of them, in every run of the project."""
    if not (cases or wanted):
        raise ConfigError("Nothing was erased. Say what to erase: a case, a category or both.")
    project, categories = space.project(name), tuple(sorted(set(wanted or Category)))
    with space.alone():
        runs, named = [summary.id for summary in project.runs], set(cases)
        rows = {(listed.id, listed.fingerprint) for listed in _listed(space, runs)}
        known = {case_id for case_id, _ in rows}
        for unknown in sorted(named - known):
            raise NotFound(
                f"No run of '{name}' has a case '{unknown}'.{nearest(unknown, known)} Nothing was "
                "erased."
            )
        prints = {fingerprint for case_id, fingerprint in rows if case_id in named or not named}
        # An earlier release may have generated another id for the same row.
        ids = (
            {case_id for case_id, fingerprint in rows if fingerprint in prints} if named else set()
        )
        keep_project_differences(space, by, project)
        with space.writing() as store:
            if named:
                erased_table.add_cases(store, name, [*prints, *map(id_mark, ids)], categories)
            else:
                _bar_content(space, project, runs, categories)
                # The same row is the same content in any run, which is not so of a new output.
                erased_table.add_cases(store, name, prints, {Category.raw_inputs} & {*categories})
            store.record(
                ProjectErasureOrdered(
                    at=now(), by=by, project=name, cases=tuple(sorted(named)), categories=categories
                )
            )
        reached = _carry_out(space, runs, ids, categories)
    return _report(space, project, reached, [])


def _pages(evidence: Evidence) -> Iterator[Page]:
    """Unchecked, since a run that fails verification still holds content that must go."""
    return (Page.of(evidence.run, block) for block in evidence.blocks())


def _events(space: Workspace, runs: Iterable[str]) -> Iterator[RunEvent]:
    return (event for run in runs for page in _pages(space.evidence(run)) for event in page.events)


def _listed(space: Workspace, runs: Iterable[str]) -> Iterator[CaseListed]:
    return (event for event in _events(space, runs) if isinstance(event, CaseListed))


def _bar_content(
    space: Workspace, project: Project, runs: Sequence[str], categories: Collection[Category]
) -> set[bytes]:
    """Keep these runs' content out of later pushes. Returns the digests of their outputs."""
    pieces, outputs = set[bytes](), set[bytes]()
    for event in _events(space, runs):
        pieces.update(ref.digest for ref in refs(event) if ref.among(categories))
        if isinstance(event, CaseExecuted) and event.output:
            outputs.add(event.output.digest)
    erased_table.add_pieces(space.writer, pieces)
    erased_table.add_cases(space.writer, project.name, outputs, categories)
    return outputs


def _cases_reusing(evidence: Evidence, outputs: Collection[bytes]) -> set[str]:
    ids, reusing = [], set()
    for page in _pages(evidence):
        for event in page.events:
            if isinstance(event, CaseListed):
                ids.append(event.id)
            elif (
                isinstance(event, CaseExecuted) and event.output and event.output.digest in outputs
            ):
                reusing.add(ids[event.case])
    return reusing


def _holds(evidence: Evidence, rows: Collection[bytes], categories: Collection[Category]) -> bool:
    """Whether the run has content of these categories for a case with one of these fingerprints."""
    shared = set()
    for page, cases in by_case(_pages(evidence)):
        for event, case in zip(page.events, cases, strict=True):
            if isinstance(event, CaseListed) and event.fingerprint in rows:
                shared.add(case)
            if case in shared and any(
                ref.among(categories) and ref.digest in page.content for ref in refs(event)
            ):
                return True
    return False


def _carry_out(
    space: Workspace, runs: Sequence[str], cases: Collection[str], categories: Collection[Category]
) -> set[str]:
    """Returns the runs that lost something."""
    eraser = Eraser(space.writer, runs, cases, categories)
    reached = eraser.counts.keys() - {space.writer.journal_name}
    eraser.carry_out()
    return reached


def _report(
    space: Workspace, project: Project, reached: set[str], holders: list[str]
) -> ErasureReport:
    uploads.discard_all(space.folder)
    jobs = [job.job_id for job in jobs_table.unended(space.store) if job.project == project.name]
    return ErasureReport(erased_from=sorted(reached), still_held_by=holders, unended_jobs=jobs)
