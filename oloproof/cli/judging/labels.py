"""`labels plan`, `labels export` and `labels import`."""

import re
from pathlib import Path
from shlex import quote
from typing import Annotated

import typer

from oloproof.cli.judging.options import CaseIds, Correct, Criterion, Failures, Force, Seed, Size
from oloproof.cli.shell import Config, PolicyFile, Run, home_of, out
from oloproof.errors import ConfigError


def plan(
    run: Run = "latest",
    criterion: Criterion = None,
    config: Config = None,
    policy: PolicyFile = None,
) -> None:
    """Say how many labels a decision needs. Nothing is drawn."""
    from oloproof.cli.judging.selection import Subject

    with home_of(config) as home:
        Subject(home, run, criterion, policy, config).show_needs()


def export(
    run: Run = "latest",
    criterion: Criterion = None,
    size: Size = None,
    seed: Seed = None,
    correct: Correct = False,
    force: Force = False,
    cases: CaseIds = None,
    failures: Failures = False,
    file: Annotated[
        Path | None, typer.Option("--out", metavar="FILE", help="A .csv, .tsv or .jsonl file.")
    ] = None,
    config: Config = None,
    policy: PolicyFile = None,
) -> None:
    """Write a sheet of cases for people to label."""
    from oloproof.cli.judging.selection import Selector, Subject
    from oloproof.labels.sheets import check_destination, write_sheet

    selector = Selector(size, seed, correct, force, cases, failures)
    with home_of(config) as home:
        subject = Subject(home, run, criterion, policy, config)
        state = subject.state
        if not (size or selector.by_hand):
            subject.show_needs()
            raise ConfigError("Choose the cases: --sample N, or else --cases or --failures.")
        name = re.sub(r"[^\w.-]", "_", subject.info.criterion)
        path = file or Path(f"labels-{state.run[-8:].lower()}-{name}.csv")
        check_destination(subject.answers, path)
        units, sample = subject.select(selector)
        rows = write_sheet(subject.answers, state, subject.evaluator, units, sample, path)
        done = len(units) - len(subject.labels.unlabelled(state, sample)) if sample else 0
    kind = "blind" if sample else "with their verdicts, so these labels will measure nothing"
    out().prose(f"Wrote {rows} case(s) to {path}, {kind}.")
    if rows < len(units):
        out().prose(f"{len(units) - rows} more have had their output erased.")
    if done:
        out().prose(f"{done} of them have a label already; a row left empty keeps it.")
    out().prose("Write pass or fail under `passed`, then:")
    out().line(f"  oloproof labels import {quote(str(path))} --by NAME")


def import_(
    file: Annotated[Path, typer.Argument(help="A sheet that `labels export` wrote.")],
    by: Annotated[
        str | None, typer.Option(metavar="NAME", help="For rows with no labelled_by.")
    ] = None,
    config: Config = None,
) -> None:
    """Store a sheet's labels: all of them, or none."""
    from oloproof.labels.labelling import record_labels, unrecorded
    from oloproof.labels.sheets import read_sheet
    from oloproof_projections.journal.executions import Answers
    from oloproof_projections.journal.labels import Labels

    with home_of(config) as home:
        answers = Answers(home.journal)
        labels = read_sheet(answers, file, by)
        if not labels:
            raise ConfigError(f"{file.name} has no label. Write pass or fail under `passed`.")
        new = unrecorded(home.journal, labels)
        record_labels(home.journal, new)
        passes, known = sum(label.passed for label in new), len(labels) - len(new)
        already = f" {known} more were in the store already." if known else ""
        out().prose(
            f"Imported {len(new)} label(s): {passes} pass, {len(new) - passes} fail.{already}"
        )
        for run, criterion in sorted({(x.place[0], x.criterion) for x in labels if x.blind}):
            given, state = Labels(home.journal, criterion), answers.state(run)
            if sample := given.correcting(run):
                out().prose(
                    f"{len(given.unlabelled(state, sample))} case(s) of the sample that corrects "
                    f"'{criterion}' still lack a label. `oloproof gate {run[-8:]}` decides by it."
                )
            if state.started.evaluators[state.definitions.index[criterion]].judge:
                out().line("To hold the judge to them:")
                out().line(
                    f"  oloproof evaluators validate {quote(criterion)} --run {run[-8:]} --by NAME"
                )
