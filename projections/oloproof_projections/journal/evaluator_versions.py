"""The evaluator versions that a store's runs used."""

from typing import Any

from msgspec import Struct

from oloproof_events.errors import ConfigError, nearest
from oloproof_events.run import EvaluatorInfo, RunStarted
from oloproof_projections.journal.fold import Journal
from oloproof_projections.run.reader import Pages
from oloproof_projections.run.state import RunState

SHOWN_DIGITS = 12


class Version(Struct, frozen=True):
    info: EvaluatorInfo
    runs: list[str]
    """Newest first."""

    @property
    def name(self) -> str:
        return f"{self.info.criterion} ({self.info.version[:SHOWN_DIGITS]})"


def stored_versions(journal: Journal) -> list[Version]:
    """The most recently used first. A run is checked only when its verdicts are read."""
    pages, found = Pages(journal.store, keep=1), dict[str, Version]()
    for run, entry in reversed(journal.runs.items()):
        started = pages.event(run, 1)[0] if entry.closed else None
        for info in started.evaluators if isinstance(started, RunStarted) else ():
            if info.is_pairwise and not entry.opened.against:
                continue  # it has verdicts only in preference runs
            found.setdefault(info.version, Version(info, [])).runs.append(run)
    return list(found.values())


def find_version(journal: Journal, name: str, run: str | None = None) -> Version:
    """By criterion, or by the start of a version. With `run`, the one that it used, and that run
    comes first among its runs."""
    known = [v for v in stored_versions(journal) if run is None or run in v.runs]
    start = name.lower().removeprefix("sha256:")
    found = [v for v in known if v.info.criterion == name] or [
        v for v in known if len(start) >= 4 and v.info.version.startswith(start)
    ]
    if not found:
        hint = nearest(name, [version.info.criterion for version in known])
        raise ConfigError(
            f"{run or 'The store'} has no evaluator '{name}'.{hint} `oloproof evaluators list` "
            "shows them."
        )
    if len(found) > 1:
        versions = ", ".join(version.info.version[:SHOWN_DIGITS] for version in found[:5])
        raise ConfigError(
            f"'{name}' has {len(found)} versions, the most recently used first: {versions}. "
            "Name one of those, or add `--run latest` for the one that the latest run used."
        )
    return Version(found[0].info, sorted(found[0].runs, key=lambda other: other != run))


def declared_settings(state: RunState, evaluator: int) -> dict[str, Any] | None:
    """An evaluator's settings as the run recorded them, unless they are withheld or erased."""
    listed = state.declaration.get("evaluators")
    found = listed[evaluator] if isinstance(listed, list) and evaluator < len(listed) else None
    return found if isinstance(found, dict) else None
