"""What the commands that talk to a workspace share."""

from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oloproof.cli.output import Output
from oloproof.cli.shell import err, out, root_of, store_of
from oloproof.config.location import project_file
from oloproof.errors import ConfigError
from oloproof_events.vocabulary import Category
from oloproof_events.workspace import Role

if TYPE_CHECKING:
    from oloproof.config.project import ProjectConfig
    from oloproof.report.views import View
    from oloproof.store.project import ProjectStore
    from oloproof.workspace.client.connection import Connection
    from oloproof.workspace.protocol.gate import Ruling
    from oloproof_projections.run.state import RunState


def connect() -> "Connection":
    from oloproof.workspace.client.connection import Connection

    return Connection.current()


def project_settings(config: Path | None) -> "ProjectConfig | None":
    """None for a project of the SDK alone, which has no file."""
    from oloproof.config.project import read_project
    from oloproof.settings.loading import find_settings

    path = project_file(config)
    return read_project(path).value if find_settings(path) else None


def run_id(name: str, config: Path | None) -> str:
    """A whole id needs no store. Any other name is of a run here, never of someone else's."""
    from msgspec import ValidationError, convert

    from oloproof.store.project import has_store
    from oloproof_events.run import RunId

    try:
        return str(convert(name, RunId))
    except ValidationError:
        if not has_store(root_of(config)):
            raise ConfigError(
                f"There is no store here to look '{name}' up in. Give the run's whole id."
            ) from None
    with store_of(config) as store:
        return store.journal.identify(name)  # the workspace still has a run that was pruned here


def send(
    connection: "Connection", store: "ProjectStore", run: str, egress: Collection[Category]
) -> "Ruling":
    from oloproof.workspace.client import uploading
    from oloproof.workspace.protocol.runs import content_words

    project = store.journal.runs[run].opened.project
    include = uploading.allowed(connection, project, egress) if egress else []
    if capped := [category for category in egress if category not in include]:
        err().prose(f"oloproof: The workspace's owner does not take {', '.join(capped)}.")
    ruling = uploading.push_run(connection, store, run, include)
    dropped = [category for category in include if category in ruling.erased]
    err().prose(f"Pushed {run} with {content_words(include, dropped)}.")
    return ruling


def view_now(ruling: "Ruling", name: str, config: Path | None) -> "View":
    """The workspace's gate for the run asked for as `name`, held to the project as it is now.

    Only this machine can tell that the project has changed, so the workspace's page does not.
    """
    from oloproof.api import deciding, staleness
    from oloproof.store.project import has_store
    from oloproof_projections.gate.reservations import blocked_too

    view = ruling.view()
    if not has_store(root_of(config)):
        return view
    with store_of(config) as store:
        if ruling.run_id not in store.journal.runs:
            return view
        changed = staleness.changes(store, store.fold(ruling.run_id), project_file(config))
    view.stale = [change.what for change in changed]
    view.gate = blocked_too(ruling.gate, ruling.policy, deciding.blocking(name, changed))
    return view


def present(
    ruling: "Ruling", view: "View", output: Output, document: dict[str, Any], indent: int = 2
) -> int:
    """Returns the exit code. In JSON, the view's explanations follow `document`."""
    from oloproof.report.terminal.gate import show_decisions
    from oloproof.report.wording.conclusion import gate_line

    gate = view.gate
    assert gate

    def show() -> None:
        out().line(f"Workspace: {ruling.url}")
        out().line(gate_line(gate))
        show_decisions(out(), view)
        for note in view.notes:
            out().prose(note)
        for signature in ruling.signoff.signatures if ruling.signoff else ():
            out().line(f"Sign-off: {signature.line}")
        if view.is_signed_off:
            out().prose("The run may ship on these signatures. Every rule keeps its state.")
        if view.way_out:
            out().line(view.way_out)
        if ruling.signer:
            out().line(f"Signed by the runner {ruling.signer}.")
        if (own := ruling.client_gate) and own.exit_code != ruling.gate.exit_code:
            out().prose(f"Under its own policy the run said {own.release_action}.")

    document = document | {"signoff": ruling.signoff}
    output.present(view, lambda: document | view.explained(), show, indent)
    return gate.exit_code


def check_signed_in() -> None:
    """Before a run, so that nothing is paid for that could not be pushed."""
    with connect() as connection:
        who = connection.identity
    if who.role not in (Role.member, Role.owner):
        raise ConfigError(f"{who.name} is a {who.role}, and only a member or an owner can push.")


def push_and_decide(
    store: "ProjectStore", state: "RunState", project: "ProjectConfig", output: Output
) -> int:
    from oloproof.report.views import RunView

    with connect() as connection:
        ruling = send(connection, store, state.run, project.egress)

    own = RunView(state)
    own.with_content = not out().is_public
    document = own.document(verdict=ruling.gate, gate=ruling.gate, **_beside_gate(ruling))
    return present(ruling, ruling.view([state]), output, {"type": "result", **document}, indent=0)


def decide_remotely(run: str, config: Path | None, output: Output) -> int:
    from oloproof.workspace.protocol.gate import Ruling

    with connect() as connection:
        ruling = connection.inside("POST", f"/runs/{run_id(run, config)}/gate", Ruling)
    return present_gate(ruling, view_now(ruling, run, config), output)


def present_gate(ruling: "Ruling", view: "View", output: Output) -> int:
    from msgspec import structs

    assert view.gate
    return present(ruling, view, output, structs.asdict(view.gate) | _beside_gate(ruling))


def _beside_gate(ruling: "Ruling") -> dict[str, Any]:
    names = "run_id", "url", "notes", "client_gate", "signer"
    return {name: getattr(ruling, name) for name in names}
