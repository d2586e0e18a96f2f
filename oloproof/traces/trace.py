"""What a trace says of the request that it served: its input, its output, and any failure."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from msgspec import json

from oloproof.capture.span_messages import Message
from oloproof.capture.spans import Span, SpanKind, read_span
from oloproof.capture.trajectories import model_spans
from oloproof.masking import MASK
from oloproof.traces.received import ReceivedSpan, time_of

MAX_SPANS = 5000
_NO_ROOT = "its root span never arrived, so the request may not have ended"
_TOO_LARGE = f"it is larger than the limit of {MAX_SPANS:,} spans or 64 MB"
_MASKED = "its output held a credential, which is masked"
_MID_WAY = "its last reply asks for a tool, so the request may not have ended"


class Trace:
    """With `service`, the request is the call into that service, whoever made it.

    `spans` are not empty. `is_cut` says that there are more than were read.
    """

    def __init__(
        self,
        trace_id: bytes,
        spans: Sequence[ReceivedSpan],
        *,
        service: str | None = None,
        is_cut: bool = False,
    ) -> None:
        self.id, self._is_cut = trace_id.hex(), is_cut
        self.received = {span.id: span for span in sorted(spans, key=_by_start)}
        self._children: defaultdict[str | None, list[str]] = defaultdict(list)
        for span in self.received.values():
            self._children[span.parent].append(span.id)
        own = [span for span in self.received.values() if service in (None, span.service)]
        self._roots = [span for span in own if not span.parent or (service and self._enters(span))]
        self.root = self._roots[0] if self._roots else None
        self.first = self.root or (own[0] if own else next(iter(self.received.values())))
        """The root, or the span that stands in for it."""
        self.started = time_of(self.first.started_ns)
        reached = {span_id for span_id, _ in self._walk([root.id for root in self._roots])}
        reached |= (orphans := {span.id for span in own} - reached)
        self.spans = {
            span.id: self._read(span) for span in self.received.values() if span.id in reached
        }
        self.has_gaps = bool(orphans) or any(
            self.received[span.id].dropped for span in self.spans.values() if _is_of_ai(span)
        )
        """Whether steps may be missing."""

    def _enters(self, span: ReceivedSpan) -> bool:
        parent = self.received.get(span.parent or "")
        return parent.service != span.service if parent else span.remote_parent

    def _read(self, span: ReceivedSpan) -> Span:
        origin = self.first.started_ns
        return read_span(
            span.name,
            span.attributes,
            id=span.id,
            parent=span.parent,
            started_ms=(span.started_ns - origin) / 1e6,
            ended_ms=(span.ended_ns - origin) / 1e6,
            error=span.error,
        )

    def _walk(self, tops: list[str], *, into_tools: bool = True) -> Iterator[tuple[str, int]]:
        """Each span once, before its children, with its depth."""
        waiting, seen = [(top, 0) for top in reversed(tops)], set()
        while waiting:
            span_id, depth = waiting.pop()
            if span_id not in seen and (into_tools or not _is_a_step(self.spans[span_id])):
                seen.add(span_id)
                yield span_id, depth
                waiting += [(child, depth + 1) for child in reversed(self._children[span_id])]

    def tree(self) -> Iterator[tuple[Span, int]]:
        tops = [span.id for span in self.spans.values() if span.parent not in self.spans]
        return ((self.spans[span_id], depth) for span_id, depth in self._walk(tops))

    @property
    def request_spans(self) -> list[Span]:
        """A trace may hold later calls into the service, whose steps are not those of the first."""
        if len(self._roots) < 2:
            return [*self.spans.values()]
        first = {span_id for span_id, _ in self._walk([self.first.id])}
        later = {span_id for span_id, _ in self._walk([root.id for root in self._roots])} - first
        return [span for span in self.spans.values() if span.id not in later]

    @cached_property
    def _main_line(self) -> list[Span]:
        """The spans that may hold the request and its answer. A model that a tool calls has
        neither."""
        tops = [self.root.id] if self.root else []
        return [self.spans[span_id] for span_id, _ in self._walk(tops, into_tools=False)]

    @cached_property
    def input_span(self) -> Span | None:
        """The outermost and first that records an input."""
        return next((span for span in self._main_line if _input(span) is not None), None)

    @property
    def input(self) -> Any:
        return self.input_span and _input(self.input_span)

    @cached_property
    def _way_to_output(self) -> list[Span]:
        """From the root towards the span that spoke last, as far as the first with an output."""
        speakers = [
            span for span in self._main_line if _is_of_ai(span) or _output(span) is not None
        ]
        outer: set[str | None] = set()
        for span in reversed(self._main_line):
            if span.id in outer or _is_of_ai(span) or _output(span) is not None:
                outer.add(span.parent)
        inner = [span for span in speakers if span.id not in outer]
        if not inner:
            return self._main_line[:1]
        way = [max(inner, key=lambda span: span.ended_ms)]
        while way[-1] is not self._main_line[0]:
            way.append(self.spans[way[-1].parent or ""])
        way.reverse()
        end = next((at for at, span in enumerate(way) if _output(span) is not None), len(way))
        return way[: end + 1]

    @property
    def output(self) -> Any:
        return _output(self._way_to_output[-1]) if self._way_to_output else None

    @property
    def output_path(self) -> tuple[str, ...]:
        """The names of the spans from the root to the one that has the output, if any has."""
        way = () if self.output is None else self._way_to_output
        return tuple(self.received[span.id].name for span in way)

    @property
    def rests_on_inner_spans(self) -> bool:
        inner_input = self.input_span is not None and self.input_span.id != self.first.id
        return inner_input or (len(self._way_to_output) > 1 and self.output is not None)

    @cached_property
    def error(self) -> str | None:
        """A step that failed is no error of the request's, if the app went on to answer."""
        if self._is_cut or not self.root:
            return _TOO_LARGE if self._is_cut else _NO_ROOT
        errors = [span.error for span in self._roots] + [span.error for span in self._way_to_output]
        if error := next(filter(None, errors), None):
            return error
        if self.output is not None and any(map(_asks_for_a_tool, self._way_to_output[1:][-1:])):
            return _MID_WAY
        # The mask would hide a leak from the check that looks for one.
        is_masked = any(self.received[span.id].masked for span in self._way_to_output[-1:])
        return _MASKED if is_masked and MASK.encode() in json.encode(self.output) else None

    @property
    def conversation(self) -> str | None:
        named = (span.conversation for span in (*self._main_line, *self.spans.values()))
        return next((name for name in named if name and name.strip()), None)

    @property
    def uses_ai(self) -> bool:
        return any(map(_is_of_ai, self.spans.values()))

    @property
    def latency_ms(self) -> float | None:
        return max(self.root.ended_ns - self.root.started_ns, 0) / 1e6 if self.root else None

    @property
    def tokens(self) -> tuple[int, int] | None:
        """In and out, of the model calls that count them."""
        usages = [span.usage for span in model_spans([*self.spans.values()]) if span.usage]
        return (sum(u.input for u in usages), sum(u.output for u in usages)) if usages else None


