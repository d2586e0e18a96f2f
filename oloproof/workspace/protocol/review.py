"""What the review queue says to browsers, to the client and to a collector.

`ReviewProgress` and `ReviewTurn` reach reviewers, so they hold nothing that the judge said.
"""

from typing import Annotated

from msgspec import Meta, Struct

from oloproof.report.cases.exhibits import Exhibit
from oloproof_events.journal import LabelRecorded, SampleDrawn
from oloproof_events.run import Count, RunId
from oloproof_events.vocabulary import Record
from oloproof_events.workspace import CaseSkipped

MAX_NOTE = 2000
AnswerWord = Annotated[str, Meta(pattern=r"^(pass|fail|skip|a|b|tie|10|[0-9])$", max_length=4)]
"""Besides `skip`, only those of the sample's criterion are taken."""
Position = Annotated[int, Meta(ge=0, le=10**9)]


class PinnedKey(Struct):
    """What a collector pins."""

    origin: str
    key: str


class CollectorAddress(Record, frozen=True):
    address: Annotated[str, Meta(max_length=300)] = ""
    """Empty for none."""


class SamplePlan(Struct, kw_only=True):
    """How many labels a decision needs, before any is drawn."""

    criterion: str
    cases: int
    """The most that a sample can hold."""
    can_correct: bool
    can_decide: bool
    """Whether a correcting sample of some size would decide every rule that reads it."""
    suggested: int
    needs: list[str]
    cautions: list[str]


class Draw(Record, frozen=True):
    criterion: str = ""
    """By default, the run's only judge."""
    size: Count = 0
    corrects: bool = True
    force: bool = False
    """Draw even too few to decide a rule."""


class ReviewProgress(Struct, kw_only=True):
    sample: str
    project: str
    run: RunId
    criterion: str
    corrects: bool
    closed: bool
    size: int
    labelled: int
    skipped: int

    @property
    def left(self) -> int:
        return self.size - self.labelled - self.skipped


class Assignment(Struct, kw_only=True):
    """The browser fetches `url` with `ticket`. If the project has no collector, there is neither,
    and `exhibit` is the content that was pushed, if any."""

    position: int
    note: str = ""
    """What this reviewer wrote with an answer to the case that they then took back."""
    url: str | None = None
    ticket: str | None = None
    exhibit: Exhibit | None = None


class Undo(Record, frozen=True):
    position: Position


class LabelAnswer(Record, frozen=True):
    position: Position
    choice: AnswerWord
    note: Annotated[str, Meta(max_length=MAX_NOTE)] = ""
    may_close: bool = True
    """If False, an answer that would close the sample is refused with `would_close`."""


class ReviewTurn(Struct, kw_only=True):
    progress: ReviewProgress
    case: Assignment | None
    """None if the sample is closed, or others hold all the cases that are left."""
    yours: int
    last: LabelAnswer | None
    """What undo would take back."""


class Reviewed(Struct):
    """An open sample gives only its progress."""

    progress: ReviewProgress
    head: bytes
    sample: SampleDrawn | None = None
    labels: list[tuple[LabelRecorded, str]] = []
    """Each with its note."""
    skips: list[tuple[CaseSkipped, str]] = []
    """Those that have a note, each with it."""
    of_job: bool = False
    """A worker made the run, so it lies only in the workspace."""
