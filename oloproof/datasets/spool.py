"""Rows set aside on disk, so that memory does not follow the size of the dataset."""

from array import array
from bisect import bisect_left
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from msgspec import json

from oloproof_events.case import Case

decode_case = json.Decoder(Case).decode


class Spool:
    """Written once, then read in any order, by one thread at a time."""

    def __init__(self, folder: Path | None = None) -> None:
        self._file: IO[bytes] = TemporaryFile(dir=folder, buffering=1 << 16)  # noqa: SIM115
        self._ends = array("Q", [0])

    def add(self, data: bytes) -> None:
        self._ends.append(self._ends[-1] + self._file.write(data))

    def __len__(self) -> int:
        return len(self._ends) - 1

    def data(self, case: int) -> bytes:
        start = self._ends[case]
        self._file.seek(start)
        return self._file.read(self._ends[case + 1] - start)

    def consecutive(self, cases: range) -> list[bytes]:
        """Several rows with one read."""
        ends = self._ends[cases.start : cases.stop + 1]
        self._file.seek(base := ends[0])
        data = self._file.read(ends[-1] - base)
        return [data[start - base : end - base] for start, end in pairwise(ends)]

    def runs(self, size: int) -> Iterator[range]:
        """The rows in order, so many at a time as take about `size` bytes."""
        first = 0
        while first < len(self):
            last = min(bisect_left(self._ends, self._ends[first] + size, first + 1), len(self))
            yield range(first, last)
            first = last

    def __iter__(self) -> Iterator[Case]:
        return (decode_case(self.data(case)) for case in range(len(self)))

    def close(self) -> None:
        self._file.close()
