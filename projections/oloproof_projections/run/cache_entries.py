"""What a run adds to the cache's index."""

from collections.abc import Iterator

from oloproof_events.keys import DIGEST_BYTES
from oloproof_projections.run.state import RunState


def cache_entries(state: RunState, stream: int) -> Iterator[tuple[bytes, int, int]]:
    """The rows for one run, in key order. What its system used is listed under the run's id."""
    assert state.cache_entries is not None
    state.cache_entries.sort()
    for entry in state.cache_entries:
        yield entry[:DIGEST_BYTES], stream, int.from_bytes(entry[DIGEST_BYTES:])
    for seq in state.dependencies_at:
        yield state.run.encode(), stream, seq
