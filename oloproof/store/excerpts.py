"""Cutting a run down to its remains: the wanted results, and what it takes to read them."""

from array import array
from collections import defaultdict
from collections.abc import Iterator
from enum import IntEnum, auto
from itertools import compress

from msgspec import json, structs

from oloproof_events.chain import BLOCK_BYTES, Block, Chain
from oloproof_events.content import Piece
from oloproof_events.event import Event, refs
from oloproof_events.policy import ReleasePolicy
from oloproof_events.pruning import EventPruned
from oloproof_events.run import (
    BaselineAnswered,
    CaseExecuted,
    CaseJudged,
    CaseListed,
    DependencySeen,
    MediaListed,
    ModelCalled,
    RunStarted,
    StageExecuted,
    UserSimulated,
    Work,
)
from oloproof_projections.run.reader import Evidence

GONE, OUTLINED, WHOLE = range(3)
"""What becomes of an event. An outline has no content and no key."""
_FEW_CASES = 256
_MOST_LINES = 20_000
_encode = json.Encoder().encode
_NO_EVENT, _NO_CASE = _encode(EventPruned()), _encode(EventPruned(listed_a_case=True))


class Draw(IntEnum):
    """A kind of result. All that a run drew of one kind stay or go together: were some kept, a
    rerun would draw only the others again."""

    execution = 1
    retrieve = auto()
    generate = auto()
    model_call = auto()
    simulated_user = auto()
    model_verdict = auto()
    custom_verdict = auto()


_REST_ON_SYSTEM = {Draw.execution, Draw.retrieve, Draw.generate, Draw.custom_verdict}


def _draw(event: Event) -> int:
    match event:
        case CaseJudged():
            return Draw.model_verdict if event.models else Draw.custom_verdict
        case CaseExecuted():
            return Draw.execution
        case StageExecuted():
            return Draw[event.stage]
        case ModelCalled():
            return Draw.model_call
    return Draw.simulated_user if isinstance(event, UserSimulated) else 0


def _outline(event: Event) -> Event:
    match event:
        case RunStarted():
            return structs.replace(event, metrics=(), policy=ReleasePolicy(rules=()), slices=())
        case CaseListed():
            return CaseListed(event.id, event.fingerprint)
        case CaseExecuted():
            return CaseExecuted(event.case, event.replicate, status=event.status)
        case CaseJudged():
            return CaseJudged(event.case, event.evaluator, event.replicate, event.passed)
        case BaselineAnswered():
            return BaselineAnswered(case=event.case, replicate=event.replicate)
    return structs.replace(event, request=None, reply=None, base=None, key=None, source=None)


