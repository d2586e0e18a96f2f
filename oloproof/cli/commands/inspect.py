"""`oloproof inspect`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer
from msgspec import structs

from oloproof.cli.shell import AsJson, Config, RunName, out, store_of
from oloproof.config.location import project_file

if TYPE_CHECKING:
    from oloproof.diagnosis.tries import Try
    from oloproof.report.cases.table import CaseTable

_SHOWN = 50


def _document(
    table: "CaseTable",
    case: str | None,
    failures: bool,
    rows: Sequence[int] | None,
    limit: int,
    tries: Sequence["Try"],
) -> dict[str, Any]:
    from oloproof.report.cases.losses import loss
    from oloproof.report.classifiers import ClassifierTables
    from oloproof.report.views import RunView
    from oloproof_projections.run.cases import failed_units

    readers, more = table.readers(), dict[str, Any]()
    cases = readers[0]

    def replicates(row: int) -> dict[str, Any]:
        runs = ([sheet.case for sheet in run] for run in table.sheets(readers, row))
        return dict(zip(("replicates", "baseline_replicates"), runs, strict=False))

    if case is not None:
        more = replicates(cases.number(case))
        more["labels"] = [said._asdict() for said in table.people if said.case_id == case]
        more["calls"] = list(map(cases.model_calls, more["replicates"]))
        if tries:
            more["diagnosis"] = [
                {"run_id": t.run, "gold": t.is_gold, "case": t.view} for t in tries
            ]
    if failures:
        more["failures"] = list(map(cases.unit, failed_units(table.state)[: limit or None]))
        more["losses"] = [loss(cases, failure) for failure in more["failures"]]
    if rows is not None:
        more["matching"] = len(rows)
        more["selected"] = [
            {"id": table.state.ids[row], **replicates(row)} for row in rows[: limit or None]
        ]
    return RunView(table.state).document(**more or structs.asdict(ClassifierTables.of(cases)))


def _show_case(table: "CaseTable", case: str, tries: Sequence["Try"]) -> None:
    from oloproof.report.terminal.cases import show_case, show_try

    readers = table.readers()
    runs = zip(table.titles, table.sheets(readers, readers[0].number(case)), strict=True)
    for number, (title, sheet) in enumerate((title, one) for title, run in runs for one in run):
        if number:
            out().line()
        if title:
            out().line(f"{title}:")
        show_case(out(), sheet)
    for said in table.people:
        if said.case_id == case:
            note = f": {said.text}" * bool(said.text)
            out().prose(f"label by {said.by} ({said.criterion}: {said.answer}){note}")
    for one in tries:
        out().line()
        show_try(out(), one)


def command(
    run: RunName = "latest",
    failures: Annotated[
        bool, typer.Option("--failures", help="The cases that failed, and the worst scores.")
    ] = False,
    case: Annotated[str | None, typer.Option(metavar="ID", help="One case, in full.")] = None,
    against: Annotated[
        str | None,
        typer.Option(metavar="RUN", help="A baseline. Lists what now crashes, then the drops."),
    ] = None,
    show: Annotated[
        str,
        typer.Option(
            metavar="OUTCOME",
            help="all, failed[:CRITERION], errors, flaky, disputed or passed. With --against, "
            "also broken[:METRIC], crashing or fixed[:METRIC].",
        ),
    ] = "",
    sort: Annotated[
        str,
        typer.Option(
            metavar="ORDER",
            help="score:CRITERION, change:METRIC, latency or cost, the worst first; or dataset. "
            "A leading minus sign reverses it.",
        ),
    ] = "",
    slice: Annotated[
        str, typer.Option(metavar="NAME=VALUE", help="Only the cases of this slice.")
    ] = "",
    search: Annotated[
        str, typer.Option(metavar="WORDS", help="Only the cases that hold all of these.")
    ] = "",
    limit: Annotated[
        int | None,
        typer.Option(min=0, help="How many cases to show; 0 is all. 50, or all in JSON."),
    ] = None,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Show a run with the gate that it recorded, some of its cases, or one case."""
    from oloproof.diagnosis.tries import tries_of
    from oloproof.report.cases.table import CaseQuery, CaseTable
    from oloproof.report.classifiers import ClassifierTables
    from oloproof.report.terminal.cases import show_failures, show_selection
    from oloproof.report.terminal.classifiers import show_classifier
    from oloproof.report.terminal.run import show_run
    from oloproof.report.views import RunView
    from oloproof_projections.journal.labels import case_answers

    out().is_public = False  # this command is how one asks for content, in CI too
    with store_of(config, any_latest=not against) as store:
        if against:
            from oloproof.api.viewing import last_comparison

            table = CaseTable.of(store, last_comparison(store, run, against, project_file(config)))
        else:
            table = CaseTable(store, [store.fold(run)])
        rows = None
        table.people = case_answers(store.journal, table.state)
        if case is None and (against or show or sort or slice or search):
            outcome = show or ("failed" if failures else "broken" if against else "all")
            rows = table.select(CaseQuery("" if outcome == "all" else outcome, slice, search, sort))
        most = limit if limit is not None else 0 if as_json else _SHOWN
        tries = [] if case is None else tries_of(store, table.state, case)
        if as_json:
            out().json(_document(table, case, failures and rows is None, rows, most, tries))
        elif case is not None:
            _show_case(table, case, tries)
        elif rows is not None:
            show_selection(out(), table, rows, most)
        elif failures:
            show_failures(out(), table, most)
        else:
            show_run(out(), RunView(table.state))
            show_classifier(out(), ClassifierTables.of(table.readers()[0]))
