"""The page itself. It fetches nothing, and runs only the script whose hash it names."""

from base64 import b64encode
from copy import copy
from hashlib import sha256
from html import escape
from typing import Any

from markupsafe import Markup
from msgspec import json, structs

from oloproof.report import cost
from oloproof.report.views import ComparisonView, View
from oloproof.web import classifiers, listing
from oloproof.web.rendering import STATIC, environment
from oloproof_events.policy import GLOBAL
from oloproof_events.storage.store import Store
from oloproof_projections.run.cases import Cases
from oloproof_projections.run.state import RunState


def _inlined(name: str) -> dict[str, Markup]:
    text = (STATIC / name).read_text("utf-8")
    digest = b64encode(sha256(text.encode()).digest()).decode()
    return {"text": Markup(text), "hash": Markup(f"'sha256-{digest}'")}


def _without_content(view: View) -> View:
    """A slice whose value is content goes by its digest, or is left out if it shows nothing."""
    parts = [part for run in view.runs for part in run.slices.all]
    hidden = {part.scope: part.public_scope for part in parts}
    for part in parts:
        if part.is_public:
            hidden.pop(part.scope, None)
    masked = [
        structs.replace(metric, scope=hidden[metric.scope])
        for metric in view.metrics
        if metric.scope in hidden and metric.interval
    ]
    made = copy(view)
    made.metrics = [metric for metric in view.metrics if metric.scope not in hidden]
    made.metrics += sorted(masked, key=lambda metric: metric.scope)
    made.slices = [metric for metric in made.metrics if metric.scope != GLOBAL]
    if view.is_comparison:
        made.differences = made.metrics
    return made


def _spent(run: RunState, *, with_content: bool) -> cost.Costs:
    """A judge's model is part of the configuration, which is content."""
    found = cost.costs(run)
    unnamed = [structs.replace(line, model=None) for line in found.lines]
    return found if with_content else structs.replace(found, lines=unnamed)


def _embedded(value: Any) -> Markup:
    """JSON with no `<`, so that nothing in it can end its element."""
    return Markup(json.encode(value).replace(b"<", b"\\u003c").decode())


def page(view: View, store: Store, *, include_content: bool) -> str:
    """`store` holds the view's runs. Without `include_content`, the page names what an export
    with no content names, and counts."""
    readers = [Cases(store, run) for run in view.runs]
    shown = view if include_content else _without_content(view)
    cases = models = None
    if isinstance(view, ComparisonView):
        cases = listing.changes(view, *readers, with_content=include_content)
    elif readers:
        cases = listing.failures(readers[0], with_content=include_content)
        models = classifiers.described(readers[0], with_content=include_content)
    entries = cases.entries if cases else []
    return (
        environment()
        .get_template("report.html")
        .render(
            view=shown,
            include_content=include_content,
            hidden_slices=len({m.scope for m in view.slices} - {m.scope for m in shown.slices}),
            cost=cost,
            spent=[_spent(run, with_content=include_content) for run in view.runs],
            cases=cases,
            entries=_embedded(entries),
            classifiers=models,
            style=_inlined("report.css"),
            script=_inlined("report.js") if entries else None,
        )
    )


def framed(html: str) -> str:
    """For a notebook. The frame has an origin of its own, so neither can reach into the other."""
    return (
        '<iframe title="Oloproof report" sandbox="allow-scripts" width="100%" height="720" '
        f'frameborder="0" srcdoc="{escape(html)}"></iframe>'
    )
