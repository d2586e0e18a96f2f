"""A sweep's leaderboard, for the terminal."""

import shlex
from collections.abc import Callable
from typing import Any

from oloproof.config.overrides import Overrides
from oloproof.masking import MASK
from oloproof.report.leaderboard import Finish, Leaderboard, VariantResult
from oloproof.report.terminal import Terminal
from oloproof.report.wording import numbers
from oloproof.report.wording.cost import dollars
from oloproof.report.wording.params import params_words, set_options
from oloproof_events.results import Metric

_LONGEST_COMMAND = 300


def _varied(board: Leaderboard, variant: VariantResult) -> dict[str, Any]:
    """Its parameters, less those that every variant has alike."""
    others = [other.params or {} for other in board.variants]
    return {
        name: value
        for name, value in (variant.params or {}).items()
        if any(name not in other or other[name] != value for other in others)
    }


def variant_label(board: Leaderboard, variant: VariantResult) -> str:
    return params_words(_varied(board, variant)) or f"variant {variant.number}"


def _figure(metric: Metric | None, *, difference: bool = False) -> str:
    if metric is None or metric.estimate is None:
        return ""
    estimate = numbers.number(metric, metric.estimate, difference=difference)
    return f"{estimate} {numbers.interval(metric, difference=difference)}"


def _standing(variant: VariantResult) -> str:
    if variant.finish in (Finish.dropped, Finish.failing):
        return f"no: {variant.finish}"
    return "yes" if variant.could_be_best else "no"


def _tokens(variant: VariantResult) -> str:
    known = [n for n in (variant.input_tokens, variant.output_tokens) if n is not None]
    return f"{sum(known):,.0f}" if known else ""


def _columns(board: Leaderboard) -> dict[str, Callable[[VariantResult], str]]:
    def metric(name: str) -> Callable[[VariantResult], str]:
        return lambda v: _figure(next((m for m in v.metrics if m.metric == name), None))

    others = [m.metric for m in board.variants[0].metrics if m.metric != board.by]
    return {
        "Variant": lambda v: variant_label(board, v),
        board.by: metric(board.by),
        "Could be best": _standing,
        "From the leader": lambda v: _figure(v.difference, difference=True),
        **{name: metric(name) for name in others},
        "Cases run": lambda v: f"{v.cases_run:,}",
        "Failed calls": lambda v: f"{v.errors:,}" if v.errors else "",
        "Tokens/call": _tokens,
        "Cost/1,000": lambda v: "" if v.cost_usd is None else dollars(v.cost_usd * 1000),
        "Median ms": lambda v: "" if v.latency_ms is None else f"{v.latency_ms:,.0f}",
        "Run": lambda v: v.run_id[-8:],
    }


def leaderboard_columns(board: Leaderboard) -> dict[str, list[str]]:
    """By heading, a cell for each variant. Empty columns are left out."""
    columns = {name: list(map(cell, board.variants)) for name, cell in _columns(board).items()}
    return {name: cells for name, cells in columns.items() if any(cells)}


def show_leaderboard(out: Terminal, board: Leaderboard, leader: Overrides | None = None) -> None:
    """Given what makes the project its `leader`, it ends with the command to go on with."""
    board = board.without_content() if out.is_public else board
    count, way = len(board.variants), ", lower is better" * board.lower_is_better
    out.prose(
        f"Sweep {board.sweep_id}: {count} variants on {board.cases:,} cases, by {board.by}{way}"
    )
    columns = leaderboard_columns(board)
    out.table(list(columns), list(zip(*columns.values(), strict=True)))
    for sentence in leaderboard_sentences(board):
        out.prose(sentence)
    for command in [] if leader is None else _next_step(out, board, leader):
        out.line(command)


def leaderboard_sentences(board: Leaderboard) -> list[str]:
    leader, count = board.variants[0], len(board.variants)
    open_ = sum(variant.could_be_best for variant in board.variants[1:])
    label, lines = variant_label(board, leader), []
    if leader.could_be_best and leader.cases_run:
        lines.append(
            f"{label} leads, but {open_} other variant(s) could still be the best."
            if open_
            else f"{label} is the best{_failing_aside(board)}."
        )
    if board.race and board.is_finished:
        share = sum(variant.cases_run for variant in board.variants) / (count * board.cases)
        lines.append(f"The race ran {share:.0%} of the cases of a full sweep.")
    if board.spent_usd is not None:
        lines.append(f"It spent {dollars(board.spent_usd, floor=board.spent_is_floor)}.")
    lines.append(
        f"A sweep releases nothing. Its intervals, and from now on this system's gate on these "
        f"cases, are at {numbers.confidence(round(board.confidence_level, 4))}, to allow for "
        "choosing among the variants."
    )
    return lines + ["It is unfinished."] * (not board.is_finished)


def _next_step(out: Terminal, board: Leaderboard, leader: Overrides) -> list[str]:
    if not board.is_finished:
        return [f"`oloproof resume {board.variants[0].run_id[-8:]}` runs the rest."]
    options = set_options(leader.params)
    options += f" --dataset {shlex.quote(leader.dataset)}" if leader.dataset else ""
    can_be_typed = leader.params and len(options) < _LONGEST_COMMAND and MASK not in options
    return (
        [f"To gate the leader: oloproof run {options}"]
        if can_be_typed and not out.is_public
        else []
    )


def _failing_aside(board: Leaderboard) -> str:
    failing = any(variant.finish is Finish.failing for variant in board.variants)
    return " of those that could be run" * failing
