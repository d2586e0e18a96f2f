"""`oloproof admin`. Each option may stand before the subcommand, between its words or after it."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperGroup

from oloproof.cli.shell import err, guarded, out
from oloproof.cli.workspace.serving import DataFolder, data_folder
from oloproof.errors import ConfigError
from oloproof_events.workspace import Role

if TYPE_CHECKING:
    from oloproof.workspace.storage.site import Site
    from oloproof.workspace.storage.workspace import Workspace

BY = "server:admin"

WorkspaceName = Annotated[
    str | None, typer.Option("--workspace", help="Needed once the server has several.")
]
IgnoredWorkspace = Annotated[str | None, typer.Option("--workspace", hidden=True)]
"""Where the command covers the whole server, so that a script can pass the option to all."""
NameArgument = Annotated[str | None, typer.Argument(metavar="NAME", show_default=False)]
NameOption = Annotated[str | None, typer.Option("--name", help="In place of the argument NAME.")]


class _OptionsAnywhere(TyperGroup):
    """Moves the options that come before a subcommand's name to after it, where they belong."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        options = 0
        while options < len(args) and args[options].startswith("--"):
            is_whole = "=" in args[options] or args[options] in ("--promote", "--help")
            options += 1 if is_whole else 2
        named = args[options : options + 1]
        return super().parse_args(
            ctx, [*named, *args[:options], *args[options + 1 :]] if named else args
        )


def _group(help: str) -> typer.Typer:
    return typer.Typer(cls=_OptionsAnywhere, help=help, no_args_is_help=True)


command = _group("On the server's machine: workspaces, members, tokens and backups.")
_workspaces = _group("Add and list workspaces.")
_members = _group("Add, remove and list the people of a workspace.")
_tokens = _group("Create, revoke and list the tokens of a workspace.")
command.add_typer(_workspaces, name="workspace")
command.add_typer(_members, name="member")
command.add_typer(_tokens, name="token")


def _site(data: Path | None) -> "closing[Site]":
    from oloproof.workspace.storage.site import Site

    return closing(Site(data_folder(data)))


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


@contextmanager
def _opened(data: Path | None, workspace: str | None) -> Iterator["Workspace"]:
    with _site(data) as site:
        yield _chosen(site, workspace)


def _one_name(argument: str | None, option: str | None) -> str:
    if argument and option:
        raise ConfigError("The name is given twice. Give either NAME or --name.")
    if name := argument or option:
        return name
    raise ConfigError("Give a name, as the argument NAME or with --name.")


@_workspaces.command("add")
@guarded
def add_workspace(
    argument: NameArgument = None,
    name: NameOption = None,
    data: DataFolder = None,
    workspace: IgnoredWorkspace = None,
) -> None:
    """Add a workspace, with a store of its own."""
    with _site(data) as site:
        out().line(f"Added the workspace {site.add(_one_name(argument, name), BY).name}.")


@_workspaces.command("list")
@guarded
def list_workspaces(data: DataFolder = None, workspace: IgnoredWorkspace = None) -> None:
    """Print each workspace's name."""
    with _site(data) as site:
        for name in site.names():
            out().line(name)


@_members.command("add")
@guarded
def add_member(
    argument: NameArgument = None,
    name: NameOption = None,
    role: Annotated[
        Role | None,
        typer.Option(case_sensitive=False, help="By default member, or the role that they have."),
    ] = None,
    data: DataFolder = None,
    workspace: WorkspaceName = None,
) -> None:
    """Print a link that sets a person's password. It also replaces a lost password."""
    from oloproof.workspace.accounts import members

    name = _one_name(argument, name)
    with _site(data) as site:
        space = _chosen(site, workspace)
        before = members.role_of(space, name)
        secret = members.set_up(space, BY, name, role)
        if before:
            now = f"Their role is now {role}." if role not in (None, before) else "That stays."
            err().prose(f"{name} was a member already, with the role {before}. {now}")
        err().prose(f"This link sets their password once, in {members.INVITATION_DAYS} days:")
        out().line(f"{site.address}/join/{secret}")


@_members.command("remove")
@guarded
def remove_member(
    argument: NameArgument = None,
    name: NameOption = None,
    data: DataFolder = None,
    workspace: WorkspaceName = None,
) -> None:
    """Remove a member, and end their sign-ins."""
    from oloproof.workspace.accounts import members

    name = _one_name(argument, name)
    with _opened(data, workspace) as space:
        members.remove(space, BY, name)
    out().line(f"Removed {name}, and ended their sign-ins.")


@_members.command("list")
@guarded
def list_members(data: DataFolder = None, workspace: WorkspaceName = None) -> None:
    """Print each member with their role."""
    from oloproof.workspace.accounts import members

    with _opened(data, workspace) as space:
        rows = [[m.name, m.role, m.status] for m in members.listed(space)]
    out().table(["Member", "Role", "Status"], rows)


@_tokens.command("create")
@guarded
def create_token(
    argument: NameArgument = None,
    name: NameOption = None,
    role: Annotated[Role, typer.Option(case_sensitive=False, help="Its role.")] = Role.member,
    project: Annotated[str | None, typer.Option(help="Bind it to this project.")] = None,
    promote: Annotated[bool, typer.Option("--promote", help="Let it set the baseline.")] = False,
    data: DataFolder = None,
    workspace: WorkspaceName = None,
) -> None:
    """Print a new token, once."""
    from oloproof.workspace.accounts import tokens

    if project == "":
        raise ConfigError("--project is empty. Name the project, or leave it out.")
    with _opened(data, workspace) as space:
        out().line(tokens.create(space, BY, _one_name(argument, name), role, project, promote))
        if unknown := tokens.unknown_project(space, project):
            err().prose(f"oloproof: {unknown} The token works only for that very name.")


@_tokens.command("revoke")
@guarded
def revoke_token(
    argument: NameArgument = None,
    name: NameOption = None,
    data: DataFolder = None,
    workspace: WorkspaceName = None,
) -> None:
    """Stop a token from working."""
    from oloproof.workspace.accounts import tokens

    name = _one_name(argument, name)
    with _opened(data, workspace) as space:
        tokens.revoke(space, BY, name)
    out().line(f"Revoked {name}.")


@_tokens.command("list")
@guarded
def list_tokens(data: DataFolder = None, workspace: WorkspaceName = None) -> None:
    """Print each token's name and role, and never its secret."""
    from oloproof.workspace.accounts import tokens

    with _opened(data, workspace) as space:
        rows = [
            [token.token, token.role, token.project or "(any)", "yes" if token.promote else "no"]
            for token in tokens.listed(space)
        ]
    out().table(["Token", "Role", "Project", "Promotes"], rows)


@command.command()
@guarded
def backup(
    folder: Annotated[Path, typer.Argument(help="A new folder.")],
    data: DataFolder = None,
    workspace: IgnoredWorkspace = None,
) -> None:
    """Copy every workspace as of one moment, while pushes go on."""
    with _site(data) as site:
        _names(site)
        site.back_up(folder)
    out().line(f"Backed up to {folder}. `oloproof serve --data {folder}` runs on it.")


@command.command()
@guarded
def verify(data: DataFolder = None, workspace: WorkspaceName = None) -> None:
    """Check every run and the journal, and print the journal's head."""
    from oloproof.store.verifying import verify_store

    with _site(data) as site:
        for space in map(site.get, [workspace] if workspace else _names(site)):
            runs = sum(1 for _ in verify_store(space.writer))
            head = space.writer.journal.head.hex()
            out().line(f"{space.name}: {runs} run(s) verify. Head: {head}")
