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
from oloproof_projections.run.state import EXCLUDED, RunState

_SETTINGS = {
    "replicates": "`replicates`",
    "time_ordered": "Whether the cases are ordered in time",
    "slices": "`slices`",
    "min_slice_support": "`min_slice_support`",
}
_EXAMPLES = 20


class Pin:
    """Everything is by case id or by name, so the order of rows and evaluators does not matter."""

    def __init__(self, state: RunState) -> None:
        self.started, self.definitions = state.started, state.definitions
        ids, prints = state.ids, bytes(state.fingerprints)
        self.fingerprints = {
            name: prints[case * DIGEST_BYTES : (case + 1) * DIGEST_BYTES]
            for case, name in enumerate(ids)
        }
        self.groups = dict(zip(ids, state.groups, strict=False))
        self.exclusions: defaultdict[str, dict[str, int]] = defaultdict(dict)
        step = state.started.replicates
        for evaluator, column in zip(state.started.evaluators, state.verdicts, strict=True):
            codes = np.frombuffer(column.codes, np.uint8)[::step]
            by_row = (codes >= EXCLUDED) & (np.asarray(column.seqs)[::step] == 0)
            for case in np.flatnonzero(by_row).tolist():
                self.exclusions[ids[case]][evaluator.criterion] = int(codes[case])
        self.slices: defaultdict[str, list[bytes]] = defaultdict(list)
        self.slice_names: dict[bytes, str] = {}
        """Of the slices that a rule can read: those of metadata, with enough cases to be named."""
        for part in sorted(state.slices.all, key=lambda part: part.key):
            if state.started.slices[part.dimension].startswith("metadata."):
                for case in part.cases:
                    self.slices[ids[case]].append(part.key)
                if part.is_public:
                    self.slice_names[part.key] = part.scope

    def changes(self, run: "Pin") -> list[str]:
        """How a run differs from this pin, in sentences. With none, it is the same test."""
        if run.started.key_id != self.started.key_id:
            return [
                f"It was made with another project key ({run.started.key_id}, not "
                f"{self.started.key_id}), so its cases cannot be matched. Set OLOPROOF_PROJECT_KEY "
                "to what `oloproof key` prints where the pinned run was made."
            ]
        evaluators = ({e.criterion: e for e in pin.started.evaluators} for pin in (self, run))
        found = [
            *self._case_changes(run),
            *_named_changes("evaluator", *evaluators),
            *_named_changes("metric", self.definitions.metrics, run.definitions.metrics),
        ]
        for name, words in _SETTINGS.items():
            before, after = getattr(self.started, name), getattr(run.started, name)
            if before != after:
                found.append(f"{words} changed from {_shown(before)} to {_shown(after)}.")
        return found

    def _case_changes(self, run: "Pin") -> Iterator[str]:
        ours, theirs = self.fingerprints, run.fingerprints
        both = [name for name in ours if name in theirs]
        changed = {
            "removed": [name for name in ours if name not in theirs],
            "added": [name for name in theirs if name not in ours],
            "edited": [name for name in both if ours[name] != theirs[name]],
            "grouped differently": self._regrouped(run, both),
            "excluded differently": _differing(self.exclusions, run.exclusions, both),
            "in other slices": _differing(self.slices, run.slices, both),
        }
        for how, names in changed.items():
            if names:
                more = f" and {len(names) - _EXAMPLES} more" if len(names) > _EXAMPLES else ""
                yield f"{len(names)} case(s) {how}: {', '.join(names[:_EXAMPLES])}{more}."
        if self.slice_names != run.slice_names:
            yield "The slices have other names."

    def _regrouped(self, run: "Pin", both: Sequence[str]) -> list[str]:
        """Groups are numbered in each run's own order, so each goes by its first shared case."""
        leaders: list[dict[str, str]] = []
        for groups in (self.groups, run.groups):
            first: dict[int, str] = {}
            leaders.append({n: first.setdefault(groups[n], n) for n in both} if groups else {})
        return _differing(leaders[0], leaders[1], both)


def _differing(a: Mapping[str, object], b: Mapping[str, object], names: Sequence[str]) -> list[str]:
    return [] if a == b else [name for name in names if a.get(name) != b.get(name)]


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
