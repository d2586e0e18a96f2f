"""Whether a stored run still speaks for the project as it is now."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec import json

from oloproof.cache.changes import changed_since
from oloproof.cache.dependencies import Kind
from oloproof.cache.tracking.places import project_path
from oloproof.config.digests import declared_evaluators, project_digests
from oloproof.config.overrides import NO_OVERRIDES, Overrides
from oloproof.config.project import ProjectConfig, read_project
from oloproof.datasets.ids import identified
from oloproof.datasets.reading import read_dataset
from oloproof.datasets.source import file_source
from oloproof.engine.completing import RowCompleter
from oloproof.errors import ConfigError
from oloproof.settings.loading import find_settings
from oloproof.store.project import ProjectStore
from oloproof_events.keys import ProjectKey
from oloproof_events.run import ProjectPart
from oloproof_projections.journal.starts import is_made_without_file
from oloproof_projections.run.state import RunState

IMPORTED_PROJECT = "imported"
_DATASET = "the dataset"


class Change(NamedTuple):
    what: str
    """For people to read. It may name a file, so it is content."""
    is_variable: bool = False
    is_override: bool = False
    """The project is as it was, but the run was made with `--set` or `--dataset`."""


def project_names(file: Path) -> set[str] | None:
    """The file's project, and those that the SDK and `scores import` use by default beside it."""
    if find_settings(file) is None:
        return None
    return {read_project(file).value.project, file.parent.name, IMPORTED_PROJECT}


def speaking_for_project(
    store: ProjectStore, file: Path, say: Callable[[str], None], runs: list[str]
) -> Iterator[str]:
    """`runs`, less those of the SDK and `eval` if there is a project file. A test may evaluate
    anything on any cases, so it must not stand in for the system that the file declares."""
    has_file = find_settings(file)
    for place, run in enumerate(runs):
        if not (has_file and is_made_without_file(store.journal, run)):
            yield run
        elif not place:
            say(
                f"The newest run, {run}, was made by the SDK or `eval`, not from {file.name}, so "
                "`latest` leaves it out here. To use it, give its id."
            )


def made_from(state: RunState, file: Path) -> Path:
    """The project file beside `file` that the run was made from; or else `file` itself."""
    name = state.declaration.get("project_file")
    own = file.parent / Path(name).name if isinstance(name, str) else file
    return own if own.is_file() else file


def changes(
    store: ProjectStore, state: RunState, file: Path, overrides: Overrides = NO_OVERRIDES
) -> list[Change]:
    """What differs between the run and the project at `file`, as `overrides` change it.

    None of the user's code is run.
    """
    started, made_here = state.started, not store.journal.runs[state.run].opened.imported
    if not started.system.was_called:
        return []
    if started.key_id != store.key.id:
        return [Change("the project key")] * made_here
    changed: list[Change] = []
    if (started.written or state.declaration.get("system_block")) and find_settings(file):
        try:
            changed += _project_changes(state, file, store.key, overrides)
        except ConfigError:
            changed.append(Change(f"{file.name} or a file that it names, which cannot be read"))
    if made_here:
        changed += [
            Change(d.describe(), d.kind is Kind.variable)
            for d in changed_since(store, state, file.parent, _dataset_files(state, file))
        ]
    return list(dict.fromkeys(changed))


def _dataset_files(state: RunState, file: Path) -> list[Path]:
    with suppress(ConfigError):
        config = Overrides.of_run(state).applied_to(read_project(file).value)
        if source := file_source(config.dataset):
            return list(source.files(file.parent))
    return []


def _project_changes(
    state: RunState, file: Path, key: ProjectKey, overrides: Overrides
) -> list[Change]:
    config, own = read_project(file).value, Overrides.of_run(state)
    parts = _changed_parts(state, overrides.applied_to(config), file, key)
    if not (parts and own):
        return list(map(Change, parts))
    edited = _changed_parts(state, own.applied_to(config), file, key)
    how = {_DATASET: "the dataset (the run had another --dataset)"}
    return [
        Change(part)
        if part in edited
        else Change(how.get(part, "`params` (the run had others, as by --set)"), is_override=True)
        for part in parts
    ]


def _changed_parts(
    state: RunState, config: ProjectConfig, file: Path, key: ProjectKey
) -> list[str]:
    root, started = file.parent, state.started
    if config.project != started.project:
        return [f"`project` in {file.name}"]
    now = project_digests(config, root, key)
    same = {part: digest == now[part] for part, digest in started.written.items()}
    same = same or _same_as_declared(state, config, root, key)
    words = []
    if not same["system"] or _request_changed(state, config, root, key):
        words.append(f"`system` in {file.name}")
    if not same["evaluators"]:
        words.append(f"the evaluators or metrics in {file.name}")
    if config.replicates != started.replicates:
        words.append(f"`replicates` in {file.name}")
    # Recorded outputs are no part of the cases' fingerprints.
    if (not same["dataset"] and config.system.recorded) or (
        (not same["dataset"] or state.media_at) and not _same_cases(state, config, root, key)
    ):
        words.append(_DATASET)
    return words


def _same_as_declared(
    state: RunState, config: ProjectConfig, root: Path, key: ProjectKey
) -> dict[ProjectPart, bool]:
    """A format-1 run has no digests of the parts, so its declaration is read."""
    then, now = state.declaration.get("evaluators", []), declared_evaluators(config, root)
    stated = json.decode(json.encode(now))
    return {
        "system": key.digest(json.encode(config.system)).hex() == state.declaration["system_block"],
        "evaluators": len(then) == len(now)
        and all(
            old["type"] == "python"
            or all(old[name] == new[name] for name in old.keys() & new.keys())
            for old, new in zip(then, stated, strict=True)
        ),
        "dataset": False,
    }


def _request_changed(state: RunState, config: ProjectConfig, root: Path, key: ProjectKey) -> bool:
    """Whether variables or a template file now make another request. Unset ones say nothing."""
    http = config.system.http
    if not ((config.system.prompt or (http and http.headers)) and state.started.written):
        return False
    from oloproof.engine.setup.started import system_identity
    from oloproof.systems.building import from_settings

    with suppress(ConfigError):
        system = from_settings(config.system, root)
        paths = [project_path(root, path) for path in system.code_paths]
        return system_identity(config.project, system, paths, key) != state.started.system.identity
    return False


def _same_cases(state: RunState, config: ProjectConfig, root: Path, key: ProjectKey) -> bool:
    """A file that was only saved again, or put in another order, holds the same suite."""
    rows = read_dataset(config.dataset, root, lambda _: None)
    completer = RowCompleter(config, root)
    cases = (completer.completed(case, rows.folder(line)) for line, case in rows)
    return {identified(case, key)[1] for case in cases} == state.case_numbers.keys()
