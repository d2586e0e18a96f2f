"""Turning a YAML tree or Python values into checked structs, guided by their annotations.

A struct's annotations are read when a value first needs them, so start-up does not pay for
the types that a project never uses.
"""

from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from msgspec import UNSET, Meta, Struct, UnsetType
from msgspec.structs import FieldInfo, fields

from oloproof.errors import ConfigError, FieldPath, nearest, within
from oloproof.settings import scalars
from oloproof.settings.merging import STATED
from oloproof.settings.scalars import is_null, mismatch, name_of
from oloproof.settings.yaml_tree import Bare
from oloproof.values.json import shown

_MAPPING, _LIST, _SCALAR = "a mapping of names to values", "a list", "a single value"


class Extension(Struct, frozen=True):
    """Opens an annotated type to more values. `take` converts one, or leaves it with None."""

    take: Callable[[Any, FieldPath], Any]


def convert(value: Any, hint: Any, field: FieldPath = ()) -> Any:
    """`value` as the type `hint`, or a `ConfigError` that carries the path of the fault."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        for meta in arguments[1:]:
            if isinstance(meta, Extension) and (taken := meta.take(value, field)) is not None:
                return taken
        result = convert(value, arguments[0], field)
        for meta in arguments[1:]:
            if isinstance(meta, Meta):
                scalars.check_constraints(result, meta, field)
        return result
    if origin in (Union, UnionType):
        return _union(value, arguments, field)
    if origin is Literal:
        if None in arguments and is_null(value):
            return None
        return scalars.choice(value, {str(option): option for option in arguments}, field)
    if hint is Any:
        is_object = callable(value) or isinstance(value, Struct)
        return value if is_object else scalars.free_value(value, field)
    if hint is str:
        return scalars.text(value, field)
    if hint is bool:
        return scalars.switch(value, field)
    if hint is int:
        return scalars.whole_number(value, field)
    if hint is float:
        return float(scalars.number(value, field))
    kind = origin or hint
    if issubclass(kind, Enum):
        options = {str(member.value): member for member in kind}
        return value if isinstance(value, kind) else scalars.choice(value, options, field)
    if issubclass(kind, Struct):
        return _struct(value, [kind], field)
    if issubclass(kind, Mapping):
        return _mapping(value, arguments or (str, Any), field)
    if issubclass(kind, Sequence):
        return _sequence(value, kind, arguments, field)
    if not isinstance(value, kind):
        raise mismatch(value, f"a {kind.__name__}", field)
    return value


def _class_of(hint: Any) -> Any:
    origin = get_origin(hint)
    return _class_of(get_args(hint)[0]) if origin is Annotated else origin or hint


def _shape(kind: Any) -> str:
    if isinstance(kind, type) and issubclass(kind, Struct | Mapping):
        return _MAPPING
    is_list = isinstance(kind, type) and issubclass(kind, Sequence)
    return _LIST if is_list and not issubclass(kind, str | bytes) else _SCALAR


def _is_struct(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Struct)


def _union(value: Any, members: tuple[Any, ...], field: FieldPath) -> Any:
    if (NoneType in members and is_null(value)) or (UnsetType in members and value is UNSET):
        return UNSET if value is UNSET else None
    options = [member for member in members if member not in (NoneType, UnsetType)]
    if len(options) == 1 or Any in options:
        return convert(value, Any if Any in options else options[0], field)
    fitting = [option for option in options if _shape(_class_of(option)) == _shape(type(value))]
    if not fitting:
        shapes = dict.fromkeys(_shape(_class_of(option)) for option in options)
        raise mismatch(value, " or ".join(shapes), field)
    structs = [kind for kind in map(_class_of, fitting) if _is_struct(kind)]
    if structs and (isinstance(value, Struct) or len(structs) == len(fitting)):
        return _struct(value, structs, field)
    if len(fitting) > 1:
        # Where text and numbers both fit, 1 is a number, while "1" and `no` are text.
        own = type(scalars.free_value(value, field) if type(value) is Bare else value)
        preferred = (own, float) if own is int else (own,)
        order = {kind: rank for rank, kind in enumerate(preferred)}
        fitting.sort(key=lambda option: order.get(_class_of(option), 2))
    errors = []
    for option in fitting:
        try:
            return convert(value, option, field)
        except ConfigError as error:
            errors.append(error)
    raise errors[0]


def _mapping(value: Any, hints: tuple[Any, ...], field: FieldPath) -> dict[Any, Any]:
    if not isinstance(value, Mapping):
        raise mismatch(value, _MAPPING, field)
    return {
        convert(key, hints[0], (*field, key)): convert(child, hints[1], (*field, key))
        for key, child in value.items()
    }


def _sequence(value: Any, kind: type, hints: tuple[Any, ...], field: FieldPath) -> Any:
    if _shape(type(value)) != _LIST:
        fix = " Start each entry with '- ', or write them in [brackets]."
        raise mismatch(value, _LIST, field, fix)
    if kind is not tuple or not hints or hints[-1] is ...:
        hints = (hints[0] if hints else Any,) * len(value)
    if len(value) != len(hints):
        message = f"{name_of(field)} needs exactly {len(hints)} entries, but has {len(value)}."
        raise ConfigError(message, *field)
    items = [convert(child, hints[index], (*field, index)) for index, child in enumerate(value)]
    return tuple(items) if kind is tuple else items


@cache
def _fields(kind: type[Struct]) -> dict[str, FieldInfo]:
    return {info.encode_name: info for info in fields(kind)}


def _refusal(kinds: list[type[Struct]], name: str) -> str | None:
    tables = (vars(base).get("REFUSED", {}) for kind in kinds for base in kind.__mro__)
    return next((table[name] for table in tables if name in table), None)


def _struct(value: Any, kinds: list[type[Struct]], field: FieldPath) -> Any:
    kind: Any
    if isinstance(value, tuple(kinds)):
        kind = type(value)
        given = {
            key: child
            for key, info in _fields(kind).items()
            if (child := getattr(value, info.name)) is not info.default
        }
    elif isinstance(value, Mapping):
        kind = _tagged(value, kinds, field)
        tag_field = kind.__struct_config__.tag_field
        given = {key: child for key, child in value.items() if key != tag_field}
    else:
        raise mismatch(value, _MAPPING, field)
    known = _fields(kind)
    for key in given:
        if key not in known:
            raise _unknown_field(kind, str(key), field)
    arguments = {}
    for key, info in known.items():
        if key not in given:
            if info.required:
                raise ConfigError(f"{name_of((*field, key))} is missing. Add it.", *field)
        # A heading whose entries are all commented out is as good as absent.
        elif info.required or not is_null(given[key]) or _shape(_class_of(info.type)) == _SCALAR:
            arguments[info.name] = convert(given[key], info.type, (*field, key))
    with within(*field):
        built = kind(**arguments)
    if kind.__struct_config__.dict:
        if isinstance(value, Struct):
            vars(built).update(vars(value))  # such as the function of a custom evaluator
        else:
            vars(built)[STATED] = {
                info.name
                for key, info in known.items()
                if info.name in arguments and not _is_blank(given[key])
            }
    return built


def _is_blank(value: Any) -> bool:
    """A YAML key with nothing after it states nothing, unlike an explicit `null`."""
    return type(value) is Bare and not value


def _tagged(value: Mapping[str, Any], kinds: list[type[Struct]], field: FieldPath) -> type[Struct]:
    key = kinds[0].__struct_config__.tag_field
    if key is None or (len(kinds) == 1 and key not in value):
        return kinds[0]
    tags = {str(kind.__struct_config__.tag): kind for kind in kinds}
    place = (*field, key)
    if key not in value:
        for other in map(str, value):
            if nearest(other[:100], [key]):
                message = f"{shown(other)} is not a field. Did you mean '{key}'?"
                raise ConfigError(message, *field, other)
        raise ConfigError(f"{name_of(place)} is missing. Add one of {', '.join(tags)}.", *field)
    tag = value[key]
    if isinstance(tag, str) and tag not in tags and (why := _refusal(kinds, tag.lower())):
        raise ConfigError(f"{key} {shown(tag)} is refused. {why}", *place)
    kind: type[Struct] = scalars.choice(tag, tags, place)
    return kind


def _unknown_field(kind: type[Struct], key: str, field: FieldPath) -> ConfigError:
    if why := _refusal([kind], key):
        return ConfigError(f"{shown(key)} is refused. {why}", *field, key)
    owner = kind.__struct_config__.tag or name_of(field)
    fix = nearest(key[:100], _fields(kind)) or f" The fields are {', '.join(_fields(kind))}."
    return ConfigError(f"{shown(key)} is not a field of {owner}.{fix}", *field, key)
