"""`oloproof compare`."""

import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from oloproof.cli.output import Junit, Output, Summary
from oloproof.cli.shell import (
    AsJson,
    Config,
    PolicyFile,
    exit_code,
    out,
    root_of,
    store_of,
)
from oloproof.config.location import project_file
from oloproof.errors import ConfigError

if TYPE_CHECKING:
    from oloproof.store.project import ProjectStore
    from oloproof_events.run import EvaluatorInfo
    from oloproof_projections.run.state import RunState


def command(
    candidate: Annotated[str, typer.Argument(help="The new run.")],
    baseline: Annotated[str, typer.Argument(help="The run to hold it against.")],
    config: Config = None,
    policy: PolicyFile = None,
    criterion: Annotated[
        list[str] | None, typer.Option(help="Compare only this. Repeatable.")
    ] = None,
    shared_cases: Annotated[
        bool, typer.Option("--shared-cases", help="If the suites differ, pair the unchanged cases.")
    ] = False,
    yes: Annotated[
        bool, typer.Option("--yes", help="If a judge has changed, let it judge the baseline again.")
    ] = False,
    as_json: AsJson = False,
    summary: Summary = None,
    junit: Junit = None,
) -> int:
    """Compare two runs case by case, and decide every rule of the policy."""
    from oloproof.api import baselines, deciding, staleness
    from oloproof.config.policy import Policy
    from oloproof.report.terminal.comparison import show_comparison
    from oloproof.report.views import ComparisonView
    from oloproof_projections.gate.release import Baseline
    from oloproof_projections.journal.fold import runs_back

    output, file = Output(as_json, summary, junit), project_file(config)
    chosen = Policy.chosen(policy, root_of(config), compares=True)
    with store_of(config) as store:
        ours, theirs = (deciding.checked(store, name) for name in (candidate, baseline))
        if runs_back(candidate) or runs_back(baseline):
            baselines.refuse_own_system(store, ours, theirs)
        changes = staleness.changes(store, ours, file)
        wanted = baselines.worth_judging_again(ours, theirs, chosen.value, criterion or ())
        judged = _judged_alike(store, ours, theirs, wanted, file, yes) if wanted else None
        # Two runs often differ by a variable that was set for the one command alone.
        blocked_by = deciding.blocking(candidate, [c for c in changes if not c.is_variable])
        against = Baseline(judged or theirs, criterion or (), shared_cases)
        view = ComparisonView(deciding.compare(store, ours, against, chosen, blocked_by))
    view.stale = [change.what for change in changes]
    if judged:
        view.notes.append(
            f"The baseline is {theirs.run}. Its stored outputs were judged again, as {judged.run}, "
            f"with the candidate's {', '.join(info.criterion for info in wanted)}."
        )
    output.present(view, view.document, lambda: show_comparison(out(), view, chosen.name))
    return exit_code(view.gate)


def _judged_alike(
    store: "ProjectStore",
    candidate: "RunState",
    baseline: "RunState",
    wanted: list["EvaluatorInfo"],
    file: Path,
    may_pay: bool,
) -> "RunState | None":
    """The baseline under the candidate's evaluators, if that can be had."""
    from oloproof.api import baselines, deciding
    from oloproof.cli.progress import ProgressDisplay

    if run := baselines.already_judged(store, baseline, wanted):
        return deciding.checked(store, run)
    if not baselines.can_judge_again(store, candidate, baseline, file):
        return None
    judges = [info.criterion for info in wanted if info.judge]
    if judges and not may_pay:
        question = (
            f"The baseline had another version of {', '.join(judges)}. Judging its outputs again "
            f"takes up to {baseline.executed * len(judges):,} model calls."
        )
        if not (sys.stdin.isatty() and typer.confirm(f"{question} Go on?", err=True)):
            raise ConfigError(f"{question} Add --yes to allow that.")
    with closing(ProgressDisplay(stream_events=False)) as progress:
        return baselines.judge_again(store, candidate, baseline, wanted, file, progress)
