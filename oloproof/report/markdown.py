"""A gate as Markdown, for a pull request or a job's summary. It holds no case's content."""

import re
from collections.abc import Iterable, Sequence
from urllib.parse import quote

from oloproof.report import numbers
from oloproof.report.terminal.gate import gate_line
from oloproof.report.text import printable, shortened
from oloproof.report.verdict import gravest_first, grounds, verdict
from oloproof.report.views import ComparisonView, MetricTable, View
from oloproof_events.vocabulary import State

_ROWS, _NAME, _SENTENCE = 40, 120, 1000
_MARKUP = re.compile(r"[\\`*\[\]<>&|~$!#]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.", re.I)


def _code(name: str) -> str:
    """A name that a user chose. Only inside a code span is it no link, mention or emoji."""
    text = printable(shortened(name, _NAME))
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    pad = " " * ("`" in text)
    return f"{fence}{pad}{text}{pad}{fence}"


def _prose(words: str) -> str:
    """A sentence of ours, which may quote a user's names."""
    parts = re.split("`([^`]+)`(?!`)", shortened(words, _SENTENCE))
    return "".join(
        _code(part) if at % 2 else _MARKUP.sub(r"\\\g<0>", printable(part)).replace("@", "@&#8203;")
        for at, part in enumerate(parts)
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
    rulings = gravest_first(view)
    if not rulings:
        return []
    rows = [
        [
            _code(rule.id),
            f"**{decision.state}**",
            f"{_code(numbers.scoped(rule.metric, rule.scope))} {numbers.demand(rule, metric)}",
            numbers.finding(rule, metric),
        ]
        for rule, decision, metric in rulings
    ]
    reasons = [
        f"- {_code(rule.id)} ({', '.join(decision.reasons)}): {_prose(' '.join(words))}"
        for rule, decision, metric in rulings
        if len(words := grounds(view, rule, decision, metric)) > (decision.state is State.PASS)
    ]
    return [_table(["Rule", "State", "Asks for", "Found"], rows), "\n".join(_limited(reasons))]


def _metrics(view: View, table: MetricTable) -> str:
    difference = table.difference
    rows = [
        [
            _code(metric.metric),
            numbers.estimate(metric, difference=difference),
            numbers.interval(metric, difference=difference),
            numbers.counts(metric, difference=difference, brief=True),
        ]
        for metric in table.overall
    ]
    interval = f"{numbers.confidence(view.policy.confidence_level)} interval"
    return _table(["Metric", "Change" if difference else "Estimate", interval, "Cases"], rows)


def _changes(view: ComparisonView) -> str:
    lines = [
        f"- {verb} in {_code(name)} ({len(ids)}): {numbers.some(ids, form=_code)}"
        for name, changes in view.changes.items()
        for verb, ids in (("Broken", changes.broken), ("Fixed", changes.fixed))
        if ids
    ]
    return "\n".join(_limited(lines))


def summary(view: View) -> str:
    """Slices are left out, but for those that a rule names: their values may be content."""
    found = verdict(view)
    gate = f"**{gate_line(view.gate)}.** " if view.gate else ""
    source = [_prose(view.title)] if view.title else []
    source += [f"head {_code(run.head.hex())}" for run in view.runs]
    if view.link:
        source.append(f"[full report](<{quote(view.link, safe=':/?=&%#@[]')}>)")
    blocks = [
        f"## Oloproof: {found.headline}",
        gate + _prose(found.because),
        *(f"**Next:** {_prose(step)}" for step in found.next_steps),
        *_rules(view),
        *(_metrics(view, table) for table in view.tables),
        _changes(view) if isinstance(view, ComparisonView) else "",
        "\n".join(_limited([f"- Note: {_prose(note)}" for note in found.notes])),
        ", ".join(source),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"
