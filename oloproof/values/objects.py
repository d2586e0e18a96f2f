"""What Python objects become in JSON. Other libraries' types are recognised without importing them.

Single values are written as pydantic writes them, so that an output reads the same whether or
not a model holds it.
"""

import dataclasses
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, time, timedelta
from pathlib import PurePath
from typing import Any

import msgspec

# By module and name, since importing these modules would slow every start.
_WRITTEN_AS_TEXT = {
    ("decimal", "Decimal"),
    ("fractions", "Fraction"),
    ("uuid", "UUID"),
    ("ipaddress", "_IPAddressBase"),
    ("pydantic.networks", "_BaseUrl"),
    ("pydantic_core._pydantic_core", "Url"),
}


def json_form(value: Any) -> Any:
    """One step towards JSON: a single value, or a container of values still to be converted.

    `NotImplemented` means that the object has no JSON form. A set has none, as it has no order.
    """
    kind = type(value)
    if isinstance(value, Mapping):
        return value
    if isinstance(value, list | tuple | deque):
        return list(value)
    if hasattr(kind, "_asdict"):  # A row from SQLAlchemy.
        return value._asdict()
    if isinstance(value, date | time):
        text = value.isoformat()
        return f"{text[:-6]}Z" if text.endswith("+00:00") else text
    if isinstance(value, timedelta):
        return _duration(value)
    if isinstance(value, PurePath) or any(
        (base.__module__, base.__name__) in _WRITTEN_AS_TEXT for base in kind.__mro__
    ):
        return str(value)
    if isinstance(value, msgspec.Struct):
        return _struct_fields(value)
    if dataclasses.is_dataclass(kind):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(kind)}
    if hasattr(kind, "model_dump"):
        return _model_fields(value)
    if hasattr(kind, "tolist"):
        # NumPy turns some dates and durations into bare integers.
        is_time = getattr(getattr(value, "dtype", None), "kind", None) in ("m", "M")
        items = value if is_time else value.tolist()
        return NotImplemented if type(items) is kind else items
    if hasattr(kind, "keys") and hasattr(kind, "__getitem__"):  # A row from sqlite3 or asyncpg.
        columns = list(value.keys())
        if len(set(columns)) < len(columns):
            raise ValueError("two of its columns have one name")
        return {column: value[column] for column in columns}
    return NotImplemented


def _struct_fields(struct: msgspec.Struct) -> dict[str, Any]:
    names = zip(struct.__struct_encode_fields__, struct.__struct_fields__, strict=True)
    config = struct.__struct_config__
    tag = {config.tag_field: config.tag} if config.tag_field else {}
    fields = ((key, getattr(struct, name)) for key, name in names)
    return tag | {key: child for key, child in fields if child is not msgspec.UNSET}


def _model_fields(model: Any) -> Any:
    """pydantic's JSON mode applies the model's own serializers, and hides its secrets."""
    if hasattr(model, "__pydantic_serializer__"):
        with suppress(ValueError):  # It refuses a field such as a NumPy array, which we convert.
            return model.model_dump(mode="json")
    fields = model.model_dump()
    return NotImplemented if type(fields) is type(model) else fields


def _duration(span: timedelta) -> str:
    """ISO 8601, with years of 365 days."""
    sign, span = "-" if span < timedelta(0) else "", abs(span)
    years, days = divmod(span.days, 365)
    minutes, seconds = divmod(span.seconds, 60)
    hours, minutes = divmod(minutes, 60)
    exact = f"{seconds}.{span.microseconds:06}".rstrip("0") if span.microseconds else seconds
    calendar, clock = (
        "".join(f"{count}{unit}" for count, unit in zip(counts, units, strict=True) if count)
        for counts, units in (((years, days), "YD"), ((hours, minutes, exact), "HMS"))
    )
    return f"{sign}P{calendar}{clock and 'T'}{clock}" if span else "PT0S"
