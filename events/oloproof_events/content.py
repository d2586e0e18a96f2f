"""User content lives beside the log. An event holds only its category and a salted digest."""

import os
from collections.abc import Container, Iterable
from hashlib import sha256
from typing import Any

from msgspec import json

from oloproof_events.vocabulary import Category, Record

SALT_BYTES = 16

Piece = bytes
"""Sixteen random bytes of salt, then one JSON value."""

_salts: list[bytes] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_salts.clear)


class Ref(Record, array_like=True, frozen=True):
    """Content may be of several categories at once. It then leaves the machine only when all of
    them do, and is erased with any of them."""

    category: Category
    digest: bytes
    also: tuple[Category, ...] = ()

    @property
    def categories(self) -> tuple[Category, ...]:
        return self.category, *self.also

    def among(self, categories: Container[Category]) -> list[Category]:
        """Those of its categories that are listed."""
        return [category for category in self.categories if category in categories]

    def is_within(self, allowed: Container[Category]) -> bool:
        return self.category in allowed and all(other in allowed for other in self.also)


def _salt() -> bytes:
    # Drawn in bulk: a system call for each piece would hand the GIL to another thread each time.
    while True:
        try:
            return _salts.pop()
        except IndexError:
            pool = os.urandom(SALT_BYTES * 1024)
            _salts.extend([pool[at : at + SALT_BYTES] for at in range(0, len(pool), SALT_BYTES)])


def keep(category: Category, data: bytes, pieces: list[Piece]) -> Ref:
    """Add the JSON text `data` to `pieces`, and return what an event says in its place."""
    piece = _salt() + data
    pieces.append(piece)
    return Ref(category, sha256(piece).digest())


def keep_value(category: Category, value: object, pieces: list[Piece]) -> Ref:
    return keep(category, json.encode(value), pieces)


class Content(dict[bytes, Piece]):
    """Pieces by digest. The digests are computed here, so an altered piece is never found."""

    @classmethod
    def of(cls, pieces: Iterable[Piece]) -> "Content":
        return cls({sha256(piece).digest(): piece for piece in pieces})

    def data(self, ref: Ref | None) -> bytes | None:
        piece = None if ref is None else self.get(ref.digest)
        return None if piece is None else piece[SALT_BYTES:]

    def value(self, ref: Ref | None, default: Any = None) -> Any:
        data = self.data(ref)
        return default if data is None else json.decode(data)


class FreshContent(Content):
    """Pieces that were just made, hashed again only if one is asked for."""

    def __init__(self, pieces: list[Piece]) -> None:
        self._pieces = pieces

    def data(self, ref: Ref | None) -> bytes | None:
        if ref and not self:
            self.update(Content.of(self._pieces))
        return super().data(ref)
