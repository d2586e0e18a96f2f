"""What `sweep` returns."""

import sys
from collections.abc import Sequence
from io import StringIO
from pathlib import Path
from typing import Any

from oloproof.api.sdk.results import EvaluationResult
from oloproof.report.leaderboard import VariantResult, leaderboard
from oloproof.report.terminal import Terminal
from oloproof.report.terminal.leaderboard import show_leaderboard
from oloproof_projections.run.state import RunState

_RECORDED = (
    "run_id",
    "cases_run",
    "errors",
    "could_be_best",
    "input_tokens",
    "output_tokens",
    "cost_usd",
    "latency_ms",
)


class SweepResult:
    """`variants` are best first. A sweep has no gate: each variant's run has its own."""

    def __init__(self, states: Sequence[RunState], folder: Path) -> None:
        self._board = board = leaderboard(states)
        self._states, self._folder = {state.run: state for state in states}, folder
        self.id, self.by, self.is_finished = board.sweep_id, board.by, board.is_finished
        self.variants, self.leader = board.variants, board.variants[0]

    def result(self, variant: VariantResult) -> EvaluationResult:
        """One variant's run, with its cases and its gate."""
        return EvaluationResult(self._states[variant.run_id], self._folder)

    def records(self) -> list[dict[str, Any]]:
        """A flat dict for each variant, as `pandas.DataFrame` takes them."""
        return [
            {f"params.{name}": value for name, value in (variant.params or {}).items()}
            | {metric.metric: metric.estimate for metric in variant.metrics}
            | {name: getattr(variant, name) for name in _RECORDED}
            for variant in self.variants
        ]

    def print(self, stderr: bool = False) -> None:
        show_leaderboard(Terminal(sys.stderr if stderr else sys.stdout), self._board)

    def __str__(self) -> str:
        text = StringIO()
        show_leaderboard(Terminal(text), self._board)
        return text.getvalue().rstrip("\n")

    __repr__ = __str__
