"""Whether a stored run's system has really changed, for `gate`, `compare` and `resume`.

The cache calls again in any doubt. Here doubt is not enough, or a system that uses the network
would never have a run that is current. None of the user's code is imported.
"""

import os
import posixpath
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from oloproof.cache.dependencies import (
    PATHS,
    VARIABLES,
    Dependency,
    Kind,
    Subject,
    name_key,
    named_events,
    recorded,
    standing,
)
from oloproof.cache.policy import Use
from oloproof.cache.proof import RECORD_ERASED, describe_changes
from oloproof.cache.tracking.packages import installed_names
from oloproof.cache.tracking.places import project_path
from oloproof.cache.tracking.project_files import walk
from oloproof.cache.tracking.record import UsageRecord, source_files
from oloproof.cache.tracking.states import ABSENT, ANY_CREDENTIAL, UNSET, stamp_of
from oloproof.cache.tracking.tracker import Tracker
from oloproof.cache.tracking.variables import is_ambient, settings_fields, spelt_in
from oloproof.errors import VerificationError
from oloproof.store.project import ProjectStore
from oloproof_events.run import DependencySeen
from oloproof_projections.run.reader import Pages
from oloproof_projections.run.state import RunState

States = dict[Subject, bytes | None]
_ERASED_NAME = "(name erased)"
_COMPARED = PATHS | {Kind.package, Kind.variable}


def _is_setting(
    dependency: Dependency, keyed: Callable[[bytes], bytes], fields: Collection[str] = ()
) -> bool:
    """False for a variable that is a credential, or that describes the shell or the CI job and is
    not among the `fields` of a settings class."""
    if dependency.kind is not Kind.variable:
        return True
    is_of_shell = is_ambient(dependency.name) and dependency.name not in fields
    return not is_of_shell and dependency.state != keyed(ANY_CREDENTIAL)


def real_changes(used: Sequence[Dependency], record: UsageRecord) -> list[Dependency]:
    """The files, packages and settings in `used` that now differ."""
    then = [d for d in standing(used) if d.state and d.kind in _COMPARED]
    fields: set[str] = set()
    if any(d.kind is Kind.scan for d in used):
        fields = settings_fields(source_files(record.root, used))
        added = set(record.variables(used)) - {d.name for d in used if d.kind in VARIABLES}
        settings = added and spelt_in(source_files(record.root, used), added)
        then += [Dependency(Kind.variable, name, record.keyed(UNSET)) for name in sorted(settings)]
    return [
        old
        for old in then
        if (new := old._replace(state=record.state(*old.subject))) != old
        and _is_setting(old, record.keyed, fields)
        and _is_setting(new, record.keyed, fields)
    ]


def change_since_stop(used: Sequence[Dependency] | None, tracker: Tracker) -> str | None:
    """Why a stopped run's work cannot be taken over by the system that is now loaded."""
    if used is None:
        return RECORD_ERASED
    record, known = tracker.record, {d.subject for d in used}
    moved = [
        d for d in used if d.kind is Kind.working_folder and record.state(*d.subject) != d.state
    ]
    added = [d for d in tracker.at_load if d.kind is Kind.file and d.subject not in known]
    # A system that wrote a file while it loaded has just done so again.
    own = {d.name for d in used if d.state is None and record.was_touched(d.name)}
    changed = [d for d in real_changes(used, record) if d.name not in own]
    return describe_changes([*changed, *moved, *added])


def changed_since(
    store: ProjectStore, state: RunState, root: Path, dataset: Collection[Path]
) -> list[Dependency]:
    record = UsageRecord(root, store.key.digest, dataset)
    events = named_events(Pages(store), state.run, state.dependencies_at)
    names = _names_at_hand(store, root) if any(name is None for _, name in events) else {}
    used: list[Dependency] = []
    lost: list[Dependency] = []
    for event, stored in events:
        name = names.get(event.name_key) if stored is None else stored
        if name is not None:
            used.append(Dependency(event.kind, name, event.state, event.reach))
        elif event.name_key and not event.elsewhere:
            lost.append(_by_key(event))
    # What cannot be found by its name's digest is gone, unless it was never there.
    never_there = {None, *map(store.key.digest, (ABSENT, UNSET, ANY_CREDENTIAL))}
    gone = [d for d in standing(lost) if d.kind in _COMPARED and d.state not in never_there]
    changed = real_changes(used, record) + _changed_by_others(store, state, used)
    changed += _added_data(state, used, record)
    return changed + [d._replace(name=_ERASED_NAME) for d in gone]


