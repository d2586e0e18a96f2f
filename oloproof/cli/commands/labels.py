"""`oloproof labels`."""

import re
from collections import Counter
from pathlib import Path
from shlex import quote
from typing import Annotated

import typer

from oloproof.cli.labelling.options import CaseIds, Correct, Criterion, Failures, Force, Seed, Size
from oloproof.cli.shell import AsJson, Config, PolicyFile, RunName, group, out, store_of
from oloproof.cli.workspace.pushing import connect, project_settings, run_id
from oloproof.errors import ConfigError


def plan(
    run: RunName = "latest",
    criterion: Criterion = None,
    config: Config = None,
    policy: PolicyFile = None,
) -> None:
    """Say how many labels a decision needs. Nothing is drawn."""
    from oloproof.cli.labelling.selection import LabelTarget

    with store_of(config) as store:
        LabelTarget(store, run, criterion, policy, config).show_needs()


def export(
    run: RunName = "latest",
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
    from oloproof.cli.labelling.selection import LabelTarget, Selector
    from oloproof.labels.sheets import check_destination, write_sheet

    selector = Selector(size, seed, correct, force, cases, failures)
    with store_of(config) as store:
        subject = LabelTarget(store, run, criterion, policy, config)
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
    out().prose(f"Write {subject.choices.wanted} under `{subject.choices.column}`, then:")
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
    from oloproof_projections.journal.executions import Executions
    from oloproof_projections.journal.labels import Labels

    with store_of(config) as store:
        answers = Executions(store.journal)
        labels = read_sheet(answers, file, by)
        if not labels:
            raise ConfigError(
                f"{file.name} has no label. Fill in its column `passed`, `rating` or `better`."
            )
        new = unrecorded(store.journal, labels)
        record_labels(store.journal, new)
        answered, known = Counter(label.value for label in new), len(labels) - len(new)
        graded = any(type(label.value) is int for label in labels)
        counts = "" if graded else f": {answered[True]} pass, {answered[False]} fail"
        notes = f" Kept {answered[None]} note(s) from rows with no label." * bool(answered[None])
        already = f" {known} more were in the store already." if known else ""
        out().prose(f"Imported {len(new) - answered[None]} label(s){counts}.{notes}{already}")
        for run, criterion in sorted({(x.place[0], x.criterion) for x in labels if x.blind}):
            given, state = Labels(store.journal, criterion), answers.state(run)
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


def notes(run: RunName = "latest", config: Config = None, as_json: AsJson = False) -> None:
    """Print the notes that people left on a run's cases, with labels and with skips."""
    from oloproof_projections.journal.labels import case_notes

    with store_of(config) as store:
        written = case_notes(store.journal, store.journal.resolve(run))
    if as_json:
        return out().json([note._asdict() for note in written])
    for note in sorted(written, key=lambda note: note[:3]):
        replicate = f" (replicate {note.replicate})" * bool(note.replicate)
        out().line(f"{note.case_id}{replicate}, {note.criterion}: {note.answer}, by {note.by}")
        out().prose(note.text, 2)
    return None if written else out().line("No case of this run has a note.")


def request(
    run: RunName = "latest",
    criterion: Criterion = None,
    size: Size = None,
    validate_only: Annotated[
        bool, typer.Option("--validate-only", help="Leave the run's interval as it is.")
    ] = False,
    force: Annotated[bool, typer.Option("--force", help="Even if too small to decide.")] = False,
    config: Config = None,
) -> None:
    """Have the workspace draw a sample for its reviewers. Without --sample, only say how many."""
    from oloproof.workspace.protocol.review import Draw, ReviewProgress, SamplePlan

    path = f"/runs/{run_id(run, config)}/sample"
    with connect() as connection:
        plan = connection.inside("GET", path, SamplePlan, criterion=criterion or "")
        for line in (*plan.needs, *plan.cautions):
            out().prose(line)
        if not size:
            return out().prose(f"Nothing was drawn. To draw, add --sample {plan.suggested}.")
        draw = Draw(plan.criterion, size, plan.can_correct and not validate_only, force)
        drawn = connection.inside("POST", path, ReviewProgress, draw)
        use = "corrects the run's interval" if drawn.corrects else "can validate the judge"
        out().prose(f"Drew {drawn.size} case(s). Once the sample closes, it {use}. Reviewers open:")
        workspace = connection.identity.workspace
        return out().line(f"  {connection.url}/w/{workspace}/review/{drawn.sample}")


def pull(
    run: Annotated[
        str | None, typer.Argument(metavar="[RUN]", help="By default, every run of the project.")
    ] = None,
    config: Config = None,
) -> None:
    """Store the labels of the workspace's closed samples here."""
    from oloproof.workspace.client.pulling import fetch_run, store_labels
    from oloproof.workspace.protocol.review import Reviewed

    named, settings = run and run_id(run, config), project_settings(config)
    with store_of(config, create=bool(settings)) as store, connect() as connection:
        journal = store.journal
        if named in journal.runs or not settings:
            own = named if named and named in journal.runs else journal.resolve("latest")
            project = journal.runs[own].opened.project
        else:
            project = settings.project
        samples = connection.inside("GET", "/labels", list[Reviewed], project=project)
        samples = [one for one in samples if not run or one.progress.run == named]
        if not samples:
            raise ConfigError(
                f"The workspace has no sample of {named if run else repr(project)}. An owner "
                "draws one on the run's page, or with `oloproof labels request`."
            )
        for one in samples:
            progress = one.progress
            name = f"'{progress.criterion}' of run {progress.run[-8:]}"
            # A fetched run may become `latest`, which only the newest run may do unasked.
            is_wanted = named or (one.of_job and progress.run > max(journal.runs, default=""))
            if one.sample and is_wanted and progress.run not in journal.runs:
                fetch_run(connection, store, progress.run)
                out().prose(f"Fetched {progress.run} from the workspace.")
            if not one.sample:
                out().prose(
                    f"The sample for {name} is still open, with {progress.left} of "
                    f"{progress.size} to go. Its labels can be pulled once it closes."
                )
            elif progress.run not in journal.runs:
                out().prose(
                    f"The labels for {name} were left, since that run is not in this store. "
                    "To fetch the run with them:"
                )
                out().line(f"  oloproof labels pull {progress.run}")
            else:
                new, corrects = store_labels(journal, one)
                had = len(one.labels) - new
                out().prose(
                    f"Pulled {new} label(s) for {name}."
                    + f" {had} were here already." * bool(had)
                    + " They correct its interval here too." * corrects
                )
                if new:
                    out().line("To hold the judge to them:")
                    out().line(
                        f"  oloproof evaluators validate {quote(progress.criterion)} "
                        f"--run {progress.run[-8:]} --by NAME"
                    )


command = group(
    "Get people's verdicts on a run's cases.", plan, export, import_, notes, request, pull
)
