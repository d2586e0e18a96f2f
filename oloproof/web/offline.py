"""The page itself. It fetches nothing, and runs only the script whose hash it names."""

from base64 import b64encode
from hashlib import sha256
from html import escape
from typing import Any

from markupsafe import Markup
from msgspec import json

from oloproof.report import cost
from oloproof.report.classifiers import ClassifierTables
from oloproof.report.views import ComparisonView, View
from oloproof.web import classifiers, listing
from oloproof.web.rendering import STATIC, environment
from oloproof_events.storage.store import Store
from oloproof_projections.run.cases import Cases


def _inlined(name: str) -> dict[str, Markup]:
    text = (STATIC / name).read_text("utf-8")
    digest = b64encode(sha256(text.encode()).digest()).decode()
    return {"text": Markup(text), "hash": Markup(f"'sha256-{digest}'")}


def _embedded(value: Any) -> Markup:
    """JSON with no `<`, so that nothing in it can end its element."""
    return Markup(json.encode(value).replace(b"<", b"\\u003c").decode())


def page(view: View, store: Store, *, include_content: bool) -> str:
    """`store` holds the view's runs. Without `include_content`, the page names what an export
    with no content names, and counts."""
    readers = [Cases(store, run) for run in view.runs]
    shown = view if include_content else view.without_content()
    cases = models = None
    if isinstance(view, ComparisonView):
        cases = listing.changes(view, *readers, with_content=include_content)
    elif readers:
        cases = listing.failures(readers[0], with_content=include_content)
        models = classifiers.described(
            ClassifierTables.of(readers[0]), with_content=include_content
        )
    entries = cases.entries if cases else []
    return (
        environment()
        .get_template("report.html")
        .render(
            view=shown,
            include_content=include_content,
            cost=cost,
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
