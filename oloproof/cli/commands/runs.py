"""`oloproof runs`."""

from datetime import datetime
from itertools import islice
from typing import Annotated

import typer

from oloproof.cli.shell import AsJson, Config, out, root_of, store_of
from oloproof_events.vocabulary import Action, LocalAction


def command(
    config: Config = None,
    limit: Annotated[int, typer.Option(min=0, help="How many to list; 0 is all.")] = 20,
    name: Annotated[
        str | None, typer.Option(help="Those with this in their name, or their system's.")
    ] = None,
    param: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Those with this parameter.")
    ] = None,
    gate: Annotated[
        LocalAction | None, typer.Option(case_sensitive=False, help="Those with this gate.")
    ] = None,
    sweep: Annotated[
        str | None, typer.Option(metavar="RUN", help="Those of this run's sweep, or of `latest`.")
    ] = None,
    since: Annotated[
        datetime | None, typer.Option(metavar="DATE", help="Those started on or after this.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the runs, newest first, with what each was and scored."""
    from oloproof.api.listing import RunFilter, listed_runs
    from oloproof.cli.run_table import as_shown, show_runs
    from oloproof.settings.assignments import read_assignments
    from oloproof.store.project import has_store
    from oloproof_projections.journal.sweeps import resolve_sweep

    params, rows, stored, pruned = read_assignments(param or (), "--param"), [], 0, 0
    if has_store(root_of(config)):
        with store_of(config) as store:
            of_sweep = resolve_sweep(store.journal, sweep) if sweep else None
            action = Action(gate) if gate else None
            wanted = RunFilter(name=name, params=params, gate=action, sweep=of_sweep, since=since)
            rows = list(islice(listed_runs(store, wanted), limit + 1 if limit else None))
            stored = len(store.journal.runs)
            pruned = len(store.journal.entries) - stored
    shown = rows[: limit or None]
    if as_json:
        return out().json(list(map(as_shown, shown)))
    if not rows:
        none = "No run yet. Make one with `oloproof run`."
        return out().line(f"None of the {stored} run(s) fits." if stored else none)
    show_runs(shown)
    if len(shown) < len(rows):
        more = f"{stored - len(shown)} older" if wanted == RunFilter() else "more"
        out().line(f"And {more}; --limit 0 lists all.")
    elif pruned:
        out().line(f"{pruned} more run(s) were pruned.")
    return None
