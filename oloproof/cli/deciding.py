"""`gate` and `compare`."""

from typing import Annotated

import typer

from oloproof.cli.output import Junit, Output, Summary
from oloproof.cli.shell import (
    AsJson,
    Config,
    PolicyFile,
    Run,
    err,
    exit_code,
    home_of,
    out,
    root_of,
)
from oloproof.config.location import project_file
from oloproof.errors import ConfigError


def gate(
    run: Run = "latest",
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
    from msgspec import structs

    from oloproof.api import deciding
    from oloproof.config.policy import Policy
    from oloproof.report.run_text import show_run
    from oloproof.report.views import RunView

    output, root = Output(as_json, summary, junit), root_of(config)
    if remote:
        from oloproof.cli.workspace import pushing

        if policy:
            raise ConfigError("With --remote the workspace's own policy decides. Drop --policy.")
        return pushing.decide_remotely(run, config, output)
    chosen = Policy.chosen(policy, root, compares=False, needed=True)
    with home_of(config) as home:
        state = deciding.checked(home, run)
        view = RunView(state, deciding.gate(home, state, chosen), chosen.value)
        changed = deciding.changed_since(home, state, project_file(config))
    assert view.gate
    document = {**structs.asdict(view.gate), "run_id": state.run, "changed_since_run": changed}
    output.present(view, lambda: document, lambda: show_run(out(), view))
    if changed:
        more = f" and {len(changed) - 5} more" if len(changed) > 5 else ""
        (out() if output.is_text else err()).prose(
            f"STALE: {', '.join(changed[:5])}{more} changed since this run. The gate is for the "
            "code as it was; `oloproof run` decides the code as it is."
        )
    return view.gate.exit_code


def compare(
    candidate: Annotated[str, typer.Argument(help="The new run.")],
    baseline: Annotated[str, typer.Argument(help="The run to hold it against.")],
    config: Config = None,
    policy: PolicyFile = None,
    criterion: Annotated[
        list[str] | None, typer.Option(help="Compare only this. Repeatable.")
    ] = None,
    shared_cases: Annotated[
        bool, typer.Option("--shared-cases", help="If the suites differ, pair the unchanged cases.")
    ] = False,
    as_json: AsJson = False,
    summary: Summary = None,
    junit: Junit = None,
) -> int:
    """Compare two runs case by case, and decide the comparison rules."""
    from oloproof.api import deciding
    from oloproof.config.policy import Policy
    from oloproof.report.comparison_text import show_comparison
    from oloproof.report.views import ComparisonView

    output = Output(as_json, summary, junit)
    chosen = Policy.chosen(policy, root_of(config), compares=True)
    with home_of(config) as home:
        ours, theirs = (deciding.checked(home, name) for name in (candidate, baseline))
        found = deciding.compare(
            home, ours, theirs, chosen, criteria=criterion or (), shared_cases=shared_cases
        )
    view = ComparisonView(found)
    output.present(view, view.document, lambda: show_comparison(out(), view, chosen.name))
    return exit_code(view.gate)
