"""Who is told of each result of the SDK. The pytest plug-in imports this, so it imports nothing."""

from collections.abc import Callable

listeners: list[Callable[[object], None]] = []


def announce(result: object) -> None:
    for listener in listeners:
        listener(result)
