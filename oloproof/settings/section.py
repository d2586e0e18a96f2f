"""What the structs of a configuration file are made of."""

from typing import Annotated

from msgspec import Meta, Struct

Seconds = Annotated[float, Meta(gt=0, le=10**6)]
Positive = Annotated[int, Meta(ge=1)]


class Section(
    Struct, frozen=True, kw_only=True, dict=True, forbid_unknown_fields=True, omit_defaults=True
):
    """A mapping in a configuration file."""
