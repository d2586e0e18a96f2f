"""The page itself. It fetches nothing, and runs only the script whose hash it names."""

from base64 import b64encode
from hashlib import sha256
from html import escape

from markupsafe import Markup

from oloproof.report.cases.table import CaseTable
from oloproof.report.classifiers import ClassifierTables
from oloproof.report.views import View
from oloproof.web import classifiers
from oloproof.web.explorer import Explorer
from oloproof.web.rendering import STATIC, environment
from oloproof_events.storage.store import Store
from oloproof_projections.journal.fold import Journal
from oloproof_projections.journal.labels import case_answers
from oloproof_projections.run.cases import Cases

MOST_CASES = 100_000


def _inlined(*names: str) -> dict[str, Markup]:
    text = "".join((STATIC / name).read_text("utf-8") for name in names)
    digest = b64encode(sha256(text.encode()).digest()).decode()
    return {"text": Markup(text), "hash": Markup(f"'sha256-{digest}'")}


def page(view: View, store: Store, *, include_content: bool, most_cases: int = MOST_CASES) -> str:
    """`store` holds the view's runs. Without `include_content`, the page names what an export
    with no content names, and counts."""
    controls = cases = models = None
    if view.runs:
        table = CaseTable.of(store, view)
        if include_content and view.runs[0].run in (journal := Journal(store)).runs:
            table.people = case_answers(journal, view.runs[0])
        explorer = Explorer(table)
        controls = explorer.controls(with_content=include_content)
        cases = explorer.everything(most_cases, with_content=include_content)
        tables = ClassifierTables.of(Cases(store, view.runs[0]))
        models = classifiers.described(tables, with_content=include_content)
    return (
        environment()
        .get_template("report.html")
        .render(
            view=view if include_content else view.without_content(),
            controls=controls,
            cases=cases,
            classifiers=models,
            style=_inlined("report.css", "explorer.css"),
            script=_inlined("explorer.js"),
        )
    )


def framed(html: str) -> str:
    """For a notebook. The frame has an origin of its own, so neither can reach into the other."""
    return (
        '<iframe title="Oloproof report" sandbox="allow-scripts" width="100%" height="720" '
        f'frameborder="0" srcdoc="{escape(html)}"></iframe>'
    )
