"""`oloproof signoff`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from oloproof.cli.output import Output
from oloproof.cli.shell import AsJson, Config, RunName, err
from oloproof.cli.workspace.pushing import connect, present_gate, run_id
from oloproof.errors import ConfigError

if TYPE_CHECKING:
    from oloproof.workspace.protocol.gate import Ruling


def _seen(ruling: "Ruling") -> str:
    """Show what a signature would waive, ask whoever is at the terminal, and name that evidence."""
    from oloproof.report.wording.signoff import waiver

    assert ruling.signoff
    view = ruling.view()
    err().prose(f"Signing {ruling.run_id} off, under policy {ruling.signoff.policy}, waives:")
    for row in (view.without_content() if err().is_public else view).blocking:
        err().prose(waiver(row), 2)
    try:
        agreed = not sys.stdin.isatty() or typer.confirm("Sign it off?", err=True)
    except typer.Abort:
        agreed = False
    if not agreed:
        raise ConfigError("Nothing was signed.")
    return ruling.signoff.evidence


def command(
    run: RunName,
    reason: Annotated[
        str | None, typer.Option(help="Why it may ship. Whoever sees the gate sees this.")
    ] = None,
    evidence: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Sign only if this, from `gate --remote`, still holds."),
    ] = None,
    withdraw: Annotated[bool, typer.Option("--withdraw", help="Take your signature back.")] = False,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Let a blocked run ship. Two members other than its pusher must."""
    from oloproof.workspace.protocol.gate import MAX_REASON, NewSignoff, Ruling

    if withdraw and (reason, evidence) != (None, None):
        raise ConfigError("--withdraw takes no --reason or --evidence.")
    if not (withdraw or (reason and reason.strip())):
        raise ConfigError("Say why the run may ship although it is blocked, with --reason.")
    if reason and len(reason) > MAX_REASON:
        raise ConfigError(f"--reason has {len(reason):,} characters. Keep it to {MAX_REASON}.")
    if reason and reason != reason.encode(errors="replace").decode():
        raise ConfigError("--reason is not valid UTF-8. Check the terminal's encoding.")
    with connect() as connection:
        path = f"/runs/{run_id(run, config)}"
        if reason is None:
            ruling = connection.inside("DELETE", f"{path}/signoff", Ruling)
        else:
            if evidence is None:
                ruling = connection.inside("POST", f"{path}/gate", Ruling)
                ruling.check_may_sign(connection.identity.name)
                evidence = _seen(ruling)
            new = NewSignoff(reason, evidence)
            ruling = connection.inside("POST", f"{path}/signoff", Ruling, new)
    err().line("Your signature is withdrawn." if withdraw else "You have signed.")
    present_gate(ruling, ruling.view(), Output(as_json))
