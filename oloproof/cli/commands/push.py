"""`oloproof push`."""

from collections.abc import Collection
from typing import Annotated

import typer

from oloproof.cli.output import Junit, Output, Summary
from oloproof.cli.shell import AsJson, Config, out, store_of
from oloproof.cli.workspace.pushing import (
    connect,
    present,
    project_settings,
    send,
    view_now,
)
from oloproof.errors import ConfigError
from oloproof_events.vocabulary import Category

ALWAYS_LEAVES = (
    "Case ids always leave, as do verdicts, timings, usage, the policy, the commit and branch, "
    "large slices' values, and the names of the project, the system and the metrics."
)


def _preview(runs: list[str], egress: Collection[Category], as_json: bool) -> None:
    if as_json:
        sent, withheld = ([c for c in Category if (c in egress) is way] for way in (True, False))
        return out().json({"runs": runs, "sent": sent, "withheld": withheld})
    out().prose(f"Nothing was sent. A push of {' and '.join(runs)} would treat content so:")
    for category in Category:
        out().line(f"  {category}: {'sent' if category in egress else 'withheld'}")
    return out().prose(f"{ALWAYS_LEAVES} `egress` in oloproof.yaml lists what is sent.")


def command(
    target: Annotated[
        str, typer.Argument(metavar="RUN|COMPARISON", help="A run, or a comparison's id.")
    ] = "latest",
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what would leave, and send nothing.")
    ] = False,
    gate: Annotated[bool, typer.Option("--gate", help="Exit by the workspace's gate.")] = False,
    config: Config = None,
    as_json: AsJson = False,
    summary: Summary = None,
    junit: Junit = None,
) -> int:
    """Send a run to the workspace, with only the content that `egress` lists."""
    from oloproof.workspace.protocol.gate import Ruling
    from oloproof.workspace.protocol.runs import Pair
    from oloproof_projections.journal.preferences import preference_runs

    output, settings = Output(as_json, summary, junit), project_settings(config)
    egress = settings.egress if settings else ()
    if dry_run and gate:
        raise ConfigError("--dry-run asks the workspace nothing, so it has no gate. Choose one.")
    with store_of(config) as store:
        pair = store.journal.comparison(target)
        runs = [pair.baseline.run, pair.candidate.run] if pair else [store.journal.resolve(target)]
        judged = preference_runs(store.journal, runs[-1])
        if dry_run:
            _preview([*judged, *runs], egress, as_json)
            return 0
        with connect() as connection:
            for run in (*judged, *runs):
                ruling = send(connection, store, run, egress)
            if pair:
                ruling = connection.inside(
                    "POST", f"/runs/{run}/comparisons", Ruling, Pair(runs[0])
                )
    view = view_now(ruling, target, config)
    code = present(
        ruling, view, output, {"url": ruling.url, "gate": view.gate, "notes": ruling.notes}
    )
    return code if gate else 0
