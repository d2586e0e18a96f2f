"""The `variants` block: the sets of parameters that a sweep tries."""

from collections.abc import Collection
from itertools import product
from math import prod
from typing import Any

from msgspec import json

from oloproof.errors import ConfigError, nearest

Params = dict[str, Any]
Variants = dict[str, list[Any]] | list[Params]

MOST_VARIANTS = 200
"""Each is a live run, which holds a lock file open."""
MOST_WITHOUT_BUDGET = 50


def listed_variants(variants: Variants | None, *, has_budget: bool) -> list[Params]:
    """Each variant's parameters. A sweep that is too large is refused before it is listed."""
    if not variants:
        raise ConfigError(
            "there are no `variants` to sweep. List the values to try, as in "
            "`variants: {model: [small, large]}`.",
            "variants",
        )
    if isinstance(variants, list):
        _check_size(len(variants), has_budget)
        _refuse_repeats(variants, "variants")
        return variants
    for name, values in variants.items():
        if not values:
            raise ConfigError(f"`{name}` has no value to try. Add one.", "variants", name)
        _refuse_repeats(values, "variants", name)
    _check_size(prod(map(len, variants.values())), has_budget)
    return [dict(zip(variants, values, strict=True)) for values in product(*variants.values())]


def _check_size(count: int, has_budget: bool) -> None:
    if count < 2:
        raise ConfigError("a sweep needs two variants or more. Add one, or use `run`.", "variants")
    fixes = []
    if count > MOST_VARIANTS:
        fixes.append(f"A sweep takes at most {MOST_VARIANTS}: try fewer values at a time.")
    if count > MOST_WITHOUT_BUDGET and not has_budget:
        fixes.append(
            f"More than {MOST_WITHOUT_BUDGET} need a budget, such as "
            "`budget: {model_calls: 10000}`."
        )
    if fixes:
        problem = f"these are {count:,} variants, and each runs every case."
        raise ConfigError(" ".join([problem, *fixes]), "variants")


def _refuse_repeats(values: list[Any], *field: str) -> None:
    seen = set()
    for index, value in enumerate(values):
        if (text := json.encode(value, order="sorted")) in seen:
            raise ConfigError(f"{text.decode()} is listed twice. Remove one.", *field, index)
        seen.add(text)


def varied_names(variants: Variants | None) -> set[str]:
    return (
        {name for one in variants for name in one}
        if isinstance(variants, list)
        else {*(variants or ())}
    )


def check_varied_names(variants: Variants, declared: Collection[str]) -> None:
    """A name that nearly matches one in `params` would vary nothing, and say nothing."""
    varied = varied_names(variants)
    for name in sorted(varied - set(declared)):
        if hint := nearest(name, set(declared) - varied):
            raise ConfigError(
                f"`{name}` is not in the system's `params`.{hint} If it is another parameter, "
                "give it a default there.",
                "variants",
                name,
            )
