"""From a `system:` block, or an object handed to the SDK, to a system."""

from pathlib import Path
from typing import Any

from oloproof.calls import Failure
from oloproof.errors import ConfigError
from oloproof.systems.base import System
from oloproof.systems.callable import CallableSystem, name_of
from oloproof.systems.loading import load, matched_files
from oloproof.systems.rag import StagedSystem
from oloproof.systems.settings import DECLARED, SystemSettings


def from_settings(settings: SystemSettings, root: Path) -> System:
    """This imports the user's code."""
    given = [name for name in ("callable", "http", "rag") if getattr(settings, name)]
    if len(given) != 1:
        raise ConfigError("a system has exactly one of `callable`, `http` and `rag`.", *given[1:2])
    if settings.http:
        from oloproof.systems.http import HttpSystem

        remote = HttpSystem(settings, settings.http)
        remote.code_paths = matched_files(root, settings.code_paths)
        return remote
    if settings.rag:
        target = load(settings.rag.object, root, "rag", "object")
        return StagedSystem(settings, _instance(target), root, imported=False)
    function = load(settings.callable or "", root, "callable")
    return CallableSystem(settings, function, root, imported=False)


def from_object(target: Any, root: Path, *, trusts_version: bool) -> System:
    """It was loaded before we could watch, so only the caller can vouch for what it read then."""
    settings = getattr(target, DECLARED, None) or SystemSettings(name=name_of(target))
    system = (
        StagedSystem(settings, _instance(target), root, imported=True)
        if settings.rag
        else CallableSystem(settings, target, root, imported=True)
    )
    if not trusts_version:
        needs = "" if system.version else "declare a `version` and "
        system.not_reusable = (
            f'the system was loaded before the run; {needs}pass cache="version" to reuse '
            "its outputs"
        )
    return system


def _instance(target: Any) -> Any:
    try:
        return target() if isinstance(target, type) else target
    except (Exception, SystemExit) as error:
        failure = Failure.of(error)
        raise ConfigError(
            f"{name_of(target)}() failed: {failure.type}: {failure.message}", "rag", "object"
        ) from None