class Excerpt:
    """A run's events as columns, by number, from which to choose those that stay."""

    def __init__(self, evidence: Evidence) -> None:
        self._draws, self._units = bytearray(1), array("q", [-1])
        self._is_entry, self._is_context = bytearray(1), bytearray(1)
        """Whether the cache may offer it; and whether the fold needs it to read its unit."""
        self._is_reusable = bytearray(1)
        self._source_runs: list[str] = [""]
        self._source_seqs = array("I", [0])
        self._listed_at, self._dependencies_at = array("I"), array("I")
        self._media: dict[int, tuple[int, ...]] = {}
        self._masked: set[int] = set()
        self._calls: defaultdict[int, list[int]] = defaultdict(list)
        self._bases: dict[int, int] = {}
        self._routes: dict[object, int] = {}
        """A call for each thing that decides whether a route can be replayed."""
        self._replicates = 1
        self._names: dict[str, str] = {}
        for page in evidence.pages(reused=False):
            for seq, event in enumerate(page.events, page.block.first):
                self._add(seq, event)

    def _add(self, seq: int, event: Event) -> None:
        unit = -1
        if isinstance(event, Work | ModelCalled | BaselineAnswered) and event.case is not None:
            unit = event.case * self._replicates + event.replicate
        draw, key = _draw(event), getattr(event, "key", None)
        source = getattr(event, "source", None)
        self._draws.append(draw)
        self._units.append(unit)
        self._is_entry.append(bool(draw and key and not source))
        self._is_reusable.append(bool(key or source or draw == Draw.model_call))
        self._is_context.append(
            isinstance(event, CaseExecuted | ModelCalled | BaselineAnswered)
            or getattr(event, "passed", None) is True
        )
        self._source_runs.append(self._names.setdefault(source.run, source.run) if source else "")
        self._source_seqs.append(source.seq if source else 0)
        match event:
            case CaseListed():
                self._listed_at.append(seq)
            case CaseExecuted(masked=True):
                self._masked.add(unit)
            case ModelCalled() if unit >= 0:
                self._add_call(seq, unit, event)
            case DependencySeen():
                self._dependencies_at.append(seq)
            case MediaListed():
                self._media[seq] = event.cases
            case RunStarted():
                self._replicates = event.replicates

    def _add_call(self, seq: int, unit: int, call: ModelCalled) -> None:
        if call.base:
            for base in self._calls.get(call.base[0], [])[call.base[1] : call.base[1] + 1]:
                self._bases[seq] = base
        self._calls[unit].append(seq)
        route = call.route, call.served_model, call.voids_route, call.http_status, call.discarded
        self._routes.setdefault(route, seq)

    def fates(self, wanted: bytearray, *, every_draw: bool) -> bytearray:
        """What becomes of each event, if those marked in `wanted` are to stay."""
        seqs, draws, units = range(len(self._draws)), self._draws, self._units
        whole = bytearray(wanted)
        drawn = set(compress(draws, wanted))
        if every_draw or Draw.execution in drawn:
            drawn |= set(compress(draws, self._is_entry))
        for seq in compress(seqs, self._is_entry):
            whole[seq] |= draws[seq] in drawn
        answered = {units[seq] for seq in compress(seqs, whole) if draws[seq] == Draw.execution}
        for seq in compress(seqs, draws) if answered else ():
            # A masked output cannot be judged again, so its free verdicts are reused too.
            if units[seq] in answered and (self._is_reusable[seq] or units[seq] in self._masked):
                whole[seq] = True
        for seq, base in reversed(self._bases.items()):
            whole[base] |= whole[seq]

        fates = bytearray(len(seqs))
        kept = set(compress(units, whole)) - {-1}
        cases = {unit // self._replicates for unit in kept}
        cases.update(*(named for seq, named in self._media.items() if whole[seq]))
        if answered or len(self._listed_at) <= max(_FEW_CASES, 8 * len(cases)):
            # The whole suite decides whether a later `--no-cache` replaces these results.
            cases = set(range(len(self._listed_at)))
        for seq in 1, *(self._listed_at[case] for case in cases):
            fates[seq] = OUTLINED
        for seq in compress(seqs, self._is_context):
            fates[seq] = OUTLINED if units[seq] in kept else GONE
        for seq in self._routes.values() if Draw.model_call in set(compress(draws, whole)) else ():
            fates[seq] = OUTLINED
        for seq in compress(seqs, whole):
            fates[seq] = WHOLE
        for seq in self._dependencies_at if drawn & _REST_ON_SYSTEM else ():
            fates[seq] = WHOLE
        return fates

    def sources(self, fates: bytearray) -> Iterator[tuple[str, int]]:
        """The events of other runs that those which stay have reused."""
        for seq in compress(range(len(fates)), self._source_seqs):
            if fates[seq] == WHOLE:
                yield self._source_runs[seq], self._source_seqs[seq]


def remains_blocks(evidence: Evidence, fates: bytearray, chain: Chain) -> Iterator[Block]:
    lines: list[bytes] = []
    pieces: dict[bytes, Piece] = {}
    size = 0

    def block() -> Block:
        first = chain.length + 1
        chain.link(lines)
        return Block(first, lines, b"", list(pieces.values()))

    for page in evidence.pages(reused=False):
        for seq, event in enumerate(page.events, page.block.first):
            if fates[seq] == GONE:
                lines.append(_NO_CASE if isinstance(event, CaseListed) else _NO_EVENT)
            elif fates[seq] == OUTLINED:
                lines.append(_encode(_outline(event)))
                size += len(lines[-1])
            else:
                has_slices = isinstance(event, CaseExecuted) and event.slices
                lines.append(_encode(structs.replace(event, slices=()) if has_slices else event))
                own = {r.digest: p for r in refs(event) if (p := page.content.get(r.digest))}
                pieces |= own
                size += len(lines[-1]) + sum(map(len, own.values()))
            if size >= BLOCK_BYTES or len(lines) >= _MOST_LINES:
                yield block()
                lines, pieces, size = [], {}, 0
    if lines:
        yield block()
