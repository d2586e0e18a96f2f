"""A gate as Markdown, for a pull request or a job's summary. It holds no case's content."""

import re
from collections.abc import Iterable, Sequence
from urllib.parse import quote

from oloproof.report.rows import MetricTable
from oloproof.report.views import View
from oloproof.report.wording import numbers
from oloproof.report.wording.conclusion import gate_line
from oloproof.report.wording.text import printable, shortened
from oloproof_events.vocabulary import State

_ROWS, _NAME, _SENTENCE = 40, 120, 1000
_MARKUP = re.compile(r"[\\`*\[\]<>&|~$!#]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.", re.I)


def _code(name: str, limit: int = _NAME) -> str:
    """A name that a user chose. Only inside a code span is it no link, mention or emoji."""
    text = printable(shortened(name, limit))
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    pad = " " * ("`" in text)
    return f"{fence}{pad}{text}{pad}{fence}"


def _prose(words: str) -> str:
    """A sentence of ours, which may quote a user's names."""
    parts = re.split("`([^`]+)`(?!`)", shortened(words, _SENTENCE))
    return "".join(
        _code(part)
        if index % 2
        else _MARKUP.sub(r"\\\g<0>", printable(part)).replace("@", "@&#8203;")
        for index, part in enumerate(parts)
    )


def _limited(lines: list[str]) -> list[str]:
    more = ["", f"And {len(lines) - _ROWS} more."] if len(lines) > _ROWS else []
    return lines[:_ROWS] + more


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        # Parsers disagree on whether a backslash before an escaped bar escapes the escape.
        escaped = (cell.replace("\\|", "\\ |").replace("|", "\\|") for cell in cells)
        return f"| {' | '.join(escaped)} |"

    return "\n".join([line(header), line(["---"] * len(header)), *_limited([*map(line, rows)])])


def _rules(view: View) -> list[str]:
    if not (rules := view.gravest_first):
        return []
    cells = [
        [
            _code(row.rule.id),
            f"**{row.decision.state}**",
            f"{_code(row.subject)} {row.demand}",
            row.finding,
        ]
        for row in rules
    ]
    reasons = [
        f"- {_code(row.rule.id)} ({row.codes}): {_prose(' '.join(row.grounds))}"
        for row in rules
        if row.decision.state is not State.PASS or len(row.grounds) > 1
    ]
    return [_table(["Rule", "State", "Asks for", "Found"], cells), "\n".join(_limited(reasons))]


def _metrics(view: View, table: MetricTable) -> str:
    cells = [
        [_code(row.subject), row.estimate, row.interval, row.brief_counts] for row in table.overall
    ]
    figure = "Change" if table.difference else "Candidate" if view.is_comparison else "Estimate"
    return _table(["Metric", figure, f"{view.confidence} interval", "Cases"], cells)


def _changes(view: View) -> str:
    lines = [
        f"- {verb} in {_code(name)} ({len(ids)}): {numbers.some(ids, form=_code)}"
        for name, changes in view.changes.items()
        for verb, ids in (("Broken", changes.broken), ("Fixed", changes.fixed))
        if ids
    ]
    if ids := view.now_crashing:
        lines.insert(0, f"- Now crashing ({len(ids)}): {numbers.some(ids, form=_code)}")
    return "\n".join(_limited(lines))


def _signatures(view: View) -> str:
    signatures = view.signoff.signatures if view.signoff else ()
    lines = [f"- {_code(s.by)} {s.standing}: {_code(s.why, _SENTENCE)}" for s in signatures]
    return "\n".join(_limited(lines))


def summary(view: View) -> str:
    """Slices are left out, but for those that a rule names."""
    view = view.without_content()
    conclusion = view.conclusion
    gate = f"**{gate_line(view.gate)}.** " if view.gate else ""
    codes = f" ({', '.join(view.block_codes)})" if view.block_codes else ""
    source = [_prose(view.title)] if view.title else []
    source += [f"head {_code(run.head.hex())}" for run in view.runs]
    if view.link:
        source.append(f"[full report](<{quote(view.link, safe=':/?=&%#@[]')}>)")
    blocks = [
        f"## Oloproof: {conclusion.headline}",
        f"> {_prose(view.stale_warning)}" if view.stale_warning else "",
        gate + _prose(conclusion.because) + codes,
        _signatures(view),
        *(f"**Next:** {_prose(step)}" for step in conclusion.next_steps),
        *_rules(view),
        *(_metrics(view, table) for table in view.tables),
        _changes(view),
        "\n".join(_limited([f"- Note: {_prose(note)}" for note in view.remarks])),
        ", ".join(source),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"
