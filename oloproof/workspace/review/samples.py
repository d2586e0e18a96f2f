"""A workspace's reviews: the samples that it has drawn, and where their content comes from.

The journal holds each draw and label. The table holds only who has which case, and their turns.
"""

import re
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from urllib.parse import urlsplit

from oloproof.errors import ConfigError
from oloproof.store.writer import now
from oloproof.workspace.errors import (
    NotFound,
)
from oloproof.workspace.protocol.addresses import is_loopback, origin_of
from oloproof.workspace.protocol.review import Reviewed, ReviewProgress
from oloproof.workspace.storage import jobs_table
from oloproof.workspace.storage.ledger import RunSummary
from oloproof.workspace.storage.review_table import SampleCases
from oloproof.workspace.storage.site_keys import site_secret
from oloproof.workspace.storage.workspace import Workspace
from oloproof_events.journal import CollectorSet, ReviewClosed, ReviewOpened, SampleDrawn
from oloproof_events.vocabulary import Category
from oloproof_events.workspace import ErasureOrdered
from oloproof_projections.journal.labels import CaseNote, Labels, case_answers, case_notes
from oloproof_projections.run.state import RunState

_ADDRESS = re.compile(r"https?://[a-z0-9.-]+(:\d+)?", re.ASCII)
"""What a Content-Security-Policy can name, and nothing that would mean more there."""


def sample_id(run: str, criterion: str) -> str:
    return sha256(f"{run}:{criterion}".encode()).hexdigest()[:20]


def ticket_secret(space: Workspace) -> bytes:
    return site_secret(space, "review tickets")


@dataclass
class Review:
    opened: ReviewOpened
    summary: RunSummary
    closed: ReviewClosed | None = None
    settled: int = 0
    """If it was enlarged, the size that it had closed at. The answers to those cases are final."""

    @property
    def sample(self) -> SampleDrawn:
        return self.opened.sample

    @property
    def id(self) -> str:
        return sample_id(self.sample.run, self.sample.criterion)

    @property
    def head(self) -> bytes:
        assert self.summary.entry.closed
        return self.summary.entry.closed.head


class Reviews:
    """As of the moment that it is made."""

    def __init__(self, space: Workspace) -> None:
        self._space = space
        self.by_id: dict[str, Review] = {}
        """Oldest first."""
        self.collectors: dict[str, str | None] = {}
        """By project."""
        self._notes_erased: set[str] = set()
        with space.reading() as ledger:
            for _, event in ledger.trail:
                match event:
                    case ReviewOpened():
                        review = Review(event, ledger.runs[event.sample.run])
                        if smaller := self.by_id.pop(review.id, None):
                            review.settled = len(smaller.sample.units)
                        self.by_id[review.id] = review
                    case ReviewClosed():
                        self.by_id[sample_id(event.run, event.criterion)].closed = event
                    case CollectorSet():
                        self.collectors[event.project] = event.address
                    case ErasureOrdered() if Category.label_notes in event.categories:
                        self._notes_erased.add(event.run)

    def get(self, sample: str) -> Review:
        if sample not in self.by_id:
            raise NotFound("There is no such sample.")
        return self.by_id[sample]

    def of_run(self, run: str, criterion: str) -> Review | None:
        return self.by_id.get(sample_id(run, criterion))

    def of_project(self, project: str) -> list[Review]:
        return [one for one in self.by_id.values() if one.summary.project.name == project]

    def has_content(self, run: RunSummary) -> bool:
        """Whether there is anywhere to read its cases from."""
        pushed = {Category.raw_inputs, Category.raw_outputs}.isdisjoint(run.entry.withheld)
        return pushed or bool(self.collectors.get(run.project.name))

    def takes_notes(self, run: RunSummary) -> bool:
        """Only if the run's `egress` and the owner's cap both list them."""
        cap = run.project.in_force.max_egress if run.project.in_force else None
        listed = Category.label_notes not in run.entry.withheld
        capped = cap is not None and Category.label_notes not in cap
        return listed and not capped and run.id not in self._notes_erased

    def progress(self, review: Review) -> ReviewProgress:
        labelled, skipped = SampleCases(self._space.store, review.id).counts()
        return ReviewProgress(
            sample=review.id,
            project=review.summary.project.name,
            run=review.sample.run,
            criterion=review.sample.criterion,
            corrects=review.sample.corrects,
            closed=bool(review.closed),
            size=len(review.sample.units),
            labelled=labelled,
            skipped=skipped,
        )

    def labellers(self, review: Review) -> list[tuple[str, int]]:
        return SampleCases(self._space.store, review.id).labellers()

    def reviewed(self, review: Review) -> Reviewed:
        """Nobody reads a label before its sample closes, or they could close it at a good time."""
        sample, progress = review.sample, self.progress(review)
        if not review.closed:
            return Reviewed(progress, review.head)
        with self._space.reading() as ledger:
            known, text = Labels(ledger.journal, sample.criterion), ledger.journal.content.value
            labels = [x for at, given in known.given.items() if at[0] == sample.run for x in given]
            skips = [x for at, given in known.skips.items() if at[0] == sample.run for x in given]
            return Reviewed(
                progress,
                review.head,
                sample,
                [(label, text(label.note, "")) for label in labels],
                [(skip, note) for skip in skips if (note := text(skip.note, ""))],
                of_job=jobs_table.made(self._space.store, sample.run),
            )

    def answers(self, state: RunState) -> list[CaseNote]:
        """The labels and notes of the run's closed samples."""
        reviews = {name: self.of_run(state.run, name) for name in state.definitions.index}
        if not (closed := {name for name, review in reviews.items() if review and review.closed}):
            return []
        with self._space.reading() as ledger:
            return [one for one in case_answers(ledger.journal, state) if one.criterion in closed]

    def notes(self, run: str) -> list[CaseNote]:
        """Those of the run's closed samples, since a note would give away an open one's labels."""
        with self._space.reading() as ledger:
            written = case_notes(ledger.journal, run)
        reviews = {note.criterion: self.of_run(run, note.criterion) for note in written}
        return [note for note in written if (review := reviews[note.criterion]) and review.closed]


def _collector_address(typed: str, origin: str) -> str:
    with suppress(ConfigError):
        url = origin_of(typed)
        is_safe = url.startswith("https") or is_loopback(urlsplit(origin).hostname)
        if is_safe and _ADDRESS.fullmatch(url):
            return url
    raise ConfigError(
        "A collector's address is https:// and a host name or IPv4 address, with no path: "
        "https://cases.example:8701. Plain HTTP will do only if it and the workspace are both on "
        "loopback."
    )


def set_collector(space: Workspace, by: str, project: str, address: str, origin: str) -> None:
    """An empty address removes it. `origin` is the workspace's own."""
    space.project(project)
    url = _collector_address(address, origin) if address.strip() else None
    with space.writing() as store:
        if Reviews(space).collectors.get(project) != url:
            store.record(CollectorSet(at=now(), by=by, project=project, address=url))
