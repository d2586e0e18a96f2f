"""The cases that a report lists: a run's failures, or what a candidate broke and fixed.

Cases are read one at a time, each value is cut short, and the list ends at a fixed size.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct, json

from oloproof.report.cases import verdict_words
from oloproof.report.terminal.cases import is_problem
from oloproof.report.text import printable, printable_lines, shortened
from oloproof.report.views import ComparisonView
from oloproof_events.vocabulary import Category
from oloproof_projections.run.cases import Cases, CaseView, Judgment, failed_units

MAX_BYTES, MAX_CHARACTERS = 8_000_000, 2000
_AWAY = "(withheld or erased)"

Tag = tuple[str, str]
"""A tone and a few words."""


class Side(Struct, frozen=True):
    """What one run made of a case."""

    title: str
    output: str
    verdicts: list[Tag]


class ListedCase(Struct, frozen=True):
    id: str
    tags: list[Tag]
    given: list[tuple[str, str]]
    sides: list[Side]


class Listing(Struct, frozen=True):
    ids: list[str]
    """Of every case that belongs in the list."""
    entries: list[ListedCase]
    is_cut: bool


def _text(value: Any) -> str:
    """Text as it is; an object as a line for each key; anything else as JSON."""
    if isinstance(value, dict) and value:
        value = "\n".join(f"{key}: {_json(one)}" for key, one in value.items())
    elif not isinstance(value, str):
        value = _json(value)
    return printable_lines(shortened(value, MAX_CHARACTERS))


def _json(value: Any) -> str:
    return json.format(json.encode(value), indent=0).decode()


def _tone(judgment: Judgment) -> str:
    if judgment.error:
        return "unsure"
    passed = judgment.outcome.passed if judgment.outcome else None
    return "none" if passed is None else "pass" if passed else "fail"


def side(title: str, case: CaseView) -> Side:
    execution = case.execution
    if execution is None:
        output = "(it did not run)"
    elif execution.error:
        output = _text(f"{execution.status}: {execution.error.type}: {execution.error.message}")
    elif Category.raw_outputs in case.absent:
        output = _AWAY
    else:
        output = _text(execution.output)
    verdicts = [
        (_tone(judgment), _text(f"{name}: {verdict_words(judgment)}"))
        for name, judgment in case.judgments.items()
    ]
    return Side(title, output, verdicts)


def entry(name: str, tags: list[Tag], case: CaseView, sides: list[Side]) -> ListedCase:
    row = case.scenario
    values = {"Input": row.input, "Expected": row.expected, "Metadata": row.metadata or None}
    given = [(title, _text(value)) for title, value in values.items() if value is not None]
    if not given and Category.raw_inputs in case.absent:
        given = [("Input", _AWAY)]
    return ListedCase(_text(name), [(tone, printable(words)) for tone, words in tags], given, sides)


def _listed(ids: list[str], entries: Iterable[ListedCase]) -> Listing:
    kept, size = list[ListedCase](), 0
    for one in entries:
        if size > MAX_BYTES:
            return Listing(ids, kept, True)
        kept.append(one)
        size += len(json.encode(one))
    return Listing(ids, kept, False)


def problems(case: CaseView) -> list[Tag]:
    if case.execution and case.execution.error:
        return [("unsure", "call failed")]
    found = [
        (_tone(judgment), f"{'no verdict on' if judgment.error else 'failed'} {name}")
        for name, judgment in case.judgments.items()
        if is_problem(judgment)
    ]
    return found or [("none", "did not finish")]


def failures(cases: Cases, *, with_content: bool) -> Listing:
    state = cases.state
    units, replicates = failed_units(state), state.started.replicates

    def entries() -> Iterator[ListedCase]:
        for case in map(cases.unit, units):
            name = case.scenario.id + (f" (replicate {case.replicate})" if replicates > 1 else "")
            yield entry(name, problems(case), case, [side("Output", case)])

    ids = list(dict.fromkeys(state.ids[unit // replicates] for unit in units))
    return _listed(ids, entries() if with_content else ())


def changes(
    view: ComparisonView, candidate: Cases, baseline: Cases, *, with_content: bool
) -> Listing:
    """The broken cases come first. Of a case's replicates, the first that failed is shown."""
    tags: defaultdict[str, list[Tag]] = defaultdict(list)
    for tone, verb in (("fail", "broken"), ("pass", "fixed")):
        for metric, moved in view.changes.items():
            for name in getattr(moved, verb):
                tags[name].append((tone, f"{verb} in {metric}"))

    def telling(cases: Cases) -> Iterator[CaseView]:
        places = {name: at for at, name in enumerate(cases.state.ids)}
        width = cases.state.started.replicates
        for name in tags:
            first = places[name] * width
            failed = (case for case in map(cases.unit, range(first, first + width)) if case.failed)
            yield next(failed, None) or cases.unit(first)

    entries = (
        entry(name, tags[name], ours, [side("Baseline", theirs), side("Candidate", ours)])
        for name, ours, theirs in zip(tags, telling(candidate), telling(baseline), strict=True)
    )
    return _listed(list(tags), entries if with_content else ())
