"""`oloproof admin`."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from oloproof.cli.shell import err, out
from oloproof.cli.workspace.serving import DataFolder, data_folder
from oloproof.errors import ConfigError
from oloproof_events.workspace import Role

if TYPE_CHECKING:
    from oloproof.workspace.storage.site import Site
    from oloproof.workspace.storage.workspace import Workspace


BY = "server:admin"


_FORMS = (
    "workspace add NAME",
    "workspace list",
    "member add NAME --role ROLE",
    "member remove NAME",
    "member list",
    "token create --name NAME --role ROLE",
    "token revoke NAME",
    "token list",
    "backup FOLDER",
    "verify",
)


def command(
    words: Annotated[list[str], typer.Argument(metavar="WHAT", help=f"{'; '.join(_FORMS)}.")],
    data: DataFolder = None,
    workspace: Annotated[
        str | None, typer.Option(help="Needed once the server has several.")
    ] = None,
    role: Annotated[Role, typer.Option(case_sensitive=False, help="To give.")] = Role.member,
    name: Annotated[str | None, typer.Option(help="Of the member or the token.")] = None,
    project: Annotated[str | None, typer.Option(help="Bind the token to this project.")] = None,
    promote: Annotated[
        bool, typer.Option("--promote", help="Let the token set the baseline.")
    ] = False,
) -> None:
    """On the server's machine: workspaces, members, tokens and backups."""
    from oloproof.workspace.accounts import members, tokens
    from oloproof.workspace.storage.site import Site

    with closing(Site(data_folder(data))) as site:
        match [*words, name] if name else words:
            case ["workspace", "add", named]:
                out().line(f"Added the workspace {site.add(named, BY).name}.")
            case ["workspace", "list"]:
                for found in site.names():
                    out().line(found)
            case ["member", "add", named]:
                secret = members.invite(_chosen(site, workspace), BY, named, role)
                err().prose(
                    f"This link sets their password once, in {members.INVITATION_DAYS} days:"
                )
                out().line(f"{site.address}/join/{secret}")
            case ["member", "remove", named]:
                members.remove(_chosen(site, workspace), BY, named)
                out().line(f"Removed {named}, and ended their sign-ins.")
            case ["member", "list"]:
                people = members.listed(_chosen(site, workspace))
                rows = [[m.name, m.role, "joined" if m.joined else "invited"] for m in people]
                out().table(["Member", "Role", "Status"], rows)
            case ["token", "create", named]:
                if project == "":
                    raise ConfigError("--project is empty. Name the project, or leave it out.")
                space = _chosen(site, workspace)
                out().line(tokens.create(space, BY, named, role, project, promote))
            case ["token", "revoke", named]:
                tokens.revoke(_chosen(site, workspace), BY, named)
                out().line(f"Revoked {named}.")
            case ["token", "list"]:
                rows = [
                    [t.token, t.role, t.project or "(any)", "yes" if t.promote else "no"]
                    for t in tokens.listed(_chosen(site, workspace))
                ]
                out().table(["Token", "Role", "Project", "Promotes"], rows)
            case ["backup", target]:
                _names(site)
                site.back_up(Path(target))
                out().line(f"Backed up to {target}. `oloproof serve --data {target}` runs on it.")
            case ["verify"]:
                _verify(site, [workspace] if workspace else _names(site))
            case _:
                forms = "".join(f"\n  oloproof admin {form}" for form in _FORMS)
                raise ConfigError(f"`admin {' '.join(words)}` is none of these:{forms}")


def _names(site: "Site") -> list[str]:
    if names := site.names():
        return names
    raise ConfigError(
        f"{site.folder} has no workspace. Check --data, or add one with `oloproof admin workspace "
        "add NAME`."
    )


def _chosen(site: "Site", named: str | None) -> "Workspace":
    names = [named] if named else _names(site)
    if len(names) > 1:
        raise ConfigError(f"Say which workspace with --workspace: {', '.join(names)}.")
    return site.get(names[0])


def _verify(site: "Site", names: list[str]) -> None:
    from oloproof.store.verifying import verify_store

    for space in map(site.get, names):
        runs = sum(1 for _ in verify_store(space.writer))
        out().line(f"{space.name}: {runs} run(s) verify. Head: {space.writer.journal.head.hex()}")
