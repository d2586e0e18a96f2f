"""Digests of what owners have erased, so that no later push brings it back."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from oloproof_events.storage.store import Store
from oloproof_events.vocabulary import Category

SCHEMA = """
CREATE TABLE IF NOT EXISTS erased (digest BLOB PRIMARY KEY) STRICT, WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS erased_cases (
    project TEXT NOT NULL, mark BLOB NOT NULL, category TEXT NOT NULL,
    PRIMARY KEY (project, mark, category)
) STRICT, WITHOUT ROWID;
"""


def is_empty(store: Store) -> bool:
    return not store.query("SELECT 1 FROM erased UNION ALL SELECT 1 FROM erased_cases LIMIT 1")


def add_pieces(store: Store, digests: Iterable[bytes]) -> None:
    store.insert("INSERT OR IGNORE INTO erased VALUES (?)", ((digest,) for digest in digests))


def pieces_among(store: Store, digests: Collection[bytes]) -> set[bytes]:
    sql = f"SELECT digest FROM erased WHERE digest IN ({','.join('?' * len(digests))})"
    return {digest for (digest,) in store.query(sql, *digests)}


def add_cases(
    store: Store, project: str, marks: Iterable[bytes], categories: Collection[Category]
) -> None:
    rows = ((project, mark, str(category)) for mark in marks for category in categories)
    store.insert("INSERT OR IGNORE INTO erased_cases VALUES (?, ?, ?)", rows)


def cases_among(store: Store, project: str, marks: Collection[bytes]) -> dict[bytes, set[Category]]:
    """The erased categories of each of these marks that has any."""
    places = ",".join("?" * len(marks))
    sql = f"SELECT mark, category FROM erased_cases WHERE project = ? AND mark IN ({places})"
    erased: defaultdict[bytes, set[Category]] = defaultdict(set)
    for mark, category in store.query(sql, project, *marks):
        erased[mark].add(Category(category))
    return erased
