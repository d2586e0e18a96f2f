"""Keeps credentials out of what is stored or printed, as far as they can be recognised."""

import os
import re
from typing import Any

MASK = "***"
_VARIABLE = re.compile("KEY|TOKEN|SECRET|PASSW|CREDENTIAL", re.IGNORECASE)
_SETTING = re.compile(
    r"(api|secret|access|auth|private)[_-]?(key|token)|passw|authorization", re.IGNORECASE
)
_SHAPES = re.compile(
    r"(?<=://)[^\s/@:]*:[^\s/@]+(?=@)"  # a login in an address
    r"|(?<=Bearer )[\w.~+/=-]{12,}"
    r"|\b(sk-|gsk_|hf_|gh[pousr]_|xox[abp]-|AIza)[\w-]{16,}"
)


def masked(text: str) -> str:
    """Without the value of any variable named like a secret, nor anything shaped like one."""
    for name, value in os.environ.copy().items():
        if len(value) >= 8 and value in text and _VARIABLE.search(name):
            text = text.replace(value, f"${{{name}}}")
    return _SHAPES.sub(MASK, text)


def without_secrets(settings: Any) -> Any:
    if isinstance(settings, dict):
        return {
            name: MASK
            if isinstance(value, str) and _SETTING.search(name)
            else without_secrets(value)
            for name, value in settings.items()
        }
    if isinstance(settings, list | tuple):
        return list(map(without_secrets, settings))
    return masked(settings) if isinstance(settings, str) else settings
