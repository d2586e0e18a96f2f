"""Messages about pushing a run and erasing its content."""

from collections.abc import Collection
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


class ProjectErase(Record, frozen=True):
    """Name cases, categories or both. Whichever is left out means all."""

    cases: Annotated[tuple[str, ...], Meta(max_length=10_000)] = ()
    categories: tuple[Category, ...] = ()


class ErasureReport(Struct, kw_only=True):
    ok: bool = True
    erased_from: list[RunId]
    still_held_by: list[RunId]
    """The project's runs that have their own content of those categories for the same cases."""
    unended_jobs: list[str]
    """Each holds a copy of its suite and its results until it ends or is cancelled."""


def content_words(sent: Collection[Category], dropped: Collection[Category]) -> str:
    """What a push left in the workspace, to follow "Pushed a run with"."""
    whole = ", ".join(category for category in sent if category not in dropped)
    if not dropped:
        return whole or "no content"
    erased = f"{', '.join(dropped)} only where not erased: the workspace dropped the rest"
    return f"{whole}, and with {erased}" if whole else erased
