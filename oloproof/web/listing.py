"""The cases that a report lists: a run's failures, or what a candidate broke and fixed.

Cases are read one at a time, each value is cut short, and the list ends at a fixed size.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct, json

from oloproof.report.cases import CaseSheet, NoOutput, Tag
from oloproof.report.text import printable, printable_lines, shortened
from oloproof.report.views import ComparisonView
from oloproof_events.vocabulary import Category
from oloproof_projections.run.cases import Cases, failed_units

MAX_BYTES, MAX_CHARACTERS = 8_000_000, 2000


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


def _side(title: str, sheet: CaseSheet) -> Side:
    if sheet.error:
        output = _text(f"{sheet.status}: {sheet.error}")
    else:
        output = f"({sheet.no_output.value})" if sheet.no_output else _text(sheet.output)
    return Side(title, output, [Tag(row.tone, _text(row.words)) for row in sheet.judgments])


def _entry(name: str, tags: list[Tag], sheet: CaseSheet, sides: list[Side]) -> ListedCase:
    given = [(title.capitalize(), _text(value)) for title, value in sheet.given.items()]
    if not given and Category.raw_inputs in sheet.case.absent:
        given = [("Input", f"({NoOutput.absent.value})")]
    return ListedCase(_text(name), [Tag(t.tone, printable(t.words)) for t in tags], given, sides)


def listed(sheet: CaseSheet) -> ListedCase:
    """One run's case as text that is safe and short enough for a list."""
    return _entry(sheet.title, sheet.tags, sheet, [_side("Output", sheet)])


def _limited(ids: list[str], entries: Iterable[ListedCase]) -> Listing:
    kept, size = list[ListedCase](), 0
    for one in entries:
        if size > MAX_BYTES:
            return Listing(ids, kept, True)
        kept.append(one)
        size += len(json.encode(one))
    return Listing(ids, kept, False)


def failures(cases: Cases, *, with_content: bool) -> Listing:
    state = cases.state
    units, replicates = failed_units(state), state.started.replicates

    entries = (listed(CaseSheet.of_unit(cases, unit)) for unit in units)
    ids = list(dict.fromkeys(state.ids[unit // replicates] for unit in units))
    return _limited(ids, entries if with_content else ())


def changes(
    view: ComparisonView, candidate: Cases, baseline: Cases, *, with_content: bool
) -> Listing:
    """The broken cases come first. Of a case's replicates, the first that failed is shown."""
    tags: defaultdict[str, list[Tag]] = defaultdict(list)
    for tone, verb in (("fail", "broken"), ("pass", "fixed")):
        for metric, moved in view.changes.items():
            for name in getattr(moved, verb):
                tags[name].append(Tag(tone, f"{verb} in {metric}"))

    def telling(cases: Cases) -> Iterator[CaseSheet]:
        places = {name: place for place, name in enumerate(cases.state.ids)}
        width = cases.state.started.replicates
        for name in tags:
            first = places[name] * width
            failed = (case for case in map(cases.unit, range(first, first + width)) if case.failed)
            yield CaseSheet(cases, next(failed, None) or cases.unit(first))

    entries = (
        _entry(name, tags[name], ours, [_side("Baseline", theirs), _side("Candidate", ours)])
        for name, ours, theirs in zip(tags, telling(candidate), telling(baseline), strict=True)
    )
    return _limited(list(tags), entries if with_content else ())
