"""`oloproof gate`."""

from typing import Annotated, Any

import typer
from msgspec import structs

from oloproof.cli.output import Junit, Output, Summary
from oloproof.cli.running import Assignments, NoBaseline, OtherDataset, SharedCases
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
    assignments: Assignments = None,
    dataset: OtherDataset = None,
    shared_cases: SharedCases = False,
    no_baseline: NoBaseline = False,
    as_json: AsJson = False,
    summary: Summary = None,
    junit: Junit = None,
) -> int:
    """Check a stored run and decide it again, calling nothing."""

    from oloproof.api import deciding, staleness, viewing
    from oloproof.cli.comparing import Against
    from oloproof.config.overrides import Overrides
    from oloproof.config.policy import Policy
    from oloproof.report.terminal.comparison import show_release
    from oloproof.report.terminal.run import show_run
    from oloproof.report.views import RunView

    output, root = Output(as_json, summary, junit), root_of(config)
    if remote:
        from oloproof.cli.workspace import pushing

        if policy:
            raise ConfigError("With --remote the workspace's own policy decides. Drop --policy.")
        if assignments or dataset:
            raise ConfigError("--remote takes no --set or --dataset. Name the run by its id.")
        return pushing.decide_remotely(run, config, output)
    overrides, file = Overrides.given(assignments or (), dataset, root), project_file(config)
    chosen = Policy.chosen(policy, root, compares=True, needed=True)
    with store_of(config) as store:
        opened = store.journal.runs[store.journal.resolve(run)].opened
        against = None if no_baseline else Against.of(store, opened.project, chosen, shared_cases)
        if not against or against.baseline == opened.run:
            chosen.require(compares=False)
            view = viewing.run_view(store, run, file, chosen, overrides)
            assert view.gate
            output.present(view, view.gate_document, lambda: show_run(out(), view))
            return view.gate.exit_code
        state = deciding.checked(store, opened.run)
        changes = staleness.changes(store, state, file, overrides)
        blocked_by = deciding.blocking(run, changes)
        release = against.decide(store, state, file, may_pay=False, blocked_by=blocked_by)
    release.stale = [change.what for change in changes]
    gate = release.gate
    assert gate

    def document() -> dict[str, Any]:
        beside = {"run_id": state.run, "comparison": release.document(), **release.explained()}
        return structs.asdict(gate) | beside

    output.present(release, document, lambda: show_release(out(), RunView(state), release))
    return gate.exit_code
