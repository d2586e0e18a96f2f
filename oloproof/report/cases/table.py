"""The cases of one run, a comparison or several variants: which to show, and in what order.

The terminal, the viewer, the workspace and the offline report all list cases from this table.
"""

from array import array
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import NamedTuple, TypeVar

from msgspec import Struct

from oloproof.errors import ConfigError
from oloproof.report.cases.changes import lower_is_better
from oloproof.report.cases.scorecard import Scorecard
from oloproof.report.cases.search import CaseSearch
from oloproof.report.cases.view import CaseSheet, JudgmentRow, Tag
from oloproof.report.views import ComparisonView, View
from oloproof.report.wording import numbers
from oloproof_events.errors import nearest
from oloproof_events.storage.store import Store
from oloproof_projections.journal.labels import CaseNote
from oloproof_projections.run.cases import Cases, errored_units, failed_units
from oloproof_projections.run.state import FAILED, PASSED, UNRUN, RunState


class CaseQuery(Struct, frozen=True):
    """Each of `show`, `slice` and `sort` is a key of the table's, or empty."""

    show: str = ""
    slice: str = ""
    search: str = ""
    sort: str = ""


class Subset(NamedTuple):
    label: str
    tone: str
    cases: Sequence[int]


class Ordering(NamedTuple):
    """`cases` are those that have a value. The others follow them, whichever way it is read."""

    label: str
    reversed_label: str
    cases: Sequence[int]


def _packed(cases: Iterable[int]) -> Sequence[int]:
    """In a tenth of a list's memory."""
    return array("I", cases)


def _ranked(values: Mapping[int, float], *, falling: bool = False) -> Sequence[int]:
    return _packed(sorted(values, key=values.__getitem__, reverse=falling))


def _by_outcome(run: Scorecard) -> dict[str, Subset]:
    failed = run.cases_of(failed_units(run.state))
    passed = {case for of in run.columns.values() for case in run.with_code(of.codes, [PASSED])}
    passed -= {*failed, *run.with_code(run.state.calls, [UNRUN])}
    # A live run, or a variant that lost a race, has not failed the cases that it did not reach.
    if not run.state.sealed or run.state.started.variant:
        waiting = {*run.with_code(run.state.calls, [UNRUN])}
        failed = [case for case in failed if case not in waiting]
    return {
        "failed": Subset("Did not pass", "fail", failed),
        "errors": Subset("Errors", "unsure", run.cases_of(errored_units(run.state))),
        "flaky": Subset("Flaky", "unsure", run.flaky()),
        "passed": Subset("Passed", "pass", _packed(sorted(passed))),
    } | {
        f"failed:{name}": Subset(f"Failed {name}", "fail", run.with_code(column.codes, [FAILED]))
        for name, column in run.columns.items()
        if column.is_binary
    }


