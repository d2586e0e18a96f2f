"""What a run spent, for the terminal."""

from oloproof.report.terminal import Terminal
from oloproof.report.wording.cost import COST_HEADER, cost_notes, cost_rows
from oloproof.store.costs import Costs


def show_costs(out: Terminal, spent: Costs, *, notes: bool = True) -> None:
    if spent.lines:
        out.table(COST_HEADER, cost_rows(spent))
        for note in cost_notes(spent) if notes else ():
            out.prose(note, 2)
