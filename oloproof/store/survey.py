"""What pruning must know of every run, from one pass that checks its chain and decodes little."""

from msgspec import Struct

from oloproof.errors import VerificationError
from oloproof_events.run import DependencySeen, RunEvent, RunStarted
from oloproof_projections.run.reader import READER, Evidence

_DECODED = tuple(
    b'{"type":"%s"' % name
    for name in (b"RunStarted", b"DependencySeen", b"HistoryCited", b"RuleDecided")
)
_NO_RESULTS = b'{"type":"SliceListed"', b'{"type":"MediaListed"'


class Survey(Struct, frozen=True):
    started: RunStarted
    dependencies_at: list[int]
    rewrote_data: bool
    """Whether a data file changed while it ran."""
    conclusions: list[RunEvent]
    """The history that it cited, and its rules' decisions."""
    has_entries: bool
    """Whether it drew anything that the cache may offer."""
    has_media: bool


def survey(evidence: Evidence) -> Survey:
    events: dict[int, RunEvent] = {}
    has_entries = has_media = False
    for block in evidence.checked_blocks():
        for seq, line in enumerate(block.lines, block.first):
            if line.startswith(_DECODED):
                events[seq] = READER.event(evidence.run, seq, line)
            elif not has_entries and b'"key":' in line and b'"source":' not in line:
                has_entries = not line.startswith(_NO_RESULTS)
                has_media |= line.startswith(_NO_RESULTS[1])
    if not isinstance(started := events.pop(1, None), RunStarted):
        raise VerificationError(evidence.run, 1, "the run has no start")
    used = {seq: event for seq, event in events.items() if isinstance(event, DependencySeen)}
    return Survey(
        started,
        list(used),
        any(event.kind == "data" and event.state is None for event in used.values()),
        [event for seq, event in events.items() if seq not in used],
        has_entries,
        has_media,
    )
