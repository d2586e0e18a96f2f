"""The forms in which a deciding command gives its result."""

from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from msgspec import Struct, structs

from oloproof.cli.result_files import void_junit, write_result
from oloproof.cli.shell import out
from oloproof.errors import ConfigError

if TYPE_CHECKING:
    from oloproof.report.views import View


class Form(StrEnum):
    markdown = "markdown"


Summary = Annotated[
    Form | None, typer.Option(case_sensitive=False, help="Print a summary for a pull request.")
]
Junit = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write JUnit XML.")]


class Output(Struct, frozen=True):
    """Make one before anything can fail: it voids the JUnit file of an earlier command."""

    as_json: bool = False
    summary: Form | None = None
    junit: Path | None = None

    def __post_init__(self) -> None:
        if self.junit:
            void_junit(self.junit)
            # The app may change the working folder before the file is written.
            structs.force_setattr(self, "junit", self.junit.absolute())
        if self.as_json and self.summary:
            raise ConfigError("--json and --summary both go to standard output. Choose one.")

    @property
    def is_text(self) -> bool:
        return not (self.as_json or self.summary)

    def present(
        self, view: "View", document: Callable[[], Any], show: Callable[[], None], indent: int = 2
    ) -> None:
        if out().is_public:
            view.with_content = False  # `document` and `show` render this same view
        if self.as_json:
            out().json(document(), indent=indent)
        elif self.summary:
            from oloproof.report.markdown import summary

            for line in summary(view).split("\n"):
                out().line(line)
        else:
            show()
        if self.junit:
            from oloproof.report.junit import junit

            write_result(self.junit, [junit(view)])
