"""A seeded random sample of the stored traces, as a dataset.

Which traces may be drawn must not depend on how they ended, or a gate on the sample would pass a
service that fails. So a request that failed is a case even where it left no input or no root.
"""

import secrets
from collections import Counter
from datetime import timedelta
from enum import StrEnum, auto
from hashlib import sha256
from heapq import nsmallest
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct, json

from oloproof.capture.trajectories import spans_show_tools
from oloproof.errors import ConfigError
from oloproof.files.replacing import replacing
from oloproof.store.project import ProjectStore
from oloproof.store.writer import now
from oloproof.traces.cases import case_row
from oloproof.traces.stored import NO_TRACES, StoredTraces, TraceFilter
from oloproof.traces.trace import Trace
from oloproof_events.case import is_unrecorded
from oloproof_projections.journal.traces import pruned_until

SETTLE_S = 15.0
"""The SDK sends a batch every 5 seconds, and tries for 10 more."""
_LONGEST_SETTLE_S = 10**6


class LeftOut(StrEnum):
    not_chosen = auto()
    failed_unmarked = auto()
    still_arriving = auto()
    erased = auto()
    partly_pruned = auto()
    not_ai = auto()
    no_input = auto()


LEFT_OUT_WORDS = {
    LeftOut.not_chosen: "do not fit the filters",
    LeftOut.failed_unmarked: "failed and lack an attribute of --where (set it as a request starts)",
    LeftOut.still_arriving: "may still be arriving (wait, or lower --settle)",
    LeftOut.erased: "were erased",
    LeftOut.partly_pruned: "began in a day that was pruned",
    LeftOut.not_ai: "have no input and no span of a model, agent or tool",
    LeftOut.no_input: "record no input (have the app capture content)",
}


class TraceSample(Struct, kw_only=True):
    path: str
    seed: int
    cases: int
    population: int
    """The traces that it was drawn from."""
    left_out: dict[LeftOut, int]
    errors: int = 0
    """Cases with no output. The next two are among them."""
    without_root: int = 0
    without_input: int = 0
    trajectories: int = 0
    from_inner_spans: int = 0
    """Their root lacks the input or the output, so it may not be what the app took or gave."""
    groups: int | None = None


_EntryPoint = tuple[str, str | None]
"""A service, and the name of a root span."""


class _Seen(NamedTuple):
    """What deciding on a trace needs of it."""

    entry_point: _EntryPoint
    has_input: bool
    failed: bool
    uses_ai: bool
    answered: bool


class _Population:
    def __init__(self, stored: StoredTraces, wanted: TraceFilter, settle_s: float) -> None:
        self.left_out: Counter[LeftOut] = Counter()
        self.show_tools: set[_EntryPoint] = set()
        """Entry points whose spans are known to tell of tool calls."""
        self.has_conversations = False
        self._output_paths: set[tuple[str, ...]] = set()
        settled = now() - timedelta(seconds=settle_s)
        pruned = pruned_until(stored.store.journal)
        seen: dict[bytes, _Seen] = {}
        unmarked: dict[bytes, _Seen] = {}
        for trace_id, entry in stored.entries.items():
            if not wanted.spans_time(entry):
                self.left_out[LeftOut.not_chosen] += 1
            elif entry.erased:
                self.left_out[LeftOut.erased] += 1
            elif entry.heard and entry.heard > settled:
                self.left_out[LeftOut.still_arriving] += 1
            elif entry.heard and pruned and entry.started < pruned:
                self.left_out[LeftOut.partly_pruned] += 1
            elif wanted.admits(trace := stored.read(trace_id, wanted.service)):
                seen[trace_id] = self._look_at(trace)
            elif wanted.admits(trace, unset_fits=True):
                unmarked[trace_id] = _seen(trace)
            else:
                self.left_out[LeftOut.not_chosen] += 1
        seen |= self._failed_before_marking(unmarked, {one.entry_point for one in seen.values()})
        self.takes_inputs = {one.entry_point for one in seen.values() if one.has_input}
        # Where even a success records no input, taking only the failures would be a bias too.
        never = {one.entry_point for one in seen.values() if not one.failed} - self.takes_inputs
        self.traces: list[bytes] = []
        for trace_id, one in seen.items():
            if one.entry_point in self.takes_inputs:  # a cancelled request may have no status
                is_a_case = one.has_input or one.uses_ai or one.failed
            else:
                is_a_case = one.uses_ai and one.entry_point not in never
            if is_a_case:
                self.traces.append(trace_id)
            else:
                self.left_out[LeftOut.no_input if one.uses_ai else LeftOut.not_ai] += 1

    def _look_at(self, trace: Trace) -> _Seen:
        if spans_show_tools([*trace.spans.values()]):
            self.show_tools.add(_entry_point(trace))
        self.has_conversations |= trace.conversation is not None
        self._output_paths.add((trace.first.service, *trace.output_path))
        return _seen(trace)

    def _failed_before_marking(
        self, unmarked: dict[bytes, _Seen], chosen: set[_EntryPoint]
    ) -> dict[bytes, _Seen]:
        """Of the traces that lack a wanted attribute. Where only failures do, the app sets it late,
        and the filter would choose the successes."""
        optional = {one.entry_point for one in unmarked.values() if one.answered}
        failed = {}
        for trace_id, one in unmarked.items():
            if one.answered or one.entry_point not in chosen:
                self.left_out[LeftOut.not_chosen] += 1
            elif one.entry_point in optional:
                self.left_out[LeftOut.failed_unmarked] += 1
            else:
                failed[trace_id] = one
        return failed

    def is_unfinished(self, trace: Trace) -> bool:
        """A cancelled request has no status, and an inner span's draft must not pass for its
        answer. It shows by an outer span that has the output in other traces."""
        path = trace.first.service, *trace.output_path
        outer = (path[:end] for end in range(2, len(path)))
        return not trace.error and not self._output_paths.isdisjoint(outer)