def _by_start(span: ReceivedSpan) -> tuple[int, int, str]:
    return span.started_ns, span.ended_ns, span.id


def _is_of_ai(span: Span) -> bool:
    return span.kind is not SpanKind.other


def _is_a_step(span: Span) -> bool:
    return span.kind in (SpanKind.tool, SpanKind.retrieval) or span.is_helper


def _asks_for_a_tool(span: Span) -> bool:
    return span.kind is SpanKind.model and any(m.tool_calls for m in span.output_messages[:1])


def _input(span: Span) -> Any:
    """A model's `input.value` is a whole request to its provider, so its messages come first."""
    if span.input is not None and not (span.kind is SpanKind.model and span.input_messages):
        return span.input
    # The system prompt belongs to that version of the app, and tool calls to its answer.
    said = [m for m in span.input_messages if m.role in ("user", "assistant") and m.content]
    while said and said[-1].role != "user":
        said.pop()
    if len(said) == 1 and isinstance(said[0].content, str):
        return said[0].content
    return [{"role": message.role, "content": message.content} for message in said] or None


def _output(span: Span) -> Any:
    if span.output is not None and not (span.kind is SpanKind.model and span.output_messages):
        return span.output
    replies: Sequence[Message] = span.output_messages
    return replies[0 if span.kind is SpanKind.model else -1].content or None if replies else None
