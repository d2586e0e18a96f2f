"""Searching a run's cases for words."""

from collections.abc import Iterator, Sequence
from threading import Lock

from oloproof.report.wording.text import leaves
from oloproof_events.content import Ref
from oloproof_events.run import CaseExecuted, CaseJudged, CaseListed
from oloproof_events.storage.store import Store
from oloproof_projections.run.reader import Page, Pages
from oloproof_projections.run.state import RunState

_MOST_KEPT = 200_000_000
"""In characters. A run with more text than this is read again for each search."""


class CaseSearch:
    """Searches ids, rows, outputs, errors, artifacts and reasons as they read, not as JSON."""

    def __init__(self, store: Store, state: RunState) -> None:
        self._store, self._state = store, state
        self._kept: list[str] | None = None
        self._prepared = False
        self._lock = Lock()

    def _texts(self) -> Iterator[tuple[int, str]]:
        """Each piece of content in lower case, with the number of its case."""
        state, sources, listed = self._state, Pages(self._store), 0
        for block in self._store.blocks(state.run):
            if block.first > state.length:  # a live run has gone on since it was folded
                return
            page = Page.of(state.run, block)
            sources.add_reused(page.events, page.content)
            for event in page.events:
                refs: tuple[Ref | None, ...]
                if isinstance(event, CaseJudged):
                    case, refs = event.case, (event.explanation, event.error)
                elif isinstance(event, CaseExecuted):
                    case = event.case
                    refs = event.output, event.error, event.artifacts, event.span_names
                elif isinstance(event, CaseListed):
                    case, refs, listed = listed, (event.row,), listed + 1
                else:
                    continue
                for ref in filter(None, refs):
                    yield case, "\n".join(leaves(page.content.value(ref))).lower()

    def prepare(self) -> None:
        """Read the run's text into memory, once, if it fits."""
        with self._lock:
            if self._prepared:
                return
            kept, size = [name.lower() for name in self._state.ids], 0
            for case, text in self._texts():
                kept[case] = f"{kept[case]}\n{text}"
                if (size := size + len(text)) > _MOST_KEPT:
                    break
            else:
                self._kept = kept
            self._prepared = True

    def holding(self, words: Sequence[str]) -> list[set[int]]:
        """For each lower-case word, the cases that hold it."""
        self.prepare()
        texts = self._kept or [name.lower() for name in self._state.ids]
        holders = [{case for case, text in enumerate(texts) if word in text} for word in words]
        for case, text in () if self._kept else self._texts():
            for word, cases in zip(words, holders, strict=True):
                if word in text:
                    cases.add(case)
        return holders
