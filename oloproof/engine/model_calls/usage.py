"""A case's usage, from its recorded model calls and from what the app reported itself.

The app may report the very calls that we saw, or others too, so each figure is the larger of the
two and never their sum.
"""

from collections.abc import Sequence
from typing import TypeVar

from oloproof.capture.calls import ModelCall
from oloproof.capture.spans import Span
from oloproof.capture.tape import TapeResult
from oloproof.capture.trajectories import model_spans
from oloproof.config.pricing import PriceList
from oloproof.systems.base import NO_USAGE, Execution
from oloproof_events.run import Usage
from oloproof_projections.run.spending import NOTHING_SPENT

Number = TypeVar("Number", int, float)


def price(call: ModelCall, prices: PriceList) -> None:
    if tokens := call.parsed.usage:
        call.cost_usd = prices.cost(tokens, call.model, call.parsed.served_model, call.url)


def account(execution: Execution, tape: TapeResult, prices: PriceList) -> None:
    """Price the calls, and set the execution's `usage` and `spent`."""
    for call in tape.calls:
        price(call, prices)
    reported, calls = execution.usage, [call for call in tape.calls if not call.discarded]
    if not calls:
        if reported == NO_USAGE:
            execution.usage = _usage_of_spans(tape.spans, prices)
        return
    if reported.cost_usd is not None:
        _share_out(reported.cost_usd, calls)
    counted = [call.parsed.usage for call in calls if call.parsed.usage]
    costs = [call.cost_usd for call in calls if call.cost_usd is not None]
    seen_in, seen_out = sum(one.input for one in counted), sum(one.output for one in counted)
    all_counted = tape.complete and len(counted) == len(calls)
    all_priced = tape.complete and len(costs) == len(calls)
    usage = execution.usage = Usage(
        _larger(reported.input_tokens, seen_in, all_counted),
        _larger(reported.output_tokens, seen_out, all_counted),
        _larger(reported.cost_usd, sum(costs), all_priced),
    )
    execution.spent = NOTHING_SPENT
    if reported is not NO_USAGE and not all(call.source for call in calls):
        execution.spent = Usage(
            max((usage.input_tokens or 0) - seen_in, 0),
            max((usage.output_tokens or 0) - seen_out, 0),
            max(round((usage.cost_usd or 0) - sum(costs), 12), 0) or None,
        )


def _larger(reported: Number | None, seen: Number, saw_all: bool) -> Number | None:
    if reported is None:
        return seen if saw_all else None
    return max(reported, seen)


def _share_out(reported_usd: float, calls: Sequence[ModelCall]) -> None:
    """The calls without a price share, by their tokens, what is left of the app's own figure."""
    left = max(reported_usd - sum(call.cost_usd or 0 for call in calls), 0)
    unpriced = [call for call in calls if call.cost_usd is None and call.parsed.usage]
    sizes = [one.input + one.output for call in unpriced if (one := call.parsed.usage)]
    for call, size in zip(unpriced, sizes, strict=True):
        call.cost_usd = left * size / sum(sizes)


def _usage_of_spans(spans: Sequence[Span], prices: PriceList) -> Usage:
    """For a client that we cannot hook, such as one that speaks gRPC."""
    models = model_spans(spans)
    counted = [(span.name, span.usage) for span in models if span.usage]
    if not counted or len(counted) < len(models):
        return NO_USAGE
    costs = [prices.cost(tokens, name, None) for name, tokens in counted]
    return Usage(
        sum(tokens.input for _, tokens in counted),
        sum(tokens.output for _, tokens in counted),
        None if None in costs else sum(filter(None, costs)),
    )
