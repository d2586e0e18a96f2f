"""`policy`: how the workspace decides this project."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from oloproof.cli.shell import AsJson, Config, RunName, err, group, out, root_of, store_of
from oloproof.cli.workspace.pushing import connect, project_settings, run_id, send
from oloproof.errors import ConfigError
from oloproof_events.vocabulary import Category
from oloproof_events.workspace import Role

if TYPE_CHECKING:
    from oloproof.workspace.protocol.gate import ProjectSettings
    from oloproof_events.trust import Validation

NO_CONTENT = "none"


def _cap(named: list[str] | None) -> tuple[Category, ...] | None:
    from oloproof.errors import nearest

    words = {word.lower() for word in named or ()}
    for word in sorted(words - {*Category, NO_CONTENT}):
        raise ConfigError(
            f"--max-egress: there is no category '{word}'.{nearest(word, Category)} The categories "
            f"are {', '.join(Category)}; '{NO_CONTENT}' allows no content."
        )
    return tuple(category for category in Category if category in words) if words else None


def _vouched(files: list[Path], config: Path | None) -> dict[str, tuple["Validation", ...]]:
    from oloproof.config.plan import keyed_version
    from oloproof.store.validations import read_validation

    read = [read_validation(file) for file in files]
    if not read:
        return {}
    with store_of(config, create=True) as store:
        return {
            keyed_version(file.judge, store.key): tuple(e.validation for e in file.validations)
            for file in read
        }


def set_(
    file: Annotated[Path, typer.Argument(help="A release policy.")],
    like: Annotated[
        str, typer.Option(metavar="RUN", help="Pin this run's suite. It is pushed if need be.")
    ] = "latest",
    validation: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Trust this judge. Repeatable.")
    ] = None,
    require_runner: Annotated[
        bool, typer.Option("--require-runner", help="Pass only runs that a runner signed.")
    ] = False,
    max_egress: Annotated[
        list[str] | None,
        typer.Option(metavar="CATEGORY", help="Take only this content, or none. Repeatable."),
    ] = None,
    no_signoff: Annotated[
        bool, typer.Option("--no-signoff", help="Let nobody sign a blocked run off.")
    ] = False,
    config: Config = None,
) -> None:
    """Replace the workspace's policy for the project, and pin its suite. For an owner."""
    from oloproof.config.policy import Policy
    from oloproof.store.project import has_store
    from oloproof.workspace.client.uploading import within_cap
    from oloproof.workspace.protocol.gate import NewPolicy, ProjectSettings, Ruling

    policy, cap, run = Policy.read(file), _cap(max_egress), run_id(like, config)
    new = NewPolicy(
        policy=policy.value,
        like=run,
        validations=_vouched(validation or [], config),
        require_runner=require_runner,
        max_egress=cap,
        signoff=not no_signoff,
    )
    with connect() as connection:
        if (who := connection.identity).role is not Role.owner:
            raise ConfigError(f"Only an owner sets the policy, and {who.name} is a {who.role}.")
        ruling = None
        if has_store(root_of(config)):
            with store_of(config) as store:
                if run in store.journal.runs:
                    definitions, settings = store.fold(run).definitions, project_settings(config)
                    for compares in (False, True):
                        policy.check_rules(definitions.check_rule, compares=compares)
                    egress = within_cap(settings.egress if settings else (), cap)
                    ruling = send(connection, store, run, egress)
        ruling = ruling or connection.inside("POST", f"/runs/{run}/gate", Ruling)
        _show(connection.inside("PUT", "/policy", ProjectSettings, new, project=ruling.project))
    if policy.value.early_stopping and policy.value.early_stopping_seed is None:
        err().prose(
            "oloproof: The policy has no `early_stopping_seed`, so the workspace will not decide "
            "a run that stops early. Add one, here and in the policy that runs use."
        )


def _show(settings: "ProjectSettings") -> None:
    import yaml
    from msgspec import json

    in_force = settings.in_force
    if in_force is None:
        return out().prose(f"{settings.project} has no policy there. Use `oloproof policy set`.")
    cap = "any" if in_force.max_egress is None else ", ".join(in_force.max_egress) or NO_CONTENT
    for line in (
        f"Policy {in_force.number} of {settings.project}, set by {in_force.by} on "
        f"{in_force.at:%Y-%m-%d}",
        f"Pinned: the {in_force.cases} cases and the evaluators of {in_force.like}",
        f"Baseline: {settings.baseline or 'none'}",
        f"Validated judges: {', '.join(in_force.validated) or 'none'}",
        f"Runner required: {'yes' if in_force.require_runner else 'no'}",
        f"Sign-off: {'allowed' if in_force.signoff else 'turned off'}",
        f"Content taken: {cap}",
        "",
        *yaml.safe_dump(json.decode(json.encode(in_force.policy)), sort_keys=False).splitlines(),
    ):
        out().line(line)
    return None


def show(
    project: Annotated[str | None, typer.Option(help="By default, this folder's.")] = None,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Print how the workspace decides the project."""
    from oloproof.workspace.protocol.gate import ProjectSettings

    with connect() as connection:
        if not project:
            local = project_settings(config)
            project = local.project if local else connection.identity.project
        if not project:
            raise ConfigError("There is no oloproof.yaml here. Name the project with --project.")
        settings = connection.inside("GET", "/policy", ProjectSettings, project=project)
    return out().json(settings) if as_json else _show(settings)


def _act(name: str, config: Path | None, path: str, body: object = None) -> str:
    from oloproof.workspace.protocol.api import Done

    with connect() as connection:
        run = run_id(name, config)
        connection.inside("POST", f"/runs/{run}/{path}", Done, body)
    return run


def baseline(run: RunName, config: Config = None) -> None:
    """Decide comparison rules against this pushed run. For an owner or a --promote token."""
    out().line(f"The baseline is {_act(run, config, 'baseline')}.")


def accept(run: RunName, config: Config = None) -> None:
    """Pin this pushed run's suite and evaluators, under the same policy. For an owner."""
    out().line(f"Pinned the suite of {_act(run, config, 'pin')}.")


def supersede(
    run: RunName,
    reason: Annotated[str, typer.Option(help="Why. It goes in the audit trail.")],
    config: Config = None,
) -> None:
    """Stop a run's FAIL from standing against other runs of its commit. For an owner."""
    from oloproof.workspace.protocol.gate import Supersession

    out().line(f"Superseded {_act(run, config, 'supersession', Supersession(reason))}.")


command = group("How the workspace decides this project.", set_, show, baseline, accept, supersede)
