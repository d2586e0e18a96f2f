"""What a run spent, for the terminal."""

from oloproof.report.cost import COST_HEADER, Costs, cost_notes, cost_rows
from oloproof.report.terminal import Terminal


def show_costs(out: Terminal, found: Costs, *, notes: bool = True) -> None:
    if found.lines:
        out.table(COST_HEADER, cost_rows(found))
        for note in cost_notes(found) if notes else ():
            out.prose(note, 2)
