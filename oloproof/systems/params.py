"""Handing a system's `params` to its functions."""

import sys
from collections.abc import Callable, Iterable
from inspect import Parameter, signature
from typing import Any

from msgspec import Struct

from oloproof.errors import ConfigError, nearest
from oloproof.systems.loading import source_file

_NAMED = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)


class Keywords(Struct, frozen=True):
    """What a function takes after its positional arguments."""

    names: frozenset[str] = frozenset()
    required: tuple[str, ...] = ()
    takes_any: bool = False

    @classmethod
    def of(cls, function: Callable[..., Any], positional: int) -> "Keywords":
        try:
            parameters = list(signature(function).parameters.values())
        except (TypeError, ValueError):  # a built-in with no signature
            return cls()
        named = [
            one
            for place, one in enumerate(parameters)
            if one.kind in _NAMED and (place >= positional or one.kind is one.KEYWORD_ONLY)
        ]
        return cls(
            frozenset(one.name for one in named),
            tuple(one.name for one in named if one.default is one.empty),
            any(one.kind is one.VAR_KEYWORD for one in parameters),
        )

    def among(self, params: dict[str, Any]) -> dict[str, Any]:
        return params if self.takes_any else {k: v for k, v in params.items() if k in self.names}

    def require(self, params: dict[str, Any], function: str, takes: str) -> None:
        for name in self.required:
            if name not in params:
                raise ConfigError(
                    f"{function} must be callable with {takes}, but it also needs `{name}`."
                    f"{nearest(name, params)} Give that a value in `params`, or a default.",
                    "params",
                )


def known_params(functions: Iterable[Keywords], params: dict[str, Any]) -> frozenset[str] | None:
    """The names that the system reads, or None if its code may read any."""
    names: set[str] = set()
    for keywords in functions:
        if keywords.takes_any:
            return None
        names |= keywords.names
    return None if params.keys() - names and _reads_current_params() else frozenset(names)


def _reads_current_params() -> bool:
    """Whether a loaded module of the user's may ask `current_case()` for them."""
    for name, module in list(sys.modules.items()):
        names = getattr(module, "__dict__", {})
        if not name.startswith("oloproof") and ("current_case" in names or "oloproof" in names):
            file = source_file(module)  # a notebook has none
            source = file.read_bytes() if file else None
            if source is None or (b"current_case" in source and b".params" in source):
                return True
    return False
