"""`oloproof runs`."""

from typing import Annotated, Any

import typer

from oloproof.cli.shell import AsJson, Config, out, root_of, store_of


def command(
    config: Config = None,
    limit: Annotated[int, typer.Option(min=0, help="How many to list; 0 is all.")] = 20,
    as_json: AsJson = False,
) -> None:
    """List the runs, newest first."""
    from oloproof.store.project import has_store

    entries = []
    if has_store(root_of(config)):
        with store_of(config) as store:
            entries = list(reversed(store.journal.runs.values()))
    rows: list[dict[str, Any]] = [
        {
            "run_id": entry.opened.run,
            "started": entry.opened.at,
            "project": entry.opened.project,
            "system": entry.opened.system,
            "system_version": entry.opened.version,
            "cases": entry.opened.cases,
            "imported": entry.opened.imported,
            "rejudges": entry.opened.rejudges,
            "status": entry.closed.status if entry.closed else "RUNNING",
            "release_action": entry.closed and entry.closed.release_action,
            "exit_code": entry.closed and entry.closed.exit_code,
            "head": entry.closed and entry.closed.head.hex(),
        }
        for entry in entries[: limit or None]
    ]
    if as_json:
        return out().json(rows)
    if not rows:
        return out().line("No run yet. Make one with `oloproof run`.")
    out().table(
        ["Run", "Started", "System", "Cases", "Status", "Gate"],
        [
            [
                row["run_id"],
                f"{row['started'].astimezone():%Y-%m-%d %H:%M}",
                f"{row['system']} {row['system_version'] or ''}".strip()
                + " (imported)" * row["imported"]
                + (f" ({row['rejudges'][-8:]} judged again)" if row["rejudges"] else ""),
                str(row["cases"]),
                row["status"],
                f"{row['release_action']} (exit {row['exit_code']})"
                if row["release_action"]
                else "",
            ]
            for row in rows
        ],
    )
    if len(rows) < len(entries):
        out().line(f"And {len(entries) - len(rows)} older; --limit 0 lists all.")
    return None
