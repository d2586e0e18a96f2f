"""The types of evaluator: the built-in ones, and those that installed plug-ins add.

A built-in is registered by being defined in this package with a `tag`. A plug-in is an entry point
in the group `oloproof.evaluators`, whose name is the type and whose object is the class.
"""

from collections.abc import Iterator, Mapping
from functools import reduce
from operator import or_
from typing import TYPE_CHECKING, Annotated, Any, Self

from oloproof.calls.steps import Failure
from oloproof.errors import ConfigError, FieldPath
from oloproof.evaluators.base import Evaluator, Setup, is_built_in
from oloproof.settings import scalars
from oloproof.settings.conversion import Extension, convert

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

PLUG_IN_GROUP = "oloproof.evaluators"


def _tagged_subclasses(base: type[Evaluator]) -> Iterator[type[Evaluator]]:
    for kind in filter(is_built_in, base.__subclasses__()):
        if kind.__struct_config__.tag not in (kind.__name__, base.__struct_config__.tag):
            yield kind
        yield from _tagged_subclasses(kind)


BUILT_IN = {str(kind.__struct_config__.tag): kind for kind in _tagged_subclasses(Evaluator)}
"""By type. The package has imported every family before this module can be loaded."""


class PlugInEntry(Evaluator, frozen=True, kw_only=True, dict=True):
    """An entry whose type is not built in. It stays as written until a plan needs the plug-in,
    so that merely reading a project loads no one's code."""

    written: Any

    def resolved(self, setup: Setup) -> Self:
        return self

    def declaration(self) -> dict[str, Any]:
        declared: dict[str, Any] = scalars.free_value(self.written, ())
        return declared


def _beyond_built_ins(value: Any, field: FieldPath) -> Evaluator | None:
    if isinstance(value, PlugInEntry):
        return value
    if isinstance(value, Evaluator):
        checked: Evaluator = convert(value, type(value), field)
        return checked
    name = value.get("type") if isinstance(value, Mapping) else None
    if isinstance(name, str) and name.casefold() not in BUILT_IN:
        return PlugInEntry(written=value)
    return None


if TYPE_CHECKING:
    BuiltInEvaluator = Evaluator
else:
    BuiltInEvaluator = reduce(or_, BUILT_IN.values())
ExtensibleEvaluator = Annotated[BuiltInEvaluator, Extension(_beyond_built_ins)]
"""A built-in, a plug-in's entry, or an instance of any subclass of `Evaluator`."""


def installed_plug_ins() -> dict[str, list["EntryPoint"]]:
    """By type. None is loaded."""
    from importlib.metadata import entry_points

    installed: dict[str, list[EntryPoint]] = {}
    for entry in entry_points(group=PLUG_IN_GROUP):
        if entry.name not in BUILT_IN:
            installed.setdefault(entry.name, []).append(entry)
    return installed


def load_plug_in(entry: PlugInEntry, field: FieldPath) -> Evaluator:
    """The evaluator that the entry at `field` describes. This imports the plug-in."""
    place = (*field, "type")
    options = dict.fromkeys(BUILT_IN) | installed_plug_ins()
    try:
        point, *rivals = scalars.choice(entry.written["type"], options, place)
    except ConfigError as error:
        raise ConfigError(f"{error} If a plug-in adds it, install that.", *place) from None
    if rivals:
        raise ConfigError(
            f"two plug-ins add the type '{point.name}': {point.value} and {rivals[0].value}. "
            "Uninstall one.",
            *place,
        )
    try:
        kind = point.load()
    except (Exception, SystemExit) as error:
        failure = Failure.of(error)
        raise ConfigError(
            f"the plug-in {point.value} cannot be loaded: {failure.type}: {failure.message}", *place
        ) from None
    is_evaluator = isinstance(kind, type) and issubclass(kind, Evaluator)
    if not is_evaluator or kind.__struct_config__.tag != point.name:
        raise ConfigError(
            f'the plug-in {point.value} must be a subclass of Evaluator with tag="{point.name}".',
            *place,
        )
    loaded: Evaluator = convert(entry.written, kind, field)
    return loaded
