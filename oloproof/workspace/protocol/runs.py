"""Messages about pushing a run and erasing its content."""

from typing import Annotated

from msgspec import Meta, Struct

from oloproof.workspace.protocol.api import ProjectName
from oloproof_events.bundle import Header
from oloproof_events.run import Count, RunId
from oloproof_events.vocabulary import Category, Record

UploadId = Annotated[str, Meta(pattern=r"^[0-9a-f]{32}\Z")]


class Offer(Record, frozen=True):
    """The header of the bundle that a client means to send."""

    project: ProjectName
    header: Header


class Upload(Struct):
    upload: UploadId | None
    """None when the workspace has all of it already."""
    received: Count = 0


class Push(Record, frozen=True):
    upload: UploadId | None = None
    corrected: Annotated[tuple[ProjectName, ...], Meta(max_length=1000)] = ()
    """The criteria that the client decides on a sample of labels that it drew itself."""


class Pair(Record, frozen=True):
    baseline: RunId


class Erase(Record, frozen=True):
    categories: Annotated[tuple[Category, ...], Meta(min_length=1, max_length=len(Category))]
