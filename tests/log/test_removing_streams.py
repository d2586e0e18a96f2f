"""The storage under `prune`: streams are removed or rewritten, and the log stays append-only."""

import pytest

from oloproof.store.writer import now
from oloproof_events.chain import Block, Chain
from oloproof_events.errors import DamagedStore
from oloproof_events.journal import BaselineNamed, StreamPruned
from oloproof_events.storage.store import Store
from oloproof_projections.journal.fold import Journal


def act(project="p"):
    return BaselineNamed(at=now(), project=project, run=None)


def add(store, name, piece=b"0123456789abcdef1"):
    chain = store.end(name)
    store.append(chain, chain.write([act()], [piece]))
    return chain


def test_a_removed_stream_leaves_a_note_and_no_content_and_its_id_is_not_reused(tmp_path):
    with Store(tmp_path) as store, Store(tmp_path) as other:
        store.record(act())
        add(store, "kept")
        end = add(store, "gone", b"a secret " * 2000)
        row_id, size = store.stream_id("gone"), store.size()
        note = StreamPruned(at=now(), stream="gone", length=end.length, head=end.head)
        with store.transaction():
            store.remove_streams(["gone"])
            store.record(note)
        other.scrub()
        assert b"a secret" not in b"".join(file.read_bytes() for file in tmp_path.iterdir())
        assert store.path.stat().st_size < size
        assert Journal(other).pruned_streams == {"gone": note}
        add(other, "new")
        assert store.stream_id("new") > row_id
        for connection in store, other:
            with pytest.raises(DamagedStore, match="append-only"):
                connection.query("DELETE FROM events")


def test_a_reader_keeps_its_place_when_the_journal_is_repacked(tmp_path):
    with Store(tmp_path) as store, Store(tmp_path) as other:
        store.record(act("first"))
        journal, name = Journal(other), store.journal_name
        store.record(act("second"))
        lines, chain = [line for b in store.blocks(name) for line in b.lines], Chain(name)
        store.rewrite(name, chain, [Block(1, lines, chain.link(lines), [])])
        store.record(act("third"))
        assert [event.project for event in journal.events] == ["first", "second", "third"]
