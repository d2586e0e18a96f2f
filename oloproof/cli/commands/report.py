"""`oloproof report`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from oloproof.cli.result_files import void_page, write_result
from oloproof.cli.shell import Config, out, store_of
from oloproof.config.location import project_file
from oloproof.errors import ConfigError

if TYPE_CHECKING:
    from oloproof.report.views import View
    from oloproof.store.project import ProjectStore


def _is_bundle(name: str) -> bool:
    return Path(name).is_file() or bool(Path(name).suffix.strip("."))


@contextmanager
def _opened(names: list[str], config: Path | None) -> Iterator[tuple["ProjectStore", list[str]]]:
    """The project's store; or a temporary one, if the names are those of bundles."""
    from tempfile import TemporaryDirectory

    from oloproof.store.project import ProjectStore
    from oloproof.store.transfer import import_run
    from oloproof_projections.run.reader import Evidence

    bundles = [Path(n) for n in names if _is_bundle(n)]
    if not bundles:
        with store_of(config, any_latest=True) as store:
            yield store, names
        return
    if len(bundles) < len(names):
        raise ConfigError(f"Name two runs or two files. `oloproof import {bundles[0]}` stores it.")
    with TemporaryDirectory() as folder, ProjectStore(Path(folder)) as store:
        yield store, [import_run(store, Evidence.bundled(path))[0].run for path in bundles]


def _view(
    store: "ProjectStore",
    names: list[str],
    file: Path,
    policy: Path | None,
    shared_cases: bool,
    bundled: bool,
) -> "View":
    from oloproof.api import deciding, viewing
    from oloproof.config.policy import Policy
    from oloproof.report.views import RunView
    from oloproof_events.vocabulary import Reason
    from oloproof_projections.gate.reservations import blocked_too
    from oloproof_projections.journal.fold import runs_back

    if len(names) == 2:
        chosen = Policy.chosen(policy, file.parent, compares=True)
        return viewing.comparison_view(
            store, names[0], names[1], file, chosen, shared_cases=shared_cases
        )
    event = store.journal.comparison(names[0])
    if not (event or policy):  # a run that was held to the project's baseline has that gate
        event = store.journal.against_baseline(store.journal.resolve(names[0]))
    named = Policy.chosen(policy, file.parent, compares=bool(event)) if policy else None
    if event:
        view = viewing.recorded_comparison_view(store, event, file, named)
        if view.gate and view.stale and runs_back(names[0]) == 0:
            view.gate = blocked_too(view.gate, view.policy, [Reason.stale_run])
        return view
    if bundled and not named:  # a bundle has no journal, so it keeps the trust that it cited
        return RunView(deciding.checked(store, names[0]))
    return viewing.run_view(store, names[0], file, named)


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
        parts = page(view, store, include_content=include_content)
    write_result(html, parts)
    holds = "with the cases' content" if include_content else "with no case's content"
    out().prose(f"Wrote {html}, {holds}.")
