"""A system's parameters, in words."""

import shlex
from collections.abc import Mapping
from typing import Any

from oloproof.report.wording.text import shortened
from oloproof.settings.assignments import written_value


def params_words(params: Mapping[str, Any], limit: int = 40) -> str:
    return " ".join(
        f"{name}={shortened(written_value(value), limit)}" for name, value in params.items()
    )


def set_options(params: Mapping[str, Any]) -> str:
    return " ".join(
        f"--set {shlex.quote(f'{name}={written_value(value)}')}" for name, value in params.items()
    )
