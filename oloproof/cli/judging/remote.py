"""`labels request` and `labels pull`: labels from a workspace's reviewers."""

from shlex import quote
from typing import Annotated

import typer

from oloproof.cli.judging.options import Criterion, Size
from oloproof.cli.shell import Config, Run, home_of, out
from oloproof.cli.workspace.pushing import connect, run_id
from oloproof.errors import ConfigError


def request(
    run: Run = "latest",
    criterion: Criterion = None,
    size: Size = None,
    validate_only: Annotated[
        bool, typer.Option("--validate-only", help="Leave the run's interval as it is.")
    ] = False,
    force: Annotated[bool, typer.Option("--force", help="Even if too small to decide.")] = False,
    config: Config = None,
) -> None:
    """Have the workspace draw a sample for its reviewers. Without --sample, only say how many."""
    from oloproof.workspace.review_protocol import Draw, Plan, Progress

    path = f"/runs/{run_id(run, config)}/sample"
    with connect() as connection:
        plan = connection.inside("GET", path, Plan, criterion=criterion or "")
        for line in (*plan.needs, *plan.cautions):
            out().prose(line)
        if not size:
            return out().prose(f"Nothing was drawn. To draw, add --sample {plan.suggested}.")
        draw = Draw(plan.criterion, size, plan.can_correct and not validate_only, force)
        drawn = connection.inside("POST", path, Progress, draw)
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
    from oloproof.workspace.client.pulling import store_labels
    from oloproof.workspace.review_protocol import Reviewed

    with home_of(config) as home, connect() as connection:
        journal = home.journal
        named = journal.resolve(run or "latest")
        project = journal.runs[named].opened.project
        found = connection.inside("GET", "/labels", list[Reviewed], project=project)
        found = [one for one in found if not run or one.progress.run == named]
        if not found:
            raise ConfigError(
                f"The workspace has no sample of {named if run else repr(project)}. An owner "
                "draws one on the run's page, or with `oloproof labels request`."
            )
        for one in found:
            progress = one.progress
            name = f"'{progress.criterion}' of run {progress.run[-8:]}"
            if not one.sample:
                out().prose(
                    f"The sample for {name} is still open, with {progress.left} of "
                    f"{progress.size} to go. Its labels can be pulled once it closes."
                )
            elif progress.run not in journal.runs:
                out().prose(
                    f"The labels for {name} were left, since that run is not in this store. "
                    "Import its bundle, and pull again."
                )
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
