"""`oloproof compare`."""

import sys
from contextlib import closing
from functools import partial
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
    from oloproof.api import viewing
    from oloproof.config.policy import Policy
    from oloproof.report.terminal.comparison import show_comparison

    output, file = Output(as_json, summary, junit), project_file(config)
    chosen = Policy.chosen(policy, root_of(config), compares=True)
    with store_of(config) as store:
        view = viewing.comparison_view(
            store,
            candidate,
            baseline,
            file,
            chosen,
            criteria=criterion or (),
            shared_cases=shared_cases,
            judge_again=partial(_judge_again, store, yes),
        )
    output.present(view, view.document, lambda: show_comparison(out(), view, chosen.name))
    return exit_code(view.gate)


def _judge_again(
    store: "ProjectStore",
    may_pay: bool,
    candidate: "RunState",
    baseline: "RunState",
    wanted: list["EvaluatorInfo"],
    file: Path,
) -> "RunState | None":
    """The baseline under the candidate's evaluators. It asks before it calls a model."""
    from oloproof.api import baselines
    from oloproof.cli.progress import ProgressDisplay
    from oloproof.cli.supervisor import ensure_supervised

    ensure_supervised()  # the evaluators are the project's code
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
