"""`oloproof replay`."""

from typing import Annotated

import typer

from oloproof.cli.evidence import named_evidence
from oloproof.cli.shell import AsJson, Config, out
from oloproof.errors import ConfigError


def command(
    target: Annotated[
        str, typer.Argument(metavar="RUN|BUNDLE", help="A run, or an exported file.")
    ] = "latest",
    at: Annotated[
        int | None, typer.Option(metavar="SEQ", min=1, help="Stop after this event.")
    ] = None,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Rebuild a run's metrics and gate from its events alone."""
    from oloproof.report.terminal.run import show_run
    from oloproof.report.views import RunView
    from oloproof_projections.audit import check_conclusions
    from oloproof_projections.gate.release import replayed

    with named_evidence(target, config) as (evidence, _):
        state = evidence.fold(upto=at)
    if at and at > state.length:
        raise ConfigError(f"--at is {at}, but the run has {state.length} events.")
    view = RunView(state, check_conclusions(state) if state.sealed else replayed(state))
    if as_json:
        return out().json(view.document(withheld=evidence.absences.withheld))
    show_run(out(), view)
    if evidence.absences.withheld:
        out().prose(f"Withheld: {', '.join(evidence.absences.withheld)}")
    return None
