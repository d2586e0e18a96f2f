"""What each stored run was and scored, from the journal, without reading the runs."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

from msgspec import Struct

from oloproof.errors import VerificationError
from oloproof.store.project import ProjectStore
from oloproof.store.writer import closed
from oloproof_events.content import Content
from oloproof_events.results import Metric
from oloproof_events.run import RunSealed
from oloproof_events.vocabulary import Action, RunStatus, StopCause
from oloproof_projections.journal.fold import RunEntry
from oloproof_projections.journal.starts import run_start
from oloproof_projections.run.reader import READER
from oloproof_projections.run.state import declared_params


class ListedRun(Struct, frozen=True, kw_only=True):
    """A row of `oloproof runs`."""

    run_id: str
    started: datetime
    project: str
    name: str | None
    system: str
    system_version: str | None
    params: dict[str, Any]
    """Empty if they are withheld or erased."""
    cases: int
    part: bool
    sweep: str | None
    is_baseline: bool
    imported: bool
    rejudges: str | None
    against: str | None
    diagnoses: str | None
    status: RunStatus
    dropped: bool
    """A race dropped it before it had run all of its `cases`, so it has no gate."""
    headline: Metric | None
    """The metric of its first rule, or the one that its sweep ranks by."""
    release_action: Action | None
    """As it was decided then: against the project's baseline, if it was compared with that."""
    exit_code: int | None
    cost_usd: float | None
    cost_is_floor: bool
    head: str | None


class RunFilter(Struct, frozen=True, kw_only=True):
    """A run is listed if it meets every condition that is given."""

    name: str | None = None
    """Part of its name, or of its system's name or version."""
    params: Mapping[str, Any] = {}
    gate: Action | None = None
    sweep: str | None = None
    since: datetime | None = None

    def admits(self, store: ProjectStore, entry: RunEntry) -> bool:
        """By all but the parameters, which have to be read from the run."""
        opened = entry.opened
        names = " ".join(filter(None, [opened.name, opened.system, opened.version]))
        return (
            (not self.name or self.name.casefold() in names.casefold())
            and (not self.gate or _gate(store, entry)[0] is self.gate)
            and (not self.sweep or bool(opened.variant and opened.variant.sweep == self.sweep))
            and (not self.since or opened.at >= self.since.astimezone())
        )


def listed_runs(store: ProjectStore, wanted: RunFilter | None = None) -> Iterator[ListedRun]:
    """Newest first. Each row is made when it is asked for."""
    wanted = wanted or RunFilter()
    for entry in reversed(list(store.journal.runs.values())):
        if wanted.admits(store, entry):
            params = _params(store, entry)
            if all(
                name in params and params[name] == value for name, value in wanted.params.items()
            ):
                yield listed_run(store, entry, params)


def listed_run(
    store: ProjectStore, entry: RunEntry, params: dict[str, Any] | None = None
) -> ListedRun:
    opened, end = entry.opened, entry.closed
    if end and not end.headline and end.status is not RunStatus.RUN_ERROR:
        with suppress(VerificationError):  # the journal of format 1 has no scores
            end = closed(store.fold(opened.run))
    action, exit_code = _gate(store, entry)
    return ListedRun(
        run_id=opened.run,
        started=opened.at,
        project=opened.project,
        name=opened.name,
        system=opened.system,
        system_version=opened.version,
        params=_params(store, entry) if params is None else params,
        cases=opened.cases,
        part=opened.part,
        sweep=opened.variant.sweep if opened.variant else None,
        is_baseline=store.journal.baseline_run(opened.project) == opened.run,
        imported=opened.imported,
        rejudges=opened.rejudges,
        against=opened.against,
        diagnoses=opened.diagnoses,
        status=end.status if end else RunStatus.RUNNING,
        dropped=_was_dropped(store, entry),
        headline=end.headline if end and not opened.diagnoses else None,
        release_action=action,
        exit_code=exit_code,
        cost_usd=end.cost_usd if end else None,
        cost_is_floor=bool(end and end.cost_is_floor),
        head=end.head.hex() if end else None,
    )


def _was_dropped(store: ProjectStore, entry: RunEntry) -> bool:
    """By its last event, unchecked."""
    run, end = entry.opened.run, entry.closed
    if entry.opened.variant and end and end.status is RunStatus.CANCELLED:
        with suppress(VerificationError):
            sealed = READER.event(run, end.length, store.block_at(run, end.length).lines[-1])
            return isinstance(sealed, RunSealed) and sealed.cause is StopCause.beaten
    return False


def _gate(store: ProjectStore, entry: RunEntry) -> tuple[Action | None, int | None]:
    if _was_dropped(store, entry):
        return None, None
    decided = (entry.against_baseline and entry.against_baseline.gate) or entry.closed
    return (decided.release_action, decided.exit_code) if decided else (None, None)


def _params(store: ProjectStore, entry: RunEntry) -> dict[str, Any]:
    """They are content, so the journal has only their digest. The declaration is a run's first
    piece of content, which spares hashing the rows that follow it."""
    if entry.opened.params and (started := run_start(store, entry.opened.run)):
        block = store.block_at(entry.opened.run, 1)
        for pieces in block.pieces[:1], block.pieces:
            if declaration := Content.of(pieces).value(started.declaration):
                return declared_params(declaration)
    return {}
