"""Holding a run against a baseline from the command line, which may ask before it pays."""

import sys
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import typer
from msgspec import Struct

from oloproof.config.policy import Policy
from oloproof.errors import ConfigError
from oloproof.settings.loading import find_settings
from oloproof.store.project import ProjectStore
from oloproof_events.run import EvaluatorInfo
from oloproof_events.vocabulary import Reason
from oloproof_projections.run.state import RunState

if TYPE_CHECKING:
    from oloproof.report.views import ComparisonView


class Against(Struct, frozen=True):
    """The project's baseline, and the whole policy that a run is to be held to against it."""

    baseline: str
    policy: Policy
    shared_cases: bool = False

    @classmethod
    def of(
        cls, store: ProjectStore, project: str, policy: Policy, shared_cases: bool
    ) -> "Against | None":
        baseline = store.journal.baseline_run(project) if policy.value.comparison_rules else None
        return cls(baseline, policy, shared_cases) if baseline else None

    def decide(
        self,
        store: ProjectStore,
        state: RunState,
        file: Path,
        *,
        may_pay: bool,
        blocked_by: Sequence[Reason] = (),
    ) -> "ComparisonView":
        """Without `may_pay`, nothing is called, not even to judge the baseline again."""
        from oloproof.api import viewing

        return viewing.release_view(
            store,
            state,
            self.baseline,
            file,
            self.policy,
            blocked_by=blocked_by,
            shared_cases=self.shared_cases,
            judge_again=partial(judge_again, store, True) if may_pay else None,
        )


def judge_again(
    store: ProjectStore,
    may_pay: bool,
    candidate: RunState,
    baseline: RunState,
    wanted: list[EvaluatorInfo],
    file: Path,
) -> RunState | None:
    """The baseline under the candidate's evaluators, or the pairs under its pairwise judges.

    It asks before it calls a model.
    """
    from oloproof.api import preferring
    from oloproof.cli.progress import ProgressDisplay
    from oloproof.cli.supervisor import ensure_supervised

    if not find_settings(file):
        return None
    ensure_supervised()  # the evaluators are the project's code
    judges = [info.criterion for info in wanted if info.judge]
    if judges and not may_pay:
        question = (
            f"The baseline had another version of {', '.join(judges)}. Judging its outputs again "
            f"takes up to {baseline.executed * len(judges):,} model calls."
        )
        if wanted[0].is_pairwise:
            question = (
                f"Judging each pair in both orders, for {', '.join(judges)}, takes up to "
                f"{preferring.most_calls(candidate, len(judges)):,} model calls."
            )
        if not (sys.stdin.isatty() and typer.confirm(f"{question} Go on?", err=True)):
            raise ConfigError(f"{question} Add --yes to allow that.")
    with closing(ProgressDisplay(stream_events=False)) as progress:
        return preferring.judge_stored(store, candidate, baseline, wanted, file, progress)
