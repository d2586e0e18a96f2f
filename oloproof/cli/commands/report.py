"""`oloproof report`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from oloproof.cli.result_files import void_page, write_result
from oloproof.cli.shell import Config, out, store_of
from oloproof.config.location import project_file
from oloproof.errors import ConfigError
from oloproof_events.results import Gate

if TYPE_CHECKING:
    from oloproof.report.views import View
    from oloproof.store.project import ProjectStore
    from oloproof_projections.run.state import RunState


def _is_bundle(name: str) -> bool:
    return Path(name).is_file() or bool(Path(name).suffix.strip("."))


@contextmanager
def _opened(names: list[str], config: Path | None) -> Iterator[tuple["ProjectStore", list[str]]]:
    """The project's store; or a store of the moment, if the names are those of bundles."""
    from tempfile import TemporaryDirectory

    from oloproof.store.project import ProjectStore
    from oloproof.store.transfer import import_run
    from oloproof_projections.run.reader import Evidence

    bundles = [Path(n) for n in names if _is_bundle(n)]
    if not bundles:
        with store_of(config) as store:
            yield store, names
        return
    if len(bundles) < len(names):
        raise ConfigError(f"Name two runs or two files. `oloproof import {bundles[0]}` stores it.")
    with TemporaryDirectory() as folder, ProjectStore(Path(folder)) as store:
        yield store, [import_run(store, Evidence.bundled(path))[0].run for path in bundles]


def _as_now_trusted(store: "ProjectStore", state: "RunState") -> "View":
    """The run under its own policy, and what the store now knows of its evaluators."""
    from oloproof.report.views import RunView
    from oloproof_projections.gate.release import decide_release
    from oloproof_projections.judges.trust import current_trust

    trust, policy = current_trust(store.journal, state), state.started.policy
    concluded = state.gate or (state.sealed and not policy.run_rules)
    if trust == state.trust or not concluded:
        return RunView(state)
    view = RunView(state, decide_release(state, None, policy, trust))
    view.notes.append(_decided_again("run", state.gate))
    return view


def _decided_again(subject: str, recorded: Gate | None) -> str:
    then = (
        f" It recorded {recorded.release_action} (exit {recorded.exit_code})." if recorded else ""
    )
    return (
        f"This {subject} was decided again, by its own policy, because this store's validations, "
        f"retirements or correcting labels are not those that it was decided with.{then}"
    )


def _view(
    store: "ProjectStore",
    names: list[str],
    config: Path,
    policy: Path | None,
    shared: bool,
    bundled: bool,
) -> "View":
    """A bundle comes with no journal, so it is shown with the trust that it cited."""
    from oloproof.api import deciding
    from oloproof.config.policy import Policy
    from oloproof.report.views import ComparisonView, RunView
    from oloproof_projections.gate.release import Baseline

    root = config.parent
    criteria: Sequence[str] = ()
    view: View
    if len(names) == 1 and (event := store.journal.comparison(names[0])):
        if policy is None:
            view = ComparisonView(deciding.recalled(store, event))
            if view.gate != event.gate:
                view.notes.append(_decided_again("comparison", event.gate))
            return view
        names = [event.candidate.run, event.baseline.run]
        criteria, shared = event.criteria, event.shared_cases
    if len(names) == 2:
        chosen = Policy.chosen(policy, root, compares=True)
        ours, theirs = (deciding.checked(store, name) for name in names)
        against = Baseline(theirs, criteria, shared)
        return ComparisonView(deciding.compare(store, ours, against, chosen))
    named = Policy.chosen(policy, root, compares=False) if policy else None
    state = deciding.checked(store, names[0])
    if named:
        view = RunView(state, deciding.gate(store, state, named))
    else:
        view = RunView(state) if bundled else _as_now_trusted(store, state)
    view.stale = deciding.changed_since(store, state, config)
    return view


def command(
    html: Annotated[Path, typer.Option(metavar="FILE", help="The page to write.")],
    target: Annotated[
        str, typer.Argument(metavar="[RUN|COMPARISON|BUNDLE]", help="What to report on.")
    ] = "latest",
    baseline: Annotated[str | None, typer.Argument(help="A run to compare it with.")] = None,
    include_content: Annotated[
        bool, typer.Option("--include-content", help="Show the cases' inputs and outputs.")
    ] = False,
    shared_cases: Annotated[
        bool, typer.Option("--shared-cases", help="If the suites differ, pair the unchanged cases.")
    ] = False,
    policy: Annotated[Path | None, typer.Option(help="Decide again, by this policy.")] = None,
    config: Config = None,
) -> None:
    """Write a run or a comparison as one offline page."""
    from oloproof.web import page

    void_page(html)
    with _opened([target, *filter(None, [baseline])], config) as (store, names):
        view = _view(store, names, project_file(config), policy, shared_cases, _is_bundle(target))
        text = page(view, store, include_content=include_content)
    write_result(html, text.encode())
    holds = "with the cases' content" if include_content else "with no case's content"
    out().prose(f"Wrote {html}, {holds}.")
