"""The table of a sample's cases: which reviewer holds each, and what they chose."""

import time

from oloproof_events.storage.store import Store

SCHEMA = """
CREATE TABLE IF NOT EXISTS review_cases (
    sample TEXT NOT NULL, position INTEGER NOT NULL, reviewer TEXT,
    held_until REAL NOT NULL DEFAULT 0, choice TEXT, turn INTEGER, PRIMARY KEY (sample, position)
) STRICT, WITHOUT ROWID;
"""


class SampleCases:
    """The rows of one sample. A case goes by its position in the draw."""

    def __init__(self, store: Store, sample: str) -> None:
        self._store, self._sample = store, sample

    def add(self, size: int) -> None:
        """Rows for `size` cases in all. Those that are there stay as they are."""
        sql = "INSERT OR IGNORE INTO review_cases (sample, position) VALUES (?, ?)"
        self._store.insert(sql, [(self._sample, position) for position in range(size)])

    def counts(self) -> tuple[int, int]:
        """How many are labelled, and how many skipped."""
        [(labelled, skipped)] = self._store.query(
            "SELECT count(*) FILTER (WHERE choice != 'skip'), "
            "count(*) FILTER (WHERE choice = 'skip') FROM review_cases WHERE sample = ?",
            self._sample,
        )
        return labelled, skipped

    def labellers(self) -> list[tuple[str, int]]:
        """Each reviewer with the number of their labels, most first."""
        return self._store.query(
            "SELECT reviewer, count(*) FROM review_cases WHERE sample = ? AND choice != 'skip' "
            "GROUP BY 1 ORDER BY 2 DESC, 1",
            self._sample,
        )

    def state_of(self, position: int) -> tuple[str | None, str | None]:
        """Its reviewer and their choice."""
        sql = "SELECT reviewer, choice FROM review_cases WHERE sample = ? AND position = ?"
        rows = self._store.query(sql, self._sample, position)
        return rows[0] if rows else (None, None)

    def answers_of(self, reviewer: str) -> list[tuple[int, str]]:
        """Each position with its choice, in the order given."""
        return self._store.query(
            "SELECT position, choice FROM review_cases "
            "WHERE sample = ? AND reviewer = ? AND choice IS NOT NULL ORDER BY turn",
            *(self._sample, reviewer),
        )

    def unanswered(self) -> int:
        sql = "SELECT count(*) FROM review_cases WHERE sample = ? AND choice IS NULL"
        return int(self._store.query(sql, self._sample)[0][0])

    def hold(self, reviewer: str, seconds: int) -> int | None:
        """The case that they hold already, so that none can be passed over; or else the next."""
        moment = time.time()
        rows = self._store.query(
            """UPDATE review_cases SET reviewer = ?2, held_until = ?4
            WHERE sample = ?1 AND position = (
                SELECT position FROM review_cases
                WHERE sample = ?1 AND choice IS NULL AND (reviewer = ?2 OR held_until < ?3)
                ORDER BY reviewer IS NOT ?2, held_until, position LIMIT 1
            ) RETURNING position""",
            *(self._sample, reviewer, moment, moment + seconds),
        )
        return rows[0][0] if rows else None

    def answer(self, position: int, choice: str) -> None:
        self._store.query(
            "UPDATE review_cases SET choice = ?3, turn = "
            "(SELECT coalesce(max(turn), 0) + 1 FROM review_cases WHERE sample = ?1) "
            "WHERE sample = ?1 AND position = ?2",
            *(self._sample, position, choice),
        )

    def reopen(self, position: int, reviewer: str, seconds: int) -> None:
        """They hold that case again, and the one that they held goes back to the queue."""
        self._store.query(
            "UPDATE review_cases SET reviewer = NULL, held_until = 0 "
            "WHERE sample = ? AND reviewer = ? AND choice IS NULL",
            *(self._sample, reviewer),
        )
        self._store.query(
            "UPDATE review_cases SET choice = NULL, held_until = ? "
            "WHERE sample = ? AND position = ?",
            *(time.time() + seconds, self._sample, position),
        )
