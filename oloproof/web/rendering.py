"""The template environment and the static files, for the offline report and any served page."""

import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from jinja2 import BaseLoader, ChoiceLoader, Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape
from msgspec import json

from oloproof.report import rows
from oloproof.report.cases.model_calls import calls_summary
from oloproof.report.wording import conclusion, cost, numbers
from oloproof.report.wording.params import params_words
from oloproof.report.wording.text import printable_lines, shortened
from oloproof.web import plots

STATIC = Path(__file__).with_name("static")
"""report.css is for every page, pages.css for served ones, and explorer.* for lists of cases."""


def _visible(value: Any) -> Any:
    """A character that is invisible or reorders text is shown as its escape. Lines are kept."""
    is_text = isinstance(value, str) and not isinstance(value, Markup)
    return printable_lines(value) if is_text else value


def _moment(at: datetime) -> str:
    return f"{at.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def _prose(words: str) -> Markup:
    """One of our sentences, with what is between backticks as code."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(_visible(words)))))


def _exact(text: str) -> Markup:
    """For an attribute that a script reads back, in which no character may be replaced."""
    return escape(text)


def embeddable(value: Any) -> bytes:
    """JSON with no `<`, so that nothing in it can end its element."""
    return json.encode(value).replace(b"<", b"\\u003c")


def _slice_name(scope: str) -> str:
    return scope.removeprefix("slice/").removeprefix("metadata.").replace("=", ": ", 1)


def _address(start: str, **query: object) -> str:
    """`start` ends in the `?` or `#` that the query follows. Empty values are left out."""
    return start + urlencode({name: value for name, value in query.items() if value}, doseq=True)


def environment(*loaders: BaseLoader) -> Environment:
    """Autoescaped, with `loaders` searched before our templates."""
    made = Environment(
        loader=ChoiceLoader([*loaders, FileSystemLoader(Path(__file__).with_name("templates"))]),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    made.globals |= {
        "numbers": numbers,
        "cost": cost,
        "plots": plots,
        "state_names": conclusion.STATE_NAMES,
    }
    made.filters |= {
        "prose": _prose,
        "by_metric": rows.by_metric,
        "notable": rows.notable,
        "moment": _moment,
        "shortened": shortened,
        "grouped": "{:,}".format,
        "params_words": params_words,
        "calls_summary": calls_summary,
        "exact": _exact,
        "embedded": lambda value: Markup(embeddable(value).decode()),
        "slice_name": _slice_name,
        "address": _address,
    }
    return made