def _added_data(
    state: RunState, used: Sequence[Dependency], record: UsageRecord
) -> list[Dependency]:
    """Files that have since been put in a folder of data files, such as a corpus. Native code or a
    child process lists a folder unseen. The top of the project holds too much else to count."""
    known = {d.name for d in used if d.kind is Kind.data}
    folders = {posixpath.dirname(d.name) for d in standing(used) if d.kind is Kind.data} - {""}
    if not (folders and state.sealed):
        return []
    sealed_ns = state.sealed.at.timestamp() * 1e9
    return [
        Dependency(Kind.data, name, None)
        for name in record.data_files()
        if name not in known
        and posixpath.dirname(name) in folders
        and (stamp := stamp_of(record.root / name))
        and max(stamp[1:]) > sealed_ns
    ]


def _changed_by_others(
    store: ProjectStore, state: RunState, used: Sequence[Dependency]
) -> list[Dependency]:
    """The data files that changed during the run, although the same code left them alone when it
    last ran these cases. The run's results are then of a mix of their states."""
    rewritten = [d for d in used if d.kind is Kind.data and d.state is None]
    if not rewritten or not (earlier := _run_before(store, state)):
        return []
    then = recorded(Pages(store), earlier.run, earlier.dependencies_at) or []
    ours, theirs = (
        {d for d in uses if d.kind is Kind.file and d.name.endswith(".py")} for uses in (used, then)
    )
    if (ours, state.fingerprints) != (theirs, earlier.fingerprints):
        return []
    left_alone = {d.subject for d in then} - {d.subject for d in then if not d.state}
    return [d for d in rewritten if d.subject in left_alone]


def _run_before(store: ProjectStore, state: RunState) -> RunState | None:
    """The run just before this one in its project, if it is a whole run of the same system."""
    before = [
        run
        for run, entry in takewhile(lambda pair: pair[0] != state.run, store.journal.runs.items())
        if entry.opened.project == state.started.project and entry.opened.is_ordinary
    ]
    with suppress(VerificationError):
        for earlier in map(store.fold, before[-1:]):
            if earlier.started.system == state.started.system and not earlier.partial:
                return earlier
    return None


def _names_at_hand(store: ProjectStore, root: Path) -> dict[bytes | None, str]:
    """By keyed digest, every name that an erased one might have been."""
    paths = [project_path(root, entry.path) for entry in walk(root)]
    modules = [name.removesuffix(".py") for name in paths]
    names = ["", ".", *paths, *modules, *os.environ, *installed_names()]
    return {name_key(name, store.key): name for name in names}


def _by_key(event: DependencySeen, name: str | None = None) -> Dependency:
    """Named by the digest of its name, which outlives an erasure."""
    key = event.name_key.hex() if event.name_key else name or event.name.digest.hex()
    return Dependency(event.kind, key, event.state, event.reach)


def system_states(store: ProjectStore, pages: Pages, run: str, seqs: Sequence[int]) -> States:
    """What its system was given, which leaves out whatever the system wrote."""
    used = [
        _by_key(event, name and name_key(name, store.key).hex())
        for event, name in named_events(pages, run, seqs)
        if not (event.kind is Kind.variable and name and is_ambient(name))
    ]
    written = {d.subject for d in used if not d.state}
    return {
        d.subject: d.state
        for d in used
        if d.bears_on(Use.execution)
        and d.subject not in written
        and _is_setting(d, store.key.digest)
    }


def is_same_system(store: ProjectStore, one: RunState, other: RunState) -> bool:
    """Whether two runs declare their system alike, and saw nothing that it uses differ."""
    if not one.started.system.was_called:  # its identity is a digest of the results
        return one.started.system.identity == other.started.system.identity
    if one.started.system != other.started.system:
        return False
    states = (system_states(store, Pages(store), s.run, s.dependencies_at) for s in (one, other))
    return states_agree(store, *states)


def states_agree(store: ProjectStore, ours: States, theirs: States) -> bool:
    subjects: Iterable[Subject] = ours.keys() & theirs.keys()
    if all(any(kind is Kind.scan for kind, _ in states) for states in (ours, theirs)):
        subjects = [*subjects, *(s for s in ours.keys() | theirs.keys() if s[0] is Kind.variable)]
    unset = store.key.digest(UNSET)
    return all(ours.get(s, unset) == theirs.get(s, unset) for s in subjects if s[0] in _COMPARED)
