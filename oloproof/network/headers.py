"""A request's headers as the user writes them, with `${NAME}` for a variable."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from oloproof.errors import ConfigError
from oloproof.masking import MASK, is_credential, looks_random

VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_NAMED_PART = re.compile(r"\s*([\w.-]+)=(?=[^=])")
_SESSION = re.compile(r"(sess(ion)?([_-]?id)?|\bsid)$", re.IGNORECASE)
SECRET_HEADER = re.compile("auth|key|token|secret|cookie", re.IGNORECASE)


class ResolvedHeader(NamedTuple):
    value: str
    credentials: list[str]
    identity: str
    """The value without its credentials, so that rotating one keeps the cache."""


def resolve_header(name: str, template: str, environment: Mapping[str, str]) -> ResolvedHeader:
    if "${" in VARIABLE.sub("", template) or not _HEADER_NAME.fullmatch(name):
        raise ConfigError("write a header as `Authorization: Bearer ${TOKEN}`.", "headers", name)
    for variable in VARIABLE.findall(template):
        if not environment.get(variable):
            raise ConfigError(
                f"{variable} is unset or empty. Set it, and run again.", "headers", name
            )
    value = VARIABLE.sub(lambda match: environment[match[1]], template)
    if not (value.isascii() and value.isprintable()):
        raise ConfigError(
            f"the header {name} holds a line break or a character that is not ASCII. Remove it.",
            "headers",
            name,
        )
    credentials: list[str] = []
    parts = [_identity(name, part, environment, credentials) for part in template.split(";")]
    return ResolvedHeader(value.strip(), credentials, ";".join(parts))


def header_identity(name: str, template: str, environment: Mapping[str, str]) -> str:
    """The `identity` of a header whose variables may be unset, as when no call is to be made."""
    return ";".join(_identity(name, part, environment, []) for part in template.split(";"))


def _identity(
    header: str, part: str, environment: Mapping[str, str], credentials: list[str]
) -> str:
    """One part of a header, filled in except for its credentials, which are added to the list.

    A part such as a cookie's `variant=b` goes by its own name, since it may select behaviour.
    A session, or a random value under an unknown name, may be a credential or select behaviour.
    It is masked in outputs, and yet stays in the part.
    """
    named = _NAMED_PART.match(part)
    name = named[1] if named else header
    is_session = bool(_SESSION.search(name))

    def filled(match: re.Match[str]) -> str:
        value = environment.get(match[1], match[0])
        certain = is_credential(name, value) or is_credential(match[1], value)
        if certain or is_session or looks_random(value):
            credentials.append(value)
        return match[0] if certain else value

    if VARIABLE.search(part):
        return VARIABLE.sub(filled, part)
    literal = part[named.end() :] if named else part.strip().rpartition(" ")[2]
    certain = bool(literal) and is_credential(name, literal)
    if certain or (literal and is_session):
        credentials.append(literal)
    return part.replace(literal, MASK) if certain else part
