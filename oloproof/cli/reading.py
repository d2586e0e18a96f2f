"""`runs` and `inspect`."""

from typing import Annotated, Any

import typer

from oloproof.cli.shell import AsJson, Config, Run, home_of, out, root_of


def runs(
    config: Config = None,
    limit: Annotated[int, typer.Option(min=0, help="How many to list; 0 is all.")] = 20,
    as_json: AsJson = False,
) -> None:
    """List the runs, newest first."""
    from oloproof.store.project import has_store

    entries = []
    if has_store(root_of(config)):
        with home_of(config) as home:
            entries = list(reversed(home.journal.runs.values()))
    rows: list[dict[str, Any]] = [
        {
            "run_id": entry.opened.run,
            "started": entry.opened.at,
            "project": entry.opened.project,
            "system": entry.opened.system,
            "system_version": entry.opened.version,
            "cases": entry.opened.cases,
            "imported": entry.opened.imported,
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
                + " (imported)" * row["imported"],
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


def inspect(
    run: Run = "latest",
    failures: Annotated[
        bool, typer.Option("--failures", help="The cases that failed, errored or did not finish.")
    ] = False,
    case: Annotated[str | None, typer.Option(metavar="ID", help="One case, in full.")] = None,
    limit: Annotated[
        int | None,
        typer.Option(min=0, help="How many failures to show; 0 is all. 50, or all in JSON."),
    ] = None,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Show a run with the gate that it recorded, its failures, or one case."""
    from oloproof.report.case_text import show_case, show_failures
    from oloproof.report.losses import loss
    from oloproof.report.run_text import show_run
    from oloproof.report.table_text import show_classes, show_predictive
    from oloproof.report.tables import class_reports, predictive_tables
    from oloproof.report.views import RunView
    from oloproof_projections.run.cases import Cases, failed_units

    with home_of(config) as home:
        state = home.fold(run)
        cases = Cases(home.store, state)
        if as_json:
            more: dict[str, Any] = {}
            if case is not None:
                more["replicates"] = cases.named(case)
            if failures:
                more["failures"] = list(map(cases.unit, failed_units(state)[: limit or None]))
                more["losses"] = [loss(cases, failure) for failure in more["failures"]]
            if not more:
                more = {
                    "predictive": predictive_tables(cases),
                    "class_reports": class_reports(cases),
                }
            out().json(RunView(state).document(**more))
        elif case is not None:
            for at, replicate in enumerate(cases.named(case)):
                if at:
                    out().line()
                show_case(out(), cases, replicate)
        elif failures:
            show_failures(out(), cases, 50 if limit is None else limit)
        else:
            show_run(out(), RunView(state))
            if tables := predictive_tables(cases):
                show_predictive(out(), tables)
            for report in class_reports(cases):
                show_classes(out(), report)
