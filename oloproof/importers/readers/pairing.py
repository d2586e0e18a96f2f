"""Bringing several files' results onto one suite, so that they can be compared."""

from collections.abc import Sequence

from msgspec.structs import replace

from oloproof.errors import ConfigError
from oloproof.importers.readers.model import Criterion, Replicate, ScoredCase, Scores, observed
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
        gradings = ((case.grading, suite[name].grading) for name, case in scores.cases.items())
        if regraded := sum(None not in pair and pair[0] != pair[1] for pair in gradings):
            scores.notes.append(
                f"{scores.file}: {regraded} case(s) have other assertions, metrics or thresholds "
                f"than in {files[0].file}, so they are not paired. Score both the same way."
            )


def _missing(scores: Scores, known: ScoredCase) -> ScoredCase:
    replicates = [Replicate(dict.fromkeys(scores.criteria)) for _ in range(scores.replicates)]
    return ScoredCase(replicates, known.input, known.expected, known.grading)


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
