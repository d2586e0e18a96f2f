"""What a policy holds fixed, so that a pull request cannot make its own test easier.

A fingerprint is keyed, so the workspace cannot tell that it covers a case's group, slices and
exclusions. Each of those is therefore pinned for itself.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

import numpy as np
from msgspec import Struct, structs

from oloproof.workspace.storage.workspace import Workspace
from oloproof_events.keys import DIGEST_BYTES
from oloproof_events.policy import ReleasePolicy
from oloproof_events.run import EvaluatorInfo
from oloproof_projections.run.state import EXCLUDED, RunState

_SETTINGS = {
    "replicates": "`replicates`",
    "time_ordered": "Whether the cases are ordered in time",
    "slices": "`slices`",
    "min_slice_support": "`min_slice_support`",
}
_EXAMPLES = 20


class Pin:
    """Cases go by fingerprint, and the rest by name, so no order matters.

    A fingerprint covers the id that a row states. A generated id is no key, since releases of
    Oloproof generate different ones for the same row.
    """

    def __init__(self, state: RunState) -> None:
        self.started, self.definitions = state.started, state.definitions
        prints = bytes(state.fingerprints)
        self.ids: dict[bytes, str] = {}
        for case, name in enumerate(state.ids):
            key = prints[case * DIGEST_BYTES : (case + 1) * DIGEST_BYTES]
            # A second case with one fingerprint must not count as the first.
            self.ids[key + name.encode() if key in self.ids else key] = name
        keys = list(self.ids)
        self.groups = dict(zip(keys, state.groups, strict=False))
        self.exclusions: defaultdict[bytes, dict[str, int]] = defaultdict(dict)
        step = state.started.replicates
        for evaluator, column in zip(state.started.evaluators, state.verdicts, strict=True):
            codes = np.frombuffer(column.codes, np.uint8)[::step]
            by_row = (codes >= EXCLUDED) & (np.asarray(column.seqs)[::step] == 0)
            for case in np.flatnonzero(by_row).tolist():
                self.exclusions[keys[case]][evaluator.criterion] = int(codes[case])
        self.slices: defaultdict[bytes, list[bytes]] = defaultdict(list)
        self.slice_names: dict[bytes, str] = {}
        """Of the slices that a rule can read: those of metadata, with enough cases to be named,
        whose value has not been erased."""
        for part in sorted(state.slices.all, key=lambda part: part.key):
            if state.started.slices[part.dimension].startswith("metadata."):
                for case in part.cases:
                    self.slices[keys[case]].append(part.key)
                if part.is_public and not part.scope.endswith(f"=#{part.key[:6].hex()}"):
                    self.slice_names[part.key] = part.scope

    @property
    def counts_copies(self) -> bool:
        """Whether the release that made the run recorded how many of its cases are copies."""
        return self.started.checks > 1

    def changes(self, run: "Pin") -> list[str]:
        """How a run differs from this pin, in sentences. With none, it is the same test."""
        if run.started.key_id != self.started.key_id:
            return [
                f"It was made with another project key ({run.started.key_id}, not "
                f"{self.started.key_id}), so its cases cannot be matched. Set OLOPROOF_PROJECT_KEY "
                "to what `oloproof key` prints where the pinned run was made."
            ]
        ours = {e.criterion: e for e in self.started.evaluators}
        theirs = {e.criterion: _as_pinned(e, ours.get(e.criterion)) for e in run.started.evaluators}
        changes = [
            *self._case_changes(run),
            *_named_changes("evaluator", ours, theirs),
            *_named_changes("metric", self.definitions.metrics, run.definitions.metrics),
        ]
        for name, words in _SETTINGS.items():
            before, after = getattr(self.started, name), getattr(run.started, name)
            if before != after:
                changes.append(f"{words} changed from {_shown(before)} to {_shown(after)}.")
        was, now = (2 * pin.started.copies > pin.started.cases for pin in (self, run))
        if self.counts_copies and was != now:
            changes.append(
                f"Most cases count as copies in {'the pinned run' if was else 'this run'} alone. "
                "Whether repeats are a sample (`repeats: sampled`) is part of the suite."
            )
        return changes

    def _case_changes(self, run: "Pin") -> Iterator[str]:
        both = [key for key in self.ids if key in run.ids]
        gone = dict.fromkeys(name for key, name in self.ids.items() if key not in run.ids)
        new = dict.fromkeys(name for key, name in run.ids.items() if key not in self.ids)

        def differing(ours: Mapping[bytes, object], theirs: Mapping[bytes, object]) -> list[str]:
            if ours == theirs:
                return []
            return [run.ids[key] for key in both if ours.get(key) != theirs.get(key)]

        # Ids set the order of early stopping, so there they must not be the pusher's choice.
        by_id = run.started.stopping and run.started.checks == self.started.checks
        changed = {
            "removed": [name for name in gone if name not in new],
            "added": [name for name in new if name not in gone],
            "edited": [name for name in gone if name in new],
            "renamed": differing(self.ids, run.ids) if by_id else [],
            "grouped differently": differing(self._leaders(both), run._leaders(both)),
            "excluded differently": differing(self.exclusions, run.exclusions),
            "in other slices": differing(self.slices, run.slices),
        }
        for how, names in changed.items():
            if names:
                more = f" and {len(names) - _EXAMPLES} more" if len(names) > _EXAMPLES else ""
                yield f"{len(names)} case(s) {how}: {', '.join(names[:_EXAMPLES])}{more}."
        if any(run.slice_names.get(key, name) != name for key, name in self.slice_names.items()):
            yield "The slices have other names."

    def _leaders(self, cases: Sequence[bytes]) -> dict[bytes, bytes]:
        """Each run numbers its groups in its own order, so a group goes by its first case."""
        first: dict[int, bytes] = {}
        return {key: first.setdefault(self.groups[key], key) for key in cases if self.groups}


def _as_pinned(evaluator: EvaluatorInfo, pin: EvaluatorInfo | None) -> EvaluatorInfo:
    """Without the differences that come only from which release of Oloproof recorded it."""
    if pin is None:
        return evaluator
    version = pin.version if evaluator.is_same_as(pin) else evaluator.version
    # A later revision mends a built-in's verdicts, so an earlier one than the pin's is a change.
    revision = min(evaluator.revision, pin.revision)
    return structs.replace(evaluator, version=version, earlier=pin.earlier, revision=revision)


def _shown(value: object) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(str, value))}]"
    return "none" if value is None else str(value).lower() if type(value) is bool else str(value)


def _named_changes(
    kind: str, ours: Mapping[str, Struct], theirs: Mapping[str, Struct]
) -> Iterator[str]:
    for name in {**ours, **theirs}:
        if name not in ours or name not in theirs:
            yield f"The {kind} '{name}' was {'removed' if name in ours else 'added'}."
        elif ours[name] != theirs[name]:
            before, after = structs.asdict(ours[name]), structs.asdict(theirs[name])
            how = [
                "its settings or code"
                if field == "version"
                else f"{field} from {_shown(value)} to {_shown(after[field])}"
                for field, value in before.items()
                if value != after[field]
            ]
            yield f"The {kind} '{name}' changed: {'; '.join(how)}."


@lru_cache(32)
def pinned(space: Workspace, run: str) -> Pin:
    return Pin(space.fold(run))


def slice_keys(pin: Pin, policy: ReleasePolicy, known: Mapping[str, bytes]) -> dict[str, bytes]:
    """The key of each slice that a rule reads. `known` has those whose values may be erased now."""
    present = {key for keys in pin.slices.values() for key in keys}
    keys = {scope: key for scope, key in known.items() if key in present}
    keys |= {scope: key for key, scope in pin.slice_names.items()}
    return {rule.scope: keys[rule.scope] for rule in policy.rules if rule.scope in keys}
