"""Whether the record of a run proves that its outputs would come again. If not, why not."""

from collections.abc import Iterable, Sequence, Set

from oloproof.cache.dependencies import (
    ACTS,
    UNSEEN_READERS,
    VARIABLES,
    Dependency,
    Kind,
    Subject,
    standing,
)
from oloproof.cache.policy import Use
from oloproof.cache.tracking.record import UsageRecord
from oloproof.systems.base import System

RECORD_ERASED = "the record of what the system used was erased or altered"
_NAMED = 4


def doubt(used: Iterable[Dependency], use: Use, system: System) -> str | None:
    """What the system does that cannot be watched, and that its declaration does not vouch for."""
    if use is Use.custom_verdict:  # `cacheable=True` vouches for it
        return None
    acts = {d.kind: d for d in used if d.kind in ACTS and d.bears_on(use)}
    if system.index_unversioned and use is not Use.generate:
        return "the index may have been rebuilt; declare `rag.index_version` to reuse retrieval"
    if Kind.network in acts and not system.version:
        return (
            "the system uses the network; declare `system.version` to reuse its outputs until "
            "you change it"
        )
    if Kind.model_call in acts and Kind.network not in acts:
        return "the system is run again, since its model calls can be replayed"
    if acts.keys() & UNSEEN_READERS and not (system.version or system.code_paths):
        native = acts.get(Kind.native)
        act = f"loads native code ({native.name})" if native else "starts a child process"
        return (
            f"the system {act}, which may read any file; declare `system.version` or "
            "`system.code_paths` to reuse its outputs"
        )
    if rewrite := acts.get(Kind.rewrite):
        return f"{rewrite.describe()} changed during the last run"
    return None


def differences(
    used: Sequence[Dependency],
    known: Set[Subject],
    at_load: Iterable[Dependency],
    record: UsageRecord,
) -> list[Dependency]:
    """What is no longer as an earlier run `used` it, and what is here now but was not `known` to
    that run: on loading, to a scan of the environment, or to a child process or native code."""
    kinds = {d.kind for d in used}
    known |= {(kind, name) for old, name in known if old in VARIABLES for kind in VARIABLES}
    present = list(at_load)
    if Kind.scan in kinds:
        present += [Dependency(Kind.variable, name, None) for name in record.variables(used)]
    if kinds & UNSEEN_READERS:
        names = (name for name in record.data_files() if name not in record.written)
        present += [Dependency(Kind.data, name, None) for name in names]
    return [
        *(d for d in standing(used) if d.kind not in ACTS and record.state(*d.subject) != d.state),
        *(d for d in present if d.subject not in known),
    ]


def describe_changes(changed: Iterable[Dependency]) -> str | None:
    changes = list(dict.fromkeys(f"{dependency.describe()} changed" for dependency in changed))
    more = f" and {len(changes) - _NAMED} more" if len(changes) > _NAMED else ""
    return ", ".join(changes[:_NAMED]) + more or None
