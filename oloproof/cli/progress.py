"""How a run is going: a bar on a terminal, and now and then a plain line anywhere else."""

from collections.abc import Sequence
from time import monotonic
from typing import Any

from oloproof.cli.shell import UNFINISHED, Fault, err, out
from oloproof.engine.control import Control, cases_done
from oloproof.engine.workers.call_board import CallBoard
from oloproof.report.wording.cost import dollars
from oloproof.store.costs import costs
from oloproof_events.chain import Block
from oloproof_projections.run.state import ERRORED, TIMED_OUT, UNREADABLE, RunState

_QUIET_S = 0.3
_BAR_EVERY_S, _LINE_EVERY_S = 0.1, 5.0


def _clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return (
        f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"
    )


class ProgressDisplay(Control):
    def __init__(self, *, stream_events: bool) -> None:
        super().__init__()
        self.board = CallBoard.inherited
        self._stream_events = stream_events
        self._on_terminal = err().stream.isatty()
        self._start = self._due = 0.0
        self._bar: Any = None

    def show_warning(self, message: str) -> None:
        err().prose(f"oloproof: {message}")

    def written(self, block: Block) -> None:
        Fault.exit_code = UNFINISHED
        if self._stream_events:
            out().json_lines(block.lines)

    def _counts(self, states: Sequence[RunState]) -> tuple[int, int]:
        """The calls that are done, and those that there will be."""
        done = sum(cases_done(state, self.verdicts_held) for state in states)
        return done, sum(s.executed if s.run in self.halted else s.units for s in states)

    def _status(self, states: Sequence[RunState], elapsed: float) -> str:
        done, total = self._counts(states)
        rate = done / elapsed
        pace, unit = (rate * 60, "min") if 0 < rate < 1 else (rate, "s")
        parts = [f"{done:,}/{total:,}", f"{pace:,.{0 if pace >= 10 else 1}f}/{unit}"]
        if rate:
            parts.append(f"{_clock((total - done) / rate)} left")
        errors = sum(s.calls.count(ERRORED) + s.calls.count(TIMED_OUT) for s in states)
        parts.append(f"{errors:,} errors")
        if unjudged := sum(column.codes.count(UNREADABLE) for s in states for column in s.verdicts):
            parts.append(f"{unjudged:,} not judged")
        spent = list(map(costs, states))
        if known := [one.usd for one in spent if one.usd is not None]:
            parts.append(dollars(sum(known), floor=any(one.is_floor for one in spent)))
        if self.halted:
            parts.append(f"{len(states) - len(self.halted)} of {len(states)} variants left")
        return " · ".join(parts)

    def progress(self, state: RunState) -> None:
        now = monotonic()
        if not self._start:
            self._start, self._due = now, now + (_QUIET_S if self._on_terminal else _LINE_EVERY_S)
        if now < self._due:
            return None
        states = self.variants or [state]
        status = self._status(states, now - self._start)
        self._due = now + (_BAR_EVERY_S if self._on_terminal else _LINE_EVERY_S)
        if not self._on_terminal:
            return err().line(status)
        done, total = self._counts(states)
        if self._bar is None:
            self._bar = _open_bar(total)
        self._bar.update(0, completed=done, total=total, description=status, refresh=True)
        return None

    def close(self) -> None:
        if self._bar:
            self._bar.stop()


def _open_bar(total: int) -> Any:
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.BarColumn(bar_width=24),
        progress.TextColumn("{task.description}", markup=False),
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
    )
    bar.add_task("", total=total)
    bar.start()
    return bar
