"""`oloproof prefer`."""

from contextlib import closing
from typing import Annotated

import typer

from oloproof.cli.running import SharedCases
from oloproof.cli.shell import AsJson, Config, exit_code, out, store_of
from oloproof.config.location import project_file


def command(
    candidate: Annotated[str, typer.Argument(help="The new run.")],
    baseline: Annotated[str, typer.Argument(help="The run to hold it against.")],
    config: Config = None,
    criterion: Annotated[
        list[str] | None, typer.Option(help="Only this pairwise judge. Repeatable.")
    ] = None,
    shared_cases: SharedCases = False,
    as_json: AsJson = False,
) -> int:
    """Have the pairwise judges say which run's answers are better. It decides no rule."""
    from oloproof.api import baselines, deciding, preferring, staleness
    from oloproof.cli.progress import ProgressDisplay
    from oloproof.cli.supervisor import ensure_supervised
    from oloproof.report.terminal.preferences import show_preferences
    from oloproof.report.views import RunView
    from oloproof.report.wording.judges import preference_documents
    from oloproof_projections.journal.fold import runs_back
    from oloproof_projections.judges.trust import current_trust
    from oloproof_projections.metrics.pairing import pair_cases

    ensure_supervised()  # the project's other evaluators may be its own code
    with store_of(config) as store:
        ours, theirs = (deciding.checked(store, name) for name in (candidate, baseline))
        if runs_back(candidate) or runs_back(baseline):
            baselines.refuse_own_system(store, ours, theirs)
        file = staleness.made_from(ours, project_file(config))
        pair_cases(ours, theirs, shared=shared_cases)
        with closing(ProgressDisplay(stream_events=False)) as progress:
            state = preferring.prefer(store, ours, theirs, file, progress, criteria=criterion or ())
        view, trust = RunView(state), current_trust(store.journal, state)
    if as_json:
        view.with_content = not out().is_public
        pair = {"candidate": ours.run, "baseline": theirs.run}
        out().json(view.document(**pair, preferences=preference_documents(state)))
    else:
        show_preferences(out(), view, trust)
    return exit_code(None, partial=state.partial)
