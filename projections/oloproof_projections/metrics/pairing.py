"""Which cases and metrics of two runs can be set side by side."""

from collections.abc import Collection, Sequence

import numpy as np

from oloproof_events.errors import ConfigError, nearest
from oloproof_events.run import EvaluatorInfo
from oloproof_projections.metrics.observations import Indexes
from oloproof_projections.run.state import RunState


def pair_cases(candidate: RunState, baseline: RunState, *, shared: bool) -> tuple[Indexes, Indexes]:
    """The number of each paired case in the candidate, and in the baseline."""
    if candidate.started.key_id != baseline.started.key_id:
        raise ConfigError(
            f"The runs were made with different project keys ({candidate.started.key_id} and "
            f"{baseline.started.key_id}), so their cases cannot be matched. Set "
            "OLOPROOF_PROJECT_KEY to what `oloproof key` prints where the baseline was made, "
            "and run the candidate again."
        )
    if candidate.fingerprints == baseline.fingerprints:
        every = np.arange(len(baseline.ids))
        return every, every
    numbers = candidate.case_numbers
    matches = np.array([numbers.get(baseline.fingerprint(c), -1) for c in range(len(baseline.ids))])
    theirs = np.flatnonzero(matches >= 0)
    if not len(theirs) and (alike := len(set(candidate.ids) & set(baseline.ids))):
        raise ConfigError(
            f"The two runs have no case in common: all {alike} that share an id were edited, as "
            "by a change to the columns or the metadata. Run both on the same dataset."
        )
    if not len(theirs):
        raise ConfigError("The two runs have no case in common. Run both on the same dataset.")
    if not shared and len(theirs) < max(len(candidate.ids), len(baseline.ids)):
        ids = set(candidate.ids)
        edited = [baseline.ids[c] for c in np.flatnonzero(matches < 0) if baseline.ids[c] in ids]
        added, removed = (len(run.ids) - len(theirs) - len(edited) for run in (candidate, baseline))
        example = f" (such as {edited[0]})" if edited else ""
        raise ConfigError(
            f"The runs are of different suites: {added} case(s) added, {removed} removed and "
            f"{len(edited)} edited{example}. Run both on the same dataset, or compare the "
            f"{len(theirs)} unchanged cases with --shared-cases."
        )
    return matches[theirs], theirs


def _counted_alike(a: EvaluatorInfo, b: EvaluatorInfo) -> bool:
    return (a.kind, a.range, a.on_execution_error) == (b.kind, b.range, b.on_execution_error)


def pair_metrics(
    candidate: RunState,
    baseline: RunState,
    wanted: Sequence[str],
    read: Collection[str],
    preferences: Collection[str] = (),
) -> list[str]:
    """The metrics that both runs define alike: all of them, or those `wanted`.

    One whose evaluator differs is left out, unless it is wanted or a rule is to `read` it.
    A net preference is among them only if its pairs have been judged, as `preferences` have.
    """
    ours, theirs = candidate.definitions, baseline.definitions
    names = []
    for name, metric in ours.metrics.items():
        if wanted and name not in wanted and not set(metric.criteria) & set(wanted):
            continue
        if metric.type == "preference":
            if name not in preferences and (wanted or name in read):
                raise ConfigError(
                    f"'{name}' has not judged these two runs against each other. Run `oloproof "
                    f"prefer {candidate.run} {baseline.origin.run}` where their outputs are."
                )
            names += [name] * (name in preferences)
            continue
        if theirs.metrics.get(name) != metric:
            continue
        pairs = list(zip(ours.behind(metric), theirs.behind(metric), strict=True))
        for a, b in pairs:
            if not a.is_same_as(b) and (wanted or name in read):
                raise ConfigError(
                    f"The evaluator of '{a.criterion}' differs between the runs, so a difference "
                    "could be its doing, and the baseline cannot be judged again here. Run the "
                    "baseline again with the same evaluator."
                )
        if all(a.is_same_as(b) and _counted_alike(a, b) for a, b in pairs):
            names.append(name)
    known = {*names, *(criterion for name in names for criterion in ours.metrics[name].criteria)}
    for name in wanted:
        if name not in known:
            raise ConfigError(
                f"'{name}' is not measured alike by both runs.{nearest(name, ours.metrics)}"
            )
    if not names:
        raise ConfigError(
            "The two runs have no metric in common: each is absent from one, or its evaluator "
            "differs between them. Give both the same evaluators."
        )
    return names
