"""`oloproof prune`."""

import sys
from collections import Counter
from typing import TYPE_CHECKING, Annotated

import typer

from oloproof.cli.shell import AsJson, Config, out, store_of
from oloproof.errors import ConfigError

if TYPE_CHECKING:
    from oloproof.api.pruning import Pruned
    from oloproof.store.project import ProjectStore

_LISTED = 10
_WHY = {
    "live": "still running",
    "newest": "newest",
    "recent": "not old enough",
    "baseline": "named as a baseline",
    "labelled": "needed by labels",
    "validated": "with a validated judge",
    "needed": "needed by a kept run",
    "reusable": "that a live run may be reusing",
}


def _size(size: int) -> str:
    return f"{size / 1e3:,.0f} kB" if size < 1e6 else f"{size / 1e6:,.1f} MB"


def _show(store: "ProjectStore", plan: "Pruned") -> None:
    out().line(f"This removes {len(plan.runs)} run(s):" if plan.runs else "No run is to be pruned.")
    newest_first = [store.journal.entries[run].opened for run in plan.runs[: -_LISTED - 1 : -1]]
    for run in newest_first:
        name = run.name or f"{run.system} {run.version or ''}".strip()
        out().line(f"  {run.run}  {run.at.astimezone():%Y-%m-%d %H:%M}  {name}")
    if len(plan.runs) > _LISTED:
        out().line(f"  and {len(plan.runs) - _LISTED} older; --json lists all")
    reasons = ", ".join(f"{n} {_WHY[why]}" for why, n in Counter(plan.kept.values()).most_common())
    out().prose(f"{len(plan.kept)} run(s) stay{reasons and ': '}{reasons}.")
    if plan.traces:
        out().line(f"This removes the traces that came in on {len(plan.traces)} day(s).")
    if plan.remains:
        out().prose(
            f"The cache keeps the results that it needs of {len(plan.remains)} pruned run(s)."
        )


def command(
    keep: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=0,
            help="Keep each project's newest N runs: by default 20, or with --older-than, 1. "
            "The newest always stays.",
        ),
    ] = None,
    older_than: Annotated[
        str | None,
        typer.Option(
            metavar="AGE", help="Remove only runs older than this, and traces too: 30d, 12h, 2w."
        ),
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Remove old runs that nothing needs, and shrink the store. The cache survives."""
    from oloproof.api.pruning import Pruning

    with store_of(config) as store:
        pruning = Pruning(store, keep, older_than)
        if as_json:
            return out().json(pruning.carry_out() if yes else pruning.outcome())
        _show(store, pruning.outcome())
        if not yes:
            if not (pruning.runs or pruning.traces):
                return None
            if not sys.stdin.isatty():
                return out().line("Nothing was removed. Add --yes to do it.")
            if not typer.confirm("Remove them for good?", err=True):
                raise ConfigError("Nothing was removed. Answer y, or pass --yes.")
        pruned = pruning.carry_out()
    sizes = f"{_size(pruned.bytes_before)} to {_size(pruned.bytes_after or 0)}"
    days = f" and {len(pruned.traces)} day(s) of traces" * bool(pruned.traces)
    if pruned.runs or days or pruned.bytes_after != pruned.bytes_before:
        out().line(f"Pruned {len(pruned.runs)} run(s){days}. The store went from {sizes}.")
    return None
