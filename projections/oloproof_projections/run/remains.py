"""Reading what is left of a pruned run: the results that the cache or a kept run still needs.

Each has the number that it had in the run, so a hit's `source` and the cache's index still hold.
"""

from collections.abc import Callable, Iterator
from itertools import groupby

from msgspec import structs

from oloproof_events.chain import Block, Chain, EventReader
from oloproof_events.content import Content
from oloproof_events.event import Event
from oloproof_events.keys import DIGEST_BYTES
from oloproof_events.pruning import REMAINS, EventPruned
from oloproof_events.run import CaseListed, RunEvent
from oloproof_projections.run.reader import Evidence, Page
from oloproof_projections.run.state import UNRUN, RunState

NO_FINGERPRINT = bytes(DIGEST_BYTES)
_READER: EventReader[RunEvent] = EventReader(RunEvent | EventPruned)
_CASE_PRUNED: Event = EventPruned(listed_a_case=True)


def remaining_events(stream: str, block: Block) -> list[RunEvent]:
    """A case that is gone is listed all the same, with an id that no other has."""
    return [
        CaseListed(f"\0{seq}", NO_FINGERPRINT) if event == _CASE_PRUNED else event
        for seq, event in enumerate(_READER.events(stream, block.first, block.lines), block.first)
    ]


class Remains(Evidence):
    """Its blocks have no checks, so nothing is known to be sound until the last has been taken."""

    def checked_blocks(self, chain: Chain | None = None) -> Iterator[Block]:
        assert self.end
        chain = Chain(self.run + REMAINS)
        for block in self.blocks():
            chain.check(structs.replace(block, lines=[], checks=b""))
            chain.link(block.lines)
            yield block
        chain.check_end(*self.end)

    def pages(self, chain: Chain | None = None, *, reused: bool = False) -> Iterator[Page]:
        name = self.run + REMAINS
        for block in self.checked_blocks():
            events = remaining_events(name, block)
            page, start = Page(block, events, Content.of(block.pieces)), int(block.first == 1)
            # The run's declaration is never kept.
            self.absences.check(name, block.first + start, events[start:], page.content, True)
            yield page

    def fold(
        self,
        *,
        upto: int | None = None,
        index: bool = False,
        visit: Callable[[Page, RunState], None] | None = None,
    ) -> RunState:
        state = RunState(self.run, index=index)
        for page in self.pages():
            for kind, alike in groupby(page.events, type):
                if kind is EventPruned:
                    state.length += len(list(alike))
                else:
                    state.apply(alike, page.content)
            if visit:
                visit(page, state)
        state.lacks_cases = NO_FINGERPRINT in map(state.fingerprint, range(len(state.ids)))
        state.lacks_results = UNRUN in state.calls
        return state
