"""`oloproof gate`."""

from typing import Annotated

import typer

from oloproof.cli.output import Junit, Output, Summary
from oloproof.cli.shell import (
    AsJson,
    Config,
    PolicyFile,
    RunName,
    out,
    root_of,
    store_of,
)
from oloproof.config.location import project_file
from oloproof.errors import ConfigError


def command(
    run: RunName = "latest",
    config: Config = None,
    policy: PolicyFile = None,
    remote: Annotated[
        bool, typer.Option("--remote", help="Ask the workspace, under its own policy.")
    ] = False,
    as_json: AsJson = False,
    summary: Summary = None,
    junit: Junit = None,
) -> int:
    """Check a stored run and decide it again, calling nothing."""

    from oloproof.api import viewing
    from oloproof.config.policy import Policy
    from oloproof.report.terminal.run import show_run

    output, root = Output(as_json, summary, junit), root_of(config)
    if remote:
        from oloproof.cli.workspace import pushing

        if policy:
            raise ConfigError("With --remote the workspace's own policy decides. Drop --policy.")
        return pushing.decide_remotely(run, config, output)
    chosen = Policy.chosen(policy, root, compares=False, needed=True)
    with store_of(config) as store:
        view = viewing.run_view(store, run, project_file(config), chosen)
    assert view.gate
    output.present(view, view.gate_document, lambda: show_run(out(), view))
    return view.gate.exit_code
