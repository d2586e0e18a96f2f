"""What a function's source says of its input and output. The function is not imported."""

import ast
from pathlib import Path
from typing import Any, NamedTuple

from oloproof.errors import ConfigError, nearest
from oloproof.masking import is_credential

_Definition = ast.FunctionDef | ast.AsyncFunctionDef


class FunctionShape(NamedTuple):
    arguments: tuple[str, ...] = ("input",)
    """Those that have no default."""
    input_keys: tuple[str, ...] = ()
    """The keys that it reads of its one argument."""
    output_keys: tuple[str, ...] = ()
    params: dict[str, Any] = {}
    """Its keyword arguments that have a plain default."""
    is_async: bool = False


def shape_of(target: str, folder: Path) -> FunctionShape | None:
    """None if its definition is not to be found in the folder."""
    module, _, name = target.partition(":")
    stem = folder.joinpath(*module.split("."))
    file = next((f for f in (stem.with_suffix(".py"), stem / "__init__.py") if f.is_file()), None)
    if file is None:
        return None
    try:
        tree = ast.parse(file.read_bytes(), file.name)
    except (SyntaxError, ValueError) as error:
        raise ConfigError(f"{file.name} is not valid Python: {error}. Correct it.") from None
    functions = {node.name: node for node in tree.body if isinstance(node, _Definition)}
    if name in functions:
        return _shape(functions[name])
    mentioned = {getattr(n, f, None) for n in ast.walk(tree) for f in ("id", "name", "asname")}
    if mentioned.isdisjoint({name.partition(".")[0], "*", "__getattr__"}):
        fix = nearest(name, functions) or f" Its functions are: {', '.join(functions) or 'none'}."
        raise ConfigError(f"{file.name} has no '{name}'.{fix}")
    return None


def _shape(function: _Definition) -> FunctionShape:
    given = function.args
    positional = [*given.posonlyargs, *given.args]
    defaults = [None] * (len(positional) - len(given.defaults)) + given.defaults + given.kw_defaults
    pairs = list(zip(positional + given.kwonlyargs, defaults, strict=True))
    if not pairs and not given.vararg:
        raise ConfigError(f"{function.name} takes no argument. Give it one, for the case's input.")
    required = [argument.arg for argument, default in pairs if default is None]
    params = {}
    for argument, default in pairs[max(1, len(given.posonlyargs)) :]:
        if isinstance(default, ast.Constant) and isinstance(default.value, str | int | float):
            params[argument.arg] = default.value
    arguments = required or [pairs[0][0].arg if pairs else "input"]
    return FunctionShape(
        tuple(arguments),
        _keys_read(function, arguments[0]) if len(arguments) == 1 else (),
        _keys_returned(function),
        {name: value for name, value in params.items() if not is_credential(name, str(value))},
        isinstance(function, ast.AsyncFunctionDef),
    )


def _keys_read(function: _Definition, argument: str) -> tuple[str, ...]:
    keys = []
    for node in ast.walk(function):
        match node:
            case (
                ast.Subscript(value=ast.Name(id=name), slice=ast.Constant(value=str(key)))
                | ast.Call(
                    func=ast.Attribute(value=ast.Name(id=name), attr="get"),
                    args=[ast.Constant(value=str(key)), *_],
                )
            ) if name == argument:
                keys.append(key)
    return tuple(dict.fromkeys(keys))


def _keys_returned(function: _Definition) -> tuple[str, ...]:
    for node in ast.walk(function):
        match node:
            case ast.Return(value=ast.Dict(keys=keys)):
                names = (key.value for key in keys if isinstance(key, ast.Constant))
                return tuple(name for name in names if isinstance(name, str))
    return ()