def _seen(trace: Trace) -> _Seen:
    failed = bool(trace.error)
    answered = not failed and trace.output is not None
    return _Seen(_entry_point(trace), bool(trace.input_span), failed, trace.uses_ai, answered)


def _entry_point(trace: Trace) -> _EntryPoint:
    return trace.first.service, trace.root.name if trace.root else None


def _check_target(out: Path, overwrite: bool) -> None:
    if out.suffix.lower() not in (".jsonl", ".ndjson"):
        raise ConfigError(f"A sample is JSON lines. Name it {out.stem or 'sample'}.jsonl.")
    if out.is_dir():
        raise ConfigError(f"{out} is a folder. Name a file.")
    if file := next(filter(Path.is_file, out.parents), None):
        raise ConfigError(f"{file} is a file, so {out} cannot be written. Choose another place.")
    if out.exists() and not overwrite:
        raise ConfigError(f"{out} exists. Choose another name, or replace it with --overwrite.")


def _nothing_to_draw(population: _Population) -> ConfigError:
    causes = [f"{count:,} {LEFT_OUT_WORDS[why]}" for why, count in population.left_out.items()]
    if population.traces:
        causes.append(
            f"{len(population.traces):,} failed or have no root span (if their callers send no "
            "spans here, name the app's own service with --service)"
        )
    if not causes:
        return ConfigError(NO_TRACES)
    return ConfigError(f"No trace can be a case: {'; '.join(causes)}.")


def write_sample(
    store: ProjectStore,
    size: int,
    out: Path,
    wanted: TraceFilter,
    *,
    seed: int | None = None,
    settle_s: float = SETTLE_S,
    overwrite: bool = False,
) -> TraceSample:
    """The `size` traces that come first by SHA-256 of `seed:id`, whatever order they came in."""
    if type(size) is not int or size < 1:
        raise ConfigError(f"A sample's size is a whole number from 1 up, and not {size!r}.")
    if not 0 <= settle_s <= _LONGEST_SETTLE_S:
        raise ConfigError(f"The time to settle is from 0 to {_LONGEST_SETTLE_S:,} seconds.")
    _check_target(out, overwrite)
    seed = secrets.randbelow(10**9) if seed is None else seed
    with StoredTraces.of(store) as stored:
        population = _Population(stored, wanted, settle_s)
        if not population.takes_inputs:
            raise _nothing_to_draw(population)
        drawn = nsmallest(
            size, population.traces, lambda trace: sha256(f"{seed}:{trace.hex()}".encode()).digest()
        )
        sample = TraceSample(
            path=str(out),
            seed=seed,
            cases=len(drawn),
            population=len(population.traces),
            left_out=dict(population.left_out),
        )
        groups = set()
        with replacing(out) as draft, draft.open("wb") as file:
            for trace in (stored.read(trace_id, wanted.service) for trace_id in drawn):
                row = case_row(
                    trace,
                    grouped=population.has_conversations,
                    shows_tools=_entry_point(trace) in population.show_tools,
                    is_unfinished=population.is_unfinished(trace),
                )
                row["drawn"] = {"seed": seed, "from": sample.population}
                file.write(json.encode(row) + b"\n")
                groups.add(row.get("group_id"))
                sample.errors += "output" not in row
                sample.without_root += trace.root is None
                sample.without_input += is_unrecorded(row["input"])
                sample.trajectories += "trajectory" in row.get("recorded", ())
                sample.from_inner_spans += trace.rests_on_inner_spans
            _check_target(out, overwrite)
    sample.groups = len(groups) if population.has_conversations else None
    return sample
