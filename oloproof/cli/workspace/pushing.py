"""What the commands that talk to a workspace share."""

from collections.abc import Callable, Collection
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
        return store.journal.resolve(name)


def send(
    connection: "Connection", store: "ProjectStore", run: str, egress: Collection[Category]
) -> "Ruling":
    from oloproof.workspace.client import uploading

    project = store.journal.runs[run].opened.project
    include = uploading.allowed(connection, project, egress) if egress else []
    if capped := [category for category in egress if category not in include]:
        err().prose(f"oloproof: The workspace's owner does not take {', '.join(capped)}.")
    ruling = uploading.push_run(connection, store, run, include)
    err().prose(f"Pushed {run} with {', '.join(include) or 'no content'}.")
    return ruling


def present(ruling: "Ruling", output: Output, document: Callable[[], Any], indent: int = 2) -> None:
    from oloproof.report.terminal.gate import gate_line, show_decisions

    view = ruling.view()

    def show() -> None:
        out().line(f"Workspace: {ruling.url}")
        out().line(gate_line(ruling.gate))
        show_decisions(out(), view)
        for note in ruling.notes:
            out().prose(note)
        if (own := ruling.client_gate) and own.exit_code != ruling.gate.exit_code:
            out().prose(f"Under its own policy the run said {own.release_action}.")

    output.present(view, document, show, indent)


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

    def document() -> dict[str, Any]:
        ours = {"verdict": ruling.gate, "gate": ruling.gate, **_beside_gate(ruling)}
        return {"type": "result", **RunView(state).document(**ours)}

    present(ruling, output, document, indent=0)
    return ruling.gate.exit_code


def decide_remotely(run: str, config: Path | None, output: Output) -> int:
    from msgspec import structs

    from oloproof.workspace.protocol.gate import Ruling

    with connect() as connection:
        ruling = connection.inside("POST", f"/runs/{run_id(run, config)}/gate", Ruling)
    present(ruling, output, lambda: structs.asdict(ruling.gate) | _beside_gate(ruling))
    return ruling.gate.exit_code


def _beside_gate(ruling: "Ruling") -> dict[str, Any]:
    return {name: getattr(ruling, name) for name in ("run_id", "url", "notes", "client_gate")}
