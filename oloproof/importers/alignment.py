"""Bringing several files' results onto one suite, so that they can be compared."""

from collections.abc import Sequence
from itertools import permutations

from msgspec.structs import replace

from oloproof.errors import ConfigError
from oloproof.importers.scores import (
    Criterion,
    ScoredCase,
    Scores,
    observed,
    unscored_case,
)
from oloproof.values.json import shown


def align(files: Sequence[Scores]) -> None:
    """Give every file the union of the cases, in one order. A case that a file lacks is missing.

    Files that share no case, or that define a criterion differently, are refused.
    """
    suite: dict[str, ScoredCase] = {}
    for scores in files:
        if suite and suite.keys().isdisjoint(scores.cases):
            raise ConfigError(
                f"{scores.file}: it shares no case id with {files[0].file}. "
                "Export both from the same cases."
            )
        suite |= {name: case for name, case in scores.cases.items() if name not in suite}
    for name in dict.fromkeys(name for scores in files for name in scores.criteria):
        _agree(name, [scores for scores in files if name in scores.criteria])
    for scores in files:
        scores.cases = {
            name: scores.cases.get(name) or _missing(scores, case) for name, case in suite.items()
        }
    for scores, other in permutations(files, 2):
        if scores.tool == other.tool == "deepeval":
            _restore_skipped(scores, other)
    for scores in files:
        reference = files[0].cases
        gradings = ((case.grading, reference[name].grading) for name, case in scores.cases.items())
        if regraded := sum(None not in pair and pair[0] != pair[1] for pair in gradings):
            scores.notes.append(
                f"{scores.file}: {regraded} case(s) have other assertions, transforms or "
                f"thresholds than in {files[0].file}, so they are not paired. Score both alike."
            )


def _missing(scores: Scores, known: ScoredCase) -> ScoredCase:
    return replace(known, replicates=unscored_case(scores).replicates)


def _restore_skipped(scores: Scores, other: Scores) -> None:
    """A metric that only the other file gave a test is missing here, and so is the test's pass.

    DeepEval can skip a metric because of the output. Leaving such a test unpaired would take a
    system's worst outputs out of the comparison.
    """
    for name, case in scores.cases.items():
        fuller = other.cases[name]
        ours, theirs = case.grading or [], fuller.grading or []
        if 0 < len(ours) < len(theirs) and all(metric in theirs for metric in ours):
            case.grading = theirs
            expected = dict.fromkeys(fuller.replicates[0].values.keys() & scores.criteria)
            for replicate in case.replicates:
                replicate.values = expected | replicate.values
                if replicate.values["pass"]:
                    replicate.values["pass"] = None


def _agree(name: str, files: list[Scores]) -> None:
    # A file in which every value is missing shows neither the kind nor the judge.
    telling = [scores for scores in files if observed(scores, name)] or files
    if any(scores.criteria[name].range == (0, 1) for scores in telling):
        for scores in telling:
            if scores.tool == "inspect" and scores.criteria[name].kind == "binary":
                _allow_partial_credit(scores, name)
    first = telling[0]
    for scores in telling[1:]:
        for fact in Criterion.__struct_fields__:
            here, there = (getattr(one.criteria[name], fact) for one in (scores, first))
            if here != there:
                raise ConfigError(
                    f"{scores.file}: the {fact} of {name} is {_said(here)}, but {_said(there)} in "
                    f"{first.file}. Score both the same way."
                )
    for scores in files:
        scores.criteria[name] = first.criteria[name]


def _allow_partial_credit(scores: Scores, name: str) -> None:
    """Inspect's grades look binary in a log that happens to hold no partial one."""
    scores.criteria[name] = replace(scores.criteria[name], kind="score", range=(0.0, 1.0))
    for case in scores.cases.values():
        for replicate in case.replicates:
            if (value := replicate.values.get(name)) is not None:
                replicate.values[name] = float(value)


def _said(fact: object) -> str:
    if isinstance(fact, tuple):
        return f"{fact[0]:g} to {fact[1]:g}"
    return "not given" if fact is None else shown(fact)
