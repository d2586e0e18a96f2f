"""The expected values and outputs of a stored run, streamed without building its cases."""

from collections.abc import Iterator
from enum import Enum
from typing import Any

from oloproof.values.paths import ABSENT
from oloproof_projections.run.cases import Cases
from oloproof_projections.run.state import ANSWERED, UNRUN


class Away(Enum):
    WITHHELD = "withheld or erased"


WITHHELD = Away.WITHHELD


def _values(cases: Cases, seqs: Iterator[int], field: str) -> Iterator[Any]:
    read, run = cases.pages.event, cases.state.run
    for seq in seqs:
        event, content = read(run, seq)
        yield content.value(getattr(event, field), WITHHELD)


def expected_values(cases: Cases) -> Iterator[Any]:
    """Each case's `expected`, in the dataset's order, or `WITHHELD`."""
    for row in _values(cases, iter(cases.state.listed_at), "row"):
        yield row.get("expected") if isinstance(row, dict) else WITHHELD


def outputs(cases: Cases) -> Iterator[tuple[int, Any]]:
    """The case and output of every replicate: `ABSENT` if it gave none, or `WITHHELD`.

    What an early stop left unrun is left out. They come in the order of the log, so that each
    block is read once.
    """
    state, answered = cases.state, []
    replicates, seq_of = state.started.replicates, state.executed_at.__getitem__
    for unit, call in enumerate(state.calls):
        if call == ANSWERED:
            answered.append(unit)
        elif call != UNRUN or not state.stopped_early:
            yield unit // replicates, ABSENT
    answered.sort(key=seq_of)
    for unit, output in zip(answered, _values(cases, map(seq_of, answered), "output"), strict=True):
        yield unit // replicates, output
