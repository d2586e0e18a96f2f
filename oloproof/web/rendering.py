"""The template environment and the static files, for the offline report and any served page."""

import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from jinja2 import BaseLoader, ChoiceLoader, Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from oloproof.report import conclusion, numbers, rows
from oloproof.report.text import printable_lines, shortened
from oloproof.web import plots

STATIC = Path(__file__).with_name("static")
"""Holds report.css, which the macros need, and report.js, which only the list of cases does."""


def _visible(value: Any) -> Any:
    """A character that is invisible or reorders text is shown as its escape. Lines are kept."""
    is_text = isinstance(value, str) and not isinstance(value, Markup)
    return printable_lines(value) if is_text else value


def _moment(at: datetime) -> str:
    return f"{at.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def _prose(words: str) -> Markup:
    """One of our sentences, with what is between backticks as code."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(_visible(words)))))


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
    made.globals |= {"numbers": numbers, "plots": plots, "state_names": conclusion.STATE_NAMES}
    made.filters |= {
        "prose": _prose,
        "by_metric": rows.by_metric,
        "notable": rows.notable,
        "moment": _moment,
        "shortened": shortened,
    }
    return made
