"""From a `system:` block, or an object handed to the SDK, to a system."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec import structs

from oloproof.calls.steps import Failure
from oloproof.errors import ConfigError, within
from oloproof.network.access import LOCAL, Network
from oloproof.settings.loading import convert_settings
from oloproof.systems.base import System
from oloproof.systems.callable import CallableSystem, PythonSystem, name_of
from oloproof.systems.loading import load, matched_files
from oloproof.systems.rag import StagedSystem
from oloproof.systems.settings import DECLARED, KINDS, SystemSettings


def from_settings(settings: SystemSettings, root: Path, network: Network = LOCAL) -> System:
    """For a `callable` or `rag` system, this imports the user's code."""
    given = [name for name in KINDS if getattr(settings, name)]
    if len(given) != 1:
        names = ", ".join(f"`{name}`" for name in KINDS)
        raise ConfigError(f"a system has exactly one of {names}.", *given[1:2])
    if settings.rag:
        target = load(settings.rag.object, root, "rag", "object")
        return StagedSystem(settings, _instance(target), root, imported=False)
    if settings.callable:
        function = load(settings.callable, root, "callable")
        return CallableSystem(settings, function, root, imported=False)
    system = _without_python(settings, root, network)
    system.code_paths = sorted({*system.code_paths, *matched_files(root, settings.code_paths)})
    return system


def _without_python(settings: SystemSettings, root: Path, network: Network) -> System:
    if settings.http:
        from oloproof.systems.http import HttpSystem

        return HttpSystem(settings, settings.http, network, root)
    if settings.prompt:
        from oloproof.systems.prompt import PromptSystem

        return PromptSystem(settings, settings.prompt, root, network)
    if settings.command:
        from oloproof.systems.command import CommandSystem

        return CommandSystem(settings, settings.command, root, network)
    from oloproof.systems.recorded import RecordedSystem

    return RecordedSystem(settings)


def from_object(
    target: Any, root: Path, *, trusts_version: bool, params: dict[str, Any] | None = None
) -> System:
    """It was loaded before we could watch, so only the caller can vouch for what it read then.

    A mapping is a `system:` block, which needs no `name`. The program may well have imported the
    modules that a block names, so the same holds for those.
    """
    if isinstance(target, Mapping):
        with within("system"):
            name = next((kind for kind in KINDS if kind in target), "system")
            block = convert_settings({"name": name, **target}, SystemSettings)
            system = from_settings(block.with_params(params or {}), root)
    else:
        settings = getattr(target, DECLARED, None) or SystemSettings(name=name_of(target))
        settings = settings.with_params(params or {})
        system = (
            StagedSystem(settings, _instance(target), root, imported=True)
            if settings.rag
            else CallableSystem(settings, target, root, imported=True)
        )
    if isinstance(system, PythonSystem) and trusts_version and not system.version:
        system.not_reusable = "no version declared"
    elif isinstance(system, PythonSystem) and not trusts_version:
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


def self_contained(settings: SystemSettings, root: Path) -> SystemSettings:
    """With its files read in and its address written out, so that another machine can build it."""
    from oloproof.systems.prompt_template import FilledPrompt
    from oloproof.systems.templates import Templates

    templates, prompt, http = Templates(settings.params), settings.prompt, settings.http
    if prompt:
        with within("prompt"):
            prompt = FilledPrompt(prompt, templates, root).settings
            prompt = structs.replace(prompt, base_url=prompt.model_settings().address)
    if http:
        http = structs.replace(http, url=templates.setting(http.url, "http", "url", as_text=True))
    return structs.replace(settings, prompt=prompt, http=http)
