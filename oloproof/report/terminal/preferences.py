"""A preference run, for the terminal."""

from collections.abc import Mapping

from oloproof.report.terminal import Terminal
from oloproof.report.terminal.costs import show_costs
from oloproof.report.views import RunView
from oloproof.report.wording import numbers
from oloproof_events.trust import Trust
from oloproof_projections.display import points


def show_preferences(out: Terminal, view: RunView, trust: Mapping[str, Trust]) -> None:
    view = view.without_content() if out.is_public else view
    state, started = view.state, view.state.started
    assert started.rejudges and started.against
    out.prose(f"Preference run {state.run} of {started.rejudges.run} against {started.against.run}")
    for metric in view.overall:
        net, bounds = metric.estimate, metric.interval
        figure = "no estimate" if net is None else f"{points(net)} points"
        if bounds and bounds.lower is not None and bounds.upper is not None:
            figure += f" [{points(bounds.lower, 'lower')}, {points(bounds.upper, 'upper')}]"
        out.prose(f"{metric.metric}: net preference {figure} · {numbers.counts(metric)}")
    for remark in view.remarks:
        out.prose(remark)
    show_costs(out, view.costs[0])
    out.line(f"Cache: judgment {state.cache.judgment_hits} hit/{state.cache.judgment_misses} miss")
    for info in started.evaluators:
        if not trust.get(info.criterion, Trust()).validation:
            out.prose(f"No rule can read '{info.criterion}' until it is validated on blind pairs:")
            out.line(f"  oloproof review {state.run[-8:]} --criterion {info.criterion} --by NAME")
