"""What a system was seen to use or do, and how a run's log holds it."""

import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from oloproof.cache.policy import Use
from oloproof.cache.tracking.project_files import can_be_searched_for
from oloproof_events.content import Piece, keep_value
from oloproof_events.keys import ProjectKey
from oloproof_events.run import DependencyKind, DependencySeen, OnlyFor
from oloproof_events.vocabulary import Category
from oloproof_projections.run.reader import Pages

Kind = DependencyKind
Subject = tuple[Kind, str]
PATHS = frozenset({Kind.file, Kind.folder, Kind.presence, Kind.data})
VARIABLES = frozenset({Kind.variable, Kind.scanned_variable})
UNSEEN_READERS = frozenset({Kind.process, Kind.native})
"""These may open any file without our hearing of it."""
ACTS = UNSEEN_READERS | {Kind.network, Kind.model_call, Kind.scan, Kind.rewrite}
"""Things that a system does, which have no state to compare."""

DONE = b"done"
"""The state of every act."""
OWN_OUTPUT = b""
"""The state of a path that the system makes itself, and so does not depend on."""
_RELEASED_STAND_INS = ("the set of variables", "the working folder")


class Dependency(NamedTuple):
    kind: Kind
    name: str
    """A path is relative to the project's folder if it lies within, so the folder may move."""
    state: bytes | None
    """Keyed. None says that the system is writing it; the state that it leaves follows."""
    reach: OnlyFor | None = None

    @property
    def subject(self) -> Subject:
        return self.kind, self.name

    def bears_on(self, use: Use) -> bool:
        if use is Use.custom_verdict:
            return True
        return self.reach is None or (self.reach == OnlyFor.generate and use is not Use.retrieve)

    def describe(self) -> str:
        name = _printable(self.name)
        match self.kind:
            case Kind.folder:
                return f"the files in {name}"
            case Kind.package:
                return f"the package {name}"
            case Kind.variable | Kind.scanned_variable:
                return f"the variable {name}"
            case Kind.date:
                return "the date"
            case Kind.working_folder:
                return "the working folder"
        return name


def _printable(name: str) -> str:
    return name if name.isprintable() else ascii(name)


def standing(used: Iterable[Dependency]) -> list[Dependency]:
    """What must still hold: each state that was seen, or for a path that the system wrote, the
    state in which it was left. That is None if the run was killed first."""
    history: dict[Subject, list[Dependency]] = {}
    for dependency in used:
        earlier = history.setdefault(dependency.subject, [])
        if earlier and earlier[-1].state == OWN_OUTPUT:
            continue
        if not dependency.state or (earlier and earlier[-1].state is None):
            earlier.clear()
        earlier.append(dependency)
    return [d for states in history.values() for d in states if d.state != OWN_OUTPUT]


def name_key(name: str, key: ProjectKey) -> bytes:
    return key.digest(b"name " + os.fsencode(name))


def as_event(dependency: Dependency, key: ProjectKey, pieces: list[Piece]) -> DependencySeen:
    kind, name, state, reach = dependency
    # JSON cannot hold a file name that is not valid text, so such a name is kept as its bytes.
    stored = name if name.encode(errors="replace").decode() == name else list(os.fsencode(name))
    return DependencySeen(
        kind=kind,
        name=keep_value(Category.system_config, stored, pieces),
        state=state,
        reach=reach,
        name_key=name_key(name, key),
        elsewhere=kind in PATHS and not can_be_searched_for(name),
    )


def named_events(
    pages: Pages, run: str, seqs: Iterable[int]
) -> list[tuple[DependencySeen, str | None]]:
    """Each event with its name, or with None if the name was erased."""
    events = []
    for seq in seqs:
        event, content = pages.event(run, seq)
        if isinstance(event, DependencySeen):
            stored = content.value(event.name)
            name = os.fsdecode(bytes(stored)) if isinstance(stored, list) else stored
            # The first release worked these states out in another way, so they cannot be compared.
            if event.name_key or not (event.kind is Kind.package or name in _RELEASED_STAND_INS):
                events.append((event, name))
    return events


def recorded(pages: Pages, run: str, seqs: Sequence[int]) -> list[Dependency] | None:
    """What a run's system used, in the order seen. None if a name was erased."""
    events = named_events(pages, run, seqs)
    used = [Dependency(e.kind, name, e.state, e.reach) for e, name in events if name is not None]
    return used if len(used) == len(events) else None