class CaseTable:
    """The rows are the cases of the first run. The other runs' cases are matched by content."""

    def __init__(
        self,
        store: Store,
        runs: Sequence[RunState],
        titles: Sequence[str] = (),
        *,
        comparison: ComparisonView | None = None,
    ) -> None:
        self.store, self.comparison = store, comparison
        self.people: Sequence[CaseNote] = ()
        """The labels and notes on the first run's cases that may be shown."""
        self.runs, self.state = runs, runs[0]
        self.titles = titles or (("Candidate", "Baseline") if comparison else [""])
        self.scorecards = [Scorecard(run) for run in runs]
        self.searches = [CaseSearch(store, run) for run in runs]
        self.preferences = comparison.comparison.preferences if comparison else {}
        """By criterion, the run that holds a pairwise judge's verdicts on these cases."""
        self._gains = comparison.gains if comparison else {}

    @classmethod
    def of(cls, store: Store, view: View) -> "CaseTable":
        if isinstance(view, ComparisonView):
            return cls(store, view.runs, comparison=view)
        return cls(store, view.runs[:1])

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {name: case for case, name in enumerate(self.state.ids)}

    @cached_property
    def places(self) -> list[Sequence[int]]:
        """For each run, the number that it gives each row's case, or -1 if it lacks the case."""
        rows = range(len(self.state.ids))
        return [
            rows
            if run.fingerprints == self.state.fingerprints
            else [run.case_numbers.get(self.state.fingerprint(case), -1) for case in rows]
            for run in self.runs
        ]

    def readers(self) -> list[Cases]:
        """For `sheets`. A reader keeps the blocks that it last read, so threads share none."""
        return [Cases(self.store, run) for run in self.runs]

    def sheets(self, readers: Sequence[Cases], case: int) -> list[list[CaseSheet]]:
        """For each run, each replicate of the case."""
        return [
            [CaseSheet.of_unit(reader, unit) for unit in of.units(place[case]) if unit >= 0]
            for reader, of, place in zip(readers, self.scorecards, self.places, strict=True)
        ]

    def pair_verdicts(self, case: int) -> list[JudgmentRow]:
        """What the pairwise judges said of each replicate's two answers."""
        return [
            row
            for name, run in self.preferences.items()
            for unit in Scorecard(run).units(case)
            for row in CaseSheet.of_unit(Cases(self.store, run), unit).judgments
            if row.criterion == name
        ]

    @cached_property
    def _crashing(self) -> set[int]:
        return {*self.comparison.comparison.newly_crashing()} if self.comparison else set()

    def tags(self, case: int) -> list[list[Tag]]:
        """For each run."""
        return [
            of.tags(place[case]) if place[case] >= 0 else [Tag("none", "not in this run")]
            for of, place in zip(self.scorecards, self.places, strict=True)
        ]

    def headline(self, case: int) -> list[Tag]:
        """What changed from the baseline, if anything did; or else the first run's tags."""
        changes = [Tag("fail", "now crashes")] * (case in self._crashing)
        for name, gains in self._gains.items():
            if case in gains:
                changes.append(Tag("pass" if gains[case] > 0 else "fail", self._change(name, case)))
        return changes or self.scorecards[0].tags(case)

    def _change(self, metric: str, case: int) -> str:
        if metric in self.preferences:
            side = "candidate" if self._gains[metric][case] > 0 else "baseline"
            return f"{metric}: prefers the {side}"
        criteria = self.state.definitions.metrics[metric].criteria
        if len(criteria) > 1:
            return f"{metric}: {'fixed' if self._gains[metric][case] > 0 else 'broken'}"
        now, before = (
            of.figure(criteria[0], place[case])
            for of, place in zip(self.scorecards, self.places, strict=True)
        )
        return f"{metric}: {before} → {now}"

    @property
    def subsets(self) -> dict[str, Subset]:
        """By key. A key with a colon is for one criterion or metric."""
        return self._verdict_subsets | {
            "disputed": Subset("People disagree", "review", self._disputed())
        }

    @property
    def outcomes(self) -> dict[str, Subset]:
        """The subsets that are for no one criterion, and have cases."""
        return {key: of for key, of in self.subsets.items() if ":" not in key and of.cases}

    @cached_property
    def _verdict_subsets(self) -> dict[str, Subset]:
        if self.comparison:
            return self._changed() | _by_outcome(self.scorecards[0])
        return self._across_runs() if len(self.runs) > 1 else _by_outcome(self.scorecards[0])

    def _changed(self) -> dict[str, Subset]:
        broken, fixed, by_metric = set(self._crashing), set[int](), {}
        for name, gains in self._gains.items():
            worse, better = ([c for c in gains if gains[c] * sign > 0] for sign in (-1, 1))
            by_metric[f"broken:{name}"] = Subset(f"Broken in {name}", "fail", worse)
            by_metric[f"fixed:{name}"] = Subset(f"Fixed in {name}", "pass", better)
            broken.update(worse)
            fixed.update(better)
        return {
            "broken": Subset("Broken", "fail", sorted(broken)),
            "crashing": Subset("Now crashing", "fail", sorted(self._crashing)),
            "fixed": Subset("Fixed", "pass", sorted(fixed)),
            **by_metric,
        }

    def _across_runs(self) -> dict[str, Subset]:
        """A case is in a subset if it is so in any run, but passes only if it does in all."""
        subsets: dict[str, Subset] = {}
        for scorecard, place in zip(self.scorecards, self.places, strict=True):
            rows = {case: row for row, case in enumerate(place)}
            for key, subset in _by_outcome(scorecard).items():
                cases = {rows[case] for case in subset.cases if case in rows}
                cases.update(subsets[key].cases if key in subsets else ())
                subsets[key] = subset._replace(cases=sorted(cases))
        failed, passed = ({*subsets[key].cases} for key in ("failed", "passed"))
        differing = Subset("Only some pass", "unsure", sorted(failed & passed))
        return (
            {"differing": differing}
            | subsets
            | {
                "failed": Subset("None pass", "fail", sorted(failed - passed)),
                "passed": Subset("All pass", "pass", sorted(passed - failed)),
            }
        )

    def _disputed(self) -> list[int]:
        """The cases on which someone's label contradicts the verdict."""
        disputed, own = set[int](), self.scorecards[0]
        for said in self.people:
            if (
                said.answer != "skip"
                and said.criterion in own.columns
                and said.case_id in self.numbers
            ):
                case = self.numbers[said.case_id]
                if own.answer(said.criterion, case, said.replicate) not in (None, said.answer):
                    disputed.add(case)
        return sorted(disputed)

    def slices(self, *, with_content: bool = True) -> dict[str, Subset]:
        """By scope. Without content, only the slices whose value may be shown."""
        parts = (p for p in self.state.slices.all if p.cases and (with_content or p.is_public))
        return {
            part.scope: Subset(part.scope.removeprefix("slice/"), "none", part.cases)
            for part in sorted(parts, key=lambda part: (part.dimension, part.scope))
        }

    @cached_property
    def orderings(self) -> dict[str, Ordering]:
        """By key. A key that starts with a minus sign reads its ordering backwards."""
        own, state, orderings = self.scorecards[0], self.state, {}
        rows = range(len(state.ids))
        for name, gains in self._gains.items():
            ranked = _ranked({case: gains.get(case, 0.0) for case in rows})
            orderings[f"change:{name}"] = Ordering(
                f"Largest drop in {name}", f"Largest gain in {name}", ranked
            )
        for name in own.scored:
            falling = name in state.definitions.metrics and lower_is_better(name, (), state)
            ranked = _ranked(own.means(own.columns[name].scores), falling=falling)
            orderings[f"score:{name}"] = Ordering(f"Worst {name}", f"Best {name}", ranked)
        for key, measure, labels in (
            ("latency", state.measures.get("latency_ms"), ("Slowest", "Fastest")),
            ("cost", state.measures.get("cost_usd"), ("Costliest", "Cheapest")),
        ):
            if measure and (values := own.means(measure)):
                orderings[key] = Ordering(*labels, _ranked(values, falling=True))
        return orderings | {"dataset": Ordering("Dataset order", "Last case first", rows)}

    @cached_property
    def problems_first(self) -> Sequence[int]:
        """The default order: crashes, the largest drops, failures, and then the worst scores."""
        subsets, ruled = self.subsets, self.comparison.gravest_first if self.comparison else ()
        metrics = dict.fromkeys([*(row.rule.metric for row in ruled), *self._gains])
        drops = [
            [case for case in _ranked(gains) if gains[case] < 0]
            for name in metrics
            if (gains := self._gains.get(name))
        ]
        named = (subsets[key].cases for key in ("differing", "fixed", "failed") if key in subsets)
        scores = (self.orderings[f"score:{name}"].cases for name in self.scorecards[0].scored)
        rest = range(len(self.state.ids))
        return _packed(dict.fromkeys(chain(sorted(self._crashing), *drops, *named, *scores, rest)))

    def prepare_search(self) -> None:
        for search in self.searches:
            search.prepare()

    def _holding(self, words: list[str]) -> list[set[int]]:
        holders = self.searches[0].holding(words)
        for search, place in zip(self.searches[1:], self.places[1:], strict=True):
            for rows, cases in zip(holders, search.holding(words), strict=True):
                same = isinstance(place, range)
                rows.update(cases if same else (r for r, case in enumerate(place) if case in cases))
        return holders

    def _ordered(self, sort: str) -> Sequence[int]:
        if not sort:
            return self.problems_first
        cases = _chosen(self.orderings, sort.removeprefix("-"), "order").cases
        cases = cases[::-1] if sort.startswith("-") else cases
        rows = range(len(self.state.ids))
        return cases if len(cases) == len(rows) else list(dict.fromkeys(chain(cases, rows)))

    def select(self, query: CaseQuery) -> Sequence[int]:
        """The rows that meet every part of the query, in its order."""
        words = query.search.lower().split()
        wanted = self._holding(words) if words else []
        if query.show:
            wanted.append({*_chosen(self.subsets, query.show, "filter").cases})
        if query.slice:
            scope = f"slice/{query.slice.removeprefix('slice/')}"
            wanted.append({*_chosen(self.slices(), scope, "slice").cases})
        order = self._ordered(query.sort)
        return list(filter(set.intersection(*wanted).__contains__, order)) if wanted else order


Option = TypeVar("Option", Subset, Ordering)


def _chosen(options: Mapping[str, Option], key: str, noun: str) -> Option:
    if key not in options:
        known = f" They have: {numbers.some(list(options), 20)}." if options else ""
        raise ConfigError(f"These cases have no {noun} '{key}'.{nearest(key, options)}{known}")
    return options[key]
