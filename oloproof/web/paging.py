"""One page of a long list."""

from collections.abc import Sequence
from typing import Annotated, Generic, TypeVar

from msgspec import Meta

T = TypeVar("T")
PageNumber = Annotated[int, Meta(ge=1, le=10**9)]


class Paged(Generic[T]):
    """A number past the end gives the last page. It copies only the items that it shows."""

    def __init__(
        self, items: Sequence[T], number: int, size: int = 25, *, last_first: bool = False
    ) -> None:
        self.total = len(items)
        self.pages = max(1, -(-self.total // size))
        self.number = min(number, self.pages)
        places = range(self.total)[:: -1 if last_first else 1]
        self.items = [items[at] for at in places[(self.number - 1) * size : self.number * size]]
