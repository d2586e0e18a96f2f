"""What explorer.js is given of a table of cases: a page of it by a server, or all of it offline."""

from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any, Literal

from msgspec import Meta, Raw, Struct, json, structs

from oloproof.errors import ConfigError
from oloproof.report.cases.table import CaseQuery, CaseTable
from oloproof.report.cases.view import Tag
from oloproof.report.wording.cost import dollars
from oloproof.report.wording.text import printable
from oloproof.web.case_page import CasePanels, Panel
from oloproof.web.differences import preview
from oloproof_projections.journal.labels import CaseNote
from oloproof_projections.run.cases import Error

PAGE = 50
OFFLINE_BYTES = 24_000_000
_WHOLE, _LONG, _BRIEF = 200_000, 20_000, 400
"""The characters of one value: served, offline, and offline once `OFFLINE_BYTES` are spent."""


class ExplorerQuery(CaseQuery, frozen=True):
    case: str = ""
    """The id of the case that is open."""
    start: Annotated[int, Meta(ge=0, le=10**9)] = 0
    """How many matching cases come before the page."""
    only: Literal["", "page", "rows", "case", "index"] = ""
    """Asks for JSON: the `rows`, the `case` or the whole `page`. `index` prepares for a search."""


class RowCell(Struct, frozen=True, array_like=True):
    tags: list[Tag]
    output: str


class ListedCase(Struct, frozen=True, array_like=True):
    id: str
    name: str
    """The id as it is shown, if that differs."""
    input: str
    figures: str
    runs: list[RowCell]


class OpenCase(Struct, frozen=True):
    row: ListedCase
    panels: list[Panel]


def _printable(tags: list[Tag]) -> list[Tag]:
    return [tag if tag.words.isprintable() else Tag(tag.tone, printable(tag.words)) for tag in tags]


def _preview(value: Any) -> str:
    if isinstance(value, Error):
        value = f"{value.type}: {value.message}"
    return "" if value is None else preview(value)


def _encoded(row: ListedCase) -> Raw:
    """It takes a third of the memory."""
    return Raw(json.encode(row))


class _SharedPanels:
    """Numbers each distinct panel, so that a report holds a repeated verdict or passage once."""

    def __init__(self) -> None:
        self.encoded: dict[bytes, int] = {}
        self.size = 0

    def number(self, panel: Panel) -> int:
        if panel.children:
            panel = structs.replace(panel, children=list(map(self.number, panel.children)))
        if (data := json.encode(panel)) not in self.encoded:
            self.encoded[data] = len(self.encoded)
            self.size += len(data)
        return self.encoded[data]


class Explorer:
    """One request's reading of a table."""

    def __init__(self, table: CaseTable) -> None:
        self.table, self._readers = table, table.readers()

    def _figures(self, case: int) -> str:
        own, measures = self.table.scorecards[0], self.table.state.measures
        latency, cost = (
            own.mean(measures[name], case) if name in measures else None
            for name in ("latency_ms", "cost_usd")
        )
        figures = [latency and f"{max(latency, 1):,.0f} ms", cost and dollars(cost)]
        return " · ".join(figure for figure in figures if figure)

    def _row(self, case: int, *, with_content: bool = True) -> ListedCase:
        table, cells = self.table, []
        case_id, tags = table.state.ids[case], table.tags(case)
        if table.comparison:
            tags[0] = table.headline(case)
        for run, place in enumerate(table.places):
            answer = None
            if with_content and place[case] >= 0:
                answer = self._readers[run].answer(table.scorecards[run].telling_unit(place[case]))
            cells.append(RowCell(_printable(tags[run]), _preview(answer)))
        return ListedCase(
            case_id,
            "" if case_id.isprintable() else printable(case_id),
            _preview(self._readers[0].input(case)) if with_content else "",
            self._figures(case),
            cells,
        )

    @cached_property
    def _people(self) -> dict[str, list[CaseNote]]:
        by_case: dict[str, list[CaseNote]] = {}
        for said in self.table.people:
            by_case.setdefault(said.case_id, []).append(said)
        return by_case

    def _opened(self, case: int, limit: int) -> OpenCase:
        table = self.table
        sheets = table.sheets(self._readers, case)
        row = self._row(case)
        tags = [_printable(tags) for tags in table.tags(case)] if len(sheets) > 1 else [[]]
        people = self._people.get(row.id, ())
        return OpenCase(
            row,
            CasePanels(limit).page(table.titles, tags, sheets, people, table.pair_verdicts(case)),
        )

    def controls(self, *, with_content: bool = True) -> dict[str, Any]:
        """What explorer.html needs to draw the filters."""
        table = self.table
        return {
            "total": len(table.state.ids),
            "chips": table.outcomes,
            "criteria": {key: of for key, of in table.subsets.items() if ":" in key},
            "slices": table.slices(with_content=with_content),
            "orderings": table.orderings,
            "titles": table.titles,
            "layout": "pair" if table.comparison else "grid" if len(table.runs) > 1 else "single",
        }

    def answer(self, query: ExplorerQuery) -> dict[str, Any]:
        """A page of rows and the open case, which by default is the page's first."""
        table, answer = self.table, dict[str, Any]()
        if query.only == "index":
            table.prepare_search()
            return answer
        opened = table.numbers.get(query.case)
        if query.case and opened is None:
            raise ConfigError(f"{table.state.run} has no case '{query.case}'.")
        if query.only != "case":
            cases = table.select(query)
            page = cases[query.start : query.start + PAGE]
            # Reading in the log's order loads each block once.
            rows = {c: self._row(c) for c in sorted(page)}
            answer = {"matching": len(cases), "rows": [rows[case] for case in page]}
            opened = page[0] if opened is None and page else opened
        if opened is not None and query.only != "rows":
            answer["opened"] = self._opened(opened, _WHOLE)
        return answer

    def everything(self, most: int, *, with_content: bool) -> dict[str, Any]:
        """For the offline report. Cases go by their place in the default order."""
        table = self.table
        cases = table.problems_first[:most]
        places = {case: place for place, case in enumerate(cases)}

        def placed(numbers: Sequence[int]) -> list[int]:
            return [places[case] for case in numbers if case in places]

        subsets = table.subsets | table.slices(with_content=with_content)
        rows, panels, shared = {}, {}, _SharedPanels()
        # The problems are written first and so at full length, and each part in the log's order.
        problems = {c for key in ("broken", "failed") if key in subsets for c in subsets[key].cases}
        for case in sorted(cases, key=lambda case: (case not in problems, case)):
            if not with_content:
                rows[case] = _encoded(self._row(case, with_content=False))
                continue
            opened = self._opened(case, _LONG if shared.size < OFFLINE_BYTES else _BRIEF)
            rows[case] = _encoded(opened.row)
            panels[case] = tuple(map(shared.number, opened.panels))
        return {
            "rows": [rows[case] for case in cases],
            "panels": [panels[case] for case in cases if with_content],
            "subsets": {key: placed(subset.cases) for key, subset in subsets.items()},
            "orderings": {key: placed(order.cases) for key, order in table.orderings.items()},
            "shared": list(map(Raw, shared.encoded)),
            "abridged": shared.size >= OFFLINE_BYTES,
        }
