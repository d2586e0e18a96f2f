"""Traces from production. They are kept in streams of their own, one for each day."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta

from oloproof_events.content import Ref
from oloproof_events.event import Event
from oloproof_events.run import Count
from oloproof_events.vocabulary import Category

TRACE_ID_BYTES, SPAN_ID_BYTES = 16, 8
SPAN_CATEGORIES = (
    Category.raw_inputs,
    Category.raw_outputs,
    Category.artifacts,
    Category.error_detail,
    Category.system_config,
    Category.span_names,
)
"""A span may hold all of these, so erasing any of them erases it."""


class SpansReceived(Event, frozen=True, kw_only=True):
    """Spans of one trace that came together. An exporter that retries may send a span again."""

    at: datetime
    trace: Annotated[bytes, Meta(min_length=TRACE_ID_BYTES, max_length=TRACE_ID_BYTES)]
    span_ids: bytes
    """Eight bytes each."""
    started: datetime
    """When the first of them did."""
    spans: Ref
    live: bool = False
    """They came to a listener, so more may follow."""


class TraceHeadNoted(Event, frozen=True, kw_only=True):
    """In the journal, so that a deleted or shortened stream of traces shows. It may grow later."""

    at: datetime
    stream: Annotated[str, Meta(pattern=r"^traces_\d{8}_[0-9a-f]{8}$")]
    length: Count
    head: bytes
