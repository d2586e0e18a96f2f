"""Bringing a workspace's closed sample into a project's own journal."""

from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import structs

from oloproof.errors import ConfigError
from oloproof.store.project import ProjectStore
from oloproof.store.transfer import import_run
from oloproof.workspace.client.connection import Connection
from oloproof.workspace.protocol.review import Reviewed
from oloproof_events.content import Piece, keep_value
from oloproof_events.event import Event
from oloproof_events.vocabulary import Category
from oloproof_projections.journal.executions import Executions
from oloproof_projections.journal.fold import Journal
from oloproof_projections.journal.labels import Labels, place_of
from oloproof_projections.journal.samples import frame, labelled_evaluator, why_uncorrectable
from oloproof_projections.run.reader import Evidence


def fetch_run(connection: Connection, store: ProjectStore, run: str) -> None:
    """Check the workspace's copy of a run, and keep it here as `import` would."""
    with TemporaryDirectory(prefix="oloproof-pull-") as folder:
        connection.download(f"/runs/{run}/bundle", bundle := Path(folder, f"{run}.ndjson"))
        evidence = Evidence.bundled(bundle)
        if evidence.run != run:
            raise ConfigError(f"The workspace sent {evidence.run} in place of {run}.")
        import_run(store, evidence)


def store_labels(journal: Journal, reviewed: Reviewed) -> tuple[int, bool]:
    """All or none. Says how many were new, and whether the sample corrects the interval here,
    which it does only as the run's first."""
    assert reviewed.sample
    sample, answers = reviewed.sample, Executions(journal)
    state = answers.state(reviewed.progress.run)
    evaluator = labelled_evaluator(state, sample.criterion)
    framed = set(frame(answers, state, evaluator))
    drawn = {place_of(state, unit) for unit in sample.units if unit in framed}
    given = {(x.run, x.case_id, x.replicate): (x, note) for x, note in reviewed.labels}
    if (
        (state.run, state.head, len(drawn)) != (sample.run, reviewed.head, len(sample.units))
        or not given.keys() <= drawn
        or any(label.criterion != sample.criterion for label, _ in reviewed.labels)
        or any((x.run, x.criterion) != (sample.run, sample.criterion) for x, _ in reviewed.skips)
    ):
        raise ConfigError(f"The workspace's labels are of another record than {state.run} here.")
    with journal.store.transaction():
        known, pieces = Labels(journal, sample.criterion), list[Piece]()
        events: list[Event] = []
        ours = next((s for s in known.samples[state.run] if s.at == sample.at), None)
        if ours is None:
            corrects = sample.corrects and not why_uncorrectable(answers, state, evaluator)
            events.append(ours := structs.replace(sample, corrects=corrects))
        new = [
            structs.replace(
                x, note=keep_value(Category.label_notes, note, pieces) if note else None
            )
            for place, (x, note) in given.items()
            if not any((old.at, old.by) == (x.at, x.by) for old in known.blind(place))
        ]
        had = {(old.at, old.by) for skips in known.skips.values() for old in skips}
        events += [
            structs.replace(skip, note=keep_value(Category.label_notes, note, pieces))
            for skip, note in reviewed.skips
            if (skip.at, skip.by) not in had
        ]
        if events or new:
            journal.store.record(*events, *new, pieces=pieces)
    return len(new), ours.corrects
