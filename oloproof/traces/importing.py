"""Taking files of traces into the store."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from msgspec import Struct, msgpack

from oloproof.datasets.spool import Spool
from oloproof.store.project import ProjectStore
from oloproof.store.traces import Arrival, TraceWriter
from oloproof.traces.files import read_requests
from oloproof.traces.received import arrivals
from oloproof_projections.journal.traces import fold_traces


class ImportedTraces(Struct, kw_only=True):
    traces: int = 0
    """Those that have gained a span."""
    spans: int = 0
    duplicates: int = 0
    """Spans that the store had already, or that the files repeat."""
    erased: int = 0
    """Spans of traces that were erased, which are not taken in again."""


def import_files(store: ProjectStore, paths: Sequence[Path]) -> ImportedTraces:
    """Nothing is stored unless every file is sound, since half a file holds parts of traces."""
    stored, counts = fold_traces(store.journal), ImportedTraces()
    seen: defaultdict[bytes, set[bytes]] = defaultdict(set)
    gained: set[bytes] = set()
    with closing(Spool(store.folder)) as spool:
        for request in (request for path in paths for request in read_requests(path)):
            fresh = []
            for trace, span in request:
                entry, span_id = stored.get(trace), bytes.fromhex(span.id)
                if entry and trace not in seen:
                    seen[trace] = entry.spans()
                if entry and entry.erased:
                    counts.erased += 1
                elif span_id in seen[trace]:
                    counts.duplicates += 1
                else:
                    seen[trace].add(span_id)
                    fresh.append((trace, span))
            counts.spans += len(fresh)
            for arrival in arrivals(fresh):
                gained.add(arrival.trace)
                spool.add(msgpack.encode(arrival))
        writer = TraceWriter(store, live=False)
        with store.transaction():
            writer.write(msgpack.decode(spool.data(at), type=Arrival) for at in range(len(spool)))
            writer.note_head()
    counts.traces = len(gained)
    return counts
