"""`oloproof inspect`."""

from typing import Annotated, Any

import typer
from msgspec import structs

from oloproof.cli.shell import AsJson, Config, RunName, out, store_of


def command(
    run: RunName = "latest",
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
    from oloproof.report.cases import CaseSheet
    from oloproof.report.classifiers import ClassifierTables
    from oloproof.report.losses import loss
    from oloproof.report.terminal.cases import show_case, show_failures
    from oloproof.report.terminal.classifiers import show_classifier
    from oloproof.report.terminal.run import show_run
    from oloproof.report.views import RunView
    from oloproof_projections.run.cases import Cases, failed_units

    out().is_public = False  # this command is how one asks for content, in CI too
    with store_of(config, any_latest=True) as store:
        state = store.fold(run)
        cases = Cases(store, state)
        if as_json:
            more: dict[str, Any] = {}
            if case is not None:
                more["replicates"] = cases.named(case)
                more["calls"] = list(map(cases.model_calls, more["replicates"]))
            if failures:
                more["failures"] = list(map(cases.unit, failed_units(state)[: limit or None]))
                more["losses"] = [loss(cases, failure) for failure in more["failures"]]
            if not more:
                more = structs.asdict(ClassifierTables.of(cases))
            out().json(RunView(state).document(**more))
        elif case is not None:
            for number, replicate in enumerate(cases.named(case)):
                if number:
                    out().line()
                show_case(out(), CaseSheet(cases, replicate))
        elif failures:
            show_failures(out(), cases, 50 if limit is None else limit)
        else:
            show_run(out(), RunView(state))
            show_classifier(out(), ClassifierTables.of(cases))
