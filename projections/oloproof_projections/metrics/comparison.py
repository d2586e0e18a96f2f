"""A candidate against a baseline: the paired cases, and the difference in each metric."""

from collections.abc import Mapping, Sequence
from hashlib import sha256

import numpy as np
from msgspec import json, structs

from oloproof_events.errors import ConfigError, nearest
from oloproof_events.history import History
from oloproof_events.policy import GLOBAL, ReleasePolicy, Rule
from oloproof_events.results import Metric
from oloproof_events.vocabulary import Method
from oloproof_projections.metrics.differences import Pairs
from oloproof_projections.metrics.measuring import supported_by
from oloproof_projections.metrics.methods import Methods, undecided_sizes
from oloproof_projections.metrics.observations import Indexes, observe
from oloproof_projections.metrics.pairing import pair_cases, pair_metrics
from oloproof_projections.run.state import ANSWERED, RunState


class Comparison:
    def __init__(
        self,
        candidate: RunState,
        baseline: RunState,
        policy: ReleasePolicy,
        *,
        criteria: Sequence[str] = (),
        shared_cases: bool = False,
        looking: bool = False,
        measured: Mapping[tuple[str, str, float], Metric] | None = None,
        history: History | None = None,
        preferences: Mapping[str, RunState] | None = None,
    ) -> None:
        self.candidate, self.baseline, self.policy = candidate, baseline, policy
        self.history = history or candidate.history
        self.criteria, self.shared_cases = tuple(criteria), shared_cases
        self.preferences = dict(preferences or {})
        """By criterion, the preference run that holds a pairwise judge's verdicts."""
        ours, self._cases = pair_cases(candidate, baseline, shared=shared_cases)
        self._candidate_cases = ours
        if candidate.started.slices not in ((), baseline.started.slices):
            raise ConfigError(
                "The runs declare different slices. Run the baseline again with the same `slices`."
            )
        # Two runs that stopped in different orders share no prefix, so their unrun cases are
        # bounded like any missing ones.
        stopped = [run.started.stopping for run in (candidate, baseline) if run.stopped_early]
        in_step = len({rule.seed for rule in stopped if rule}) < 2
        self.pairs: dict[str, Pairs] = {}
        read = {rule.metric for rule in policy.comparison_rules}
        for name in pair_metrics(candidate, baseline, criteria, read, self.preferences):
            info = candidate.definitions.metrics[name]
            if judged := self.preferences.get(name):
                seen = observe(judged, info, leave_unrun=candidate.stopped_early and in_step)
                self.pairs[name] = Pairs.of_preferences(info, judged, seen.take(ours))
                continue
            a, b = (
                observe(run, info, leave_unrun=looking or (run.stopped_early and in_step))
                for run in (candidate, baseline)
            )
            self.pairs[name] = Pairs(info, (candidate, baseline), a.take(ours), b.take(self._cases))
        self._slices = self._pair_slices()
        self.measured = dict(measured or {})
        """The differences so far, by metric, scope and confidence."""

    @property
    def id(self) -> str:
        asked = (self.candidate.head, self.baseline.head, self.policy, self.criteria)
        return "sha256:" + sha256(json.encode(asked)).hexdigest()

    @property
    def paired(self) -> int:
        return len(self._cases)

    @property
    def uncompared(self) -> list[str]:
        """Metrics that only one run has, or that the two define differently."""
        both = {**self.candidate.definitions.metrics, **self.baseline.definitions.metrics}
        plain = [name for name, info in both.items() if info.type != "preference"]
        return [] if self.criteria else [name for name in plain if name not in self.pairs]

    def _pair_slices(self) -> dict[str, Indexes]:
        """Membership is the baseline's; a value that it withholds may be known to the candidate."""
        places = np.full(len(self.baseline.ids), -1)
        places[self._cases] = np.arange(self.paired)
        known = {s.key: s.scope for s in self.candidate.slices.all if s.scope != s.public_scope}
        found = []
        for part in self.baseline.slices.occupied():
            pairs = places[np.asarray(part.cases)]
            if (pairs >= 0).any():
                found.append((part.dimension, known.get(part.key, part.scope), pairs[pairs >= 0]))
        return {scope: pairs for _, scope, pairs in sorted(found, key=lambda f: f[:2])}

    def pairs_in(self, name: str, scope: str) -> Pairs:
        if scope == GLOBAL:
            return self.pairs[name]
        return self.pairs[name].take(self._slices.get(scope, np.zeros(0, np.intp)))

    def methods(self, name: str) -> Methods:
        stopping = any(run.started.stopping for run in (self.candidate, self.baseline))
        looks = len(undecided_sizes(self.history, name, difference=True))
        return Methods.of(self.policy, stopping=stopping, looks=looks)

    def difference(self, name: str, scope: str = GLOBAL, confidence: float | None = None) -> Metric:
        place = name, scope, confidence or self.policy.confidence_level
        if place not in self.measured:
            methods = structs.replace(self.methods(name), confidence=place[2])
            metric = self.pairs_in(name, scope).difference(scope, methods)
            support = max(run.started.min_slice_support for run in (self.candidate, self.baseline))
            self.measured[place] = supported_by(metric, 0 if scope == GLOBAL else support)
        return self.measured[place]

    def differences(self, *, slices: bool = True) -> list[Metric]:
        scopes = [GLOBAL, *self._slices] if slices else [GLOBAL]
        return [self.difference(name, scope) for scope in scopes for name in self.pairs]

    def shifts(self, name: str) -> dict[int, float]:
        """How far each changed case's value rose, by the case's number in the candidate."""
        joint = self.pairs[name].joint
        moved = joint.observed & (np.abs(joint.values) > 0)
        cases = self._candidate_cases[moved].tolist()
        return dict(zip(cases, joint.values[moved].tolist(), strict=True))

    def newly_crashing(self) -> list[int]:
        """The candidate's cases with a failed call, where every call of the baseline answered."""
        ours, theirs = (
            np.frombuffer(run.calls, np.uint8).reshape(len(run.ids), -1)
            for run in (self.candidate, self.baseline)
        )
        crashes = (ours[self._candidate_cases] > ANSWERED).any(1)
        answered = (theirs[self._cases] == ANSWERED).all(1)
        return sorted(self._candidate_cases[crashes & answered].tolist())

    def check_rule(self, rule: Rule) -> None:
        """Refuse a comparison rule that these two runs cannot answer."""
        self.candidate.definitions.check_rule(rule)
        if rule.metric not in self.pairs:
            why = "--criterion leaves it out" if self.criteria else "the runs define it differently"
            raise ConfigError(
                f"rule '{rule.id}' reads {rule.metric}, which is not compared: {why}.", "metric"
            )
        conditional = self.methods(rule.metric).named is Method.paired_conditional
        pairs = self.pairs[rule.metric]
        if conditional and not pairs.binary and pairs.info.type not in ("quantile", "ranking"):
            raise ConfigError(
                f"{Method.paired_conditional} is for pass rates without replicates, which "
                f"{rule.metric} is not. Remove `difference_method`.",
                "metric",
            )
        declared = self.baseline.started.slices
        if rule.scope != GLOBAL and not any(rule.scope.startswith(f"slice/{d}=") for d in declared):
            name = rule.scope.removeprefix("slice/").partition("=")[0]
            raise ConfigError(
                f"the runs declare no slice {name}.{nearest(name, declared)} Add it to `slices` "
                "and run both again.",
                "scope",
            )
