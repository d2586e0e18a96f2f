"""The options that the commands for labels and judges have in common."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from oloproof.cli.shell import root_of

if TYPE_CHECKING:
    from oloproof.config.policy import Policy

_MAX_SEED = 2**32 - 1  # a spreadsheet would save a much longer number rounded

Criterion = Annotated[str | None, typer.Option(help="By default, that of the run's only judge.")]
By = Annotated[str, typer.Option("--by", metavar="NAME", help="Your name, for the record.")]
Size = Annotated[
    int | None,
    typer.Option("--sample", metavar="N", min=1, max=10**9, help="A blind, random sample of N."),
]
Seed = Annotated[
    int | None, typer.Option(min=0, max=_MAX_SEED, help="Fix the draw. It can then only validate.")
]
Correct = Annotated[
    bool, typer.Option("--correct", help="Let the sample also correct this run's interval. Final.")
]
Force = Annotated[
    bool, typer.Option("--force", help="With --correct: even if it is too small to decide.")
]
CaseIds = Annotated[
    str | None, typer.Option("--cases", metavar="A,B", help="These cases, with their verdicts.")
]
Failures = Annotated[
    bool, typer.Option("--failures", help="The failed cases, with their verdicts.")
]


def deciding_policy(named: Path | None, config: Path | None) -> "Policy":
    """Any policy will do, whatever its rules, since they all have bars."""
    from oloproof.config.policy import Policy

    return Policy.read(named) if named else Policy.chosen(None, root_of(config), compares=False)
