"""Shows each gate that a test decided in pytest's summary, and adds its rules to the JUnit file.

pytest loads this wherever Oloproof is installed, so it imports the rest only once there is a gate.
The rules travel as the test's properties, so they also arrive from pytest-xdist's workers.
"""

from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

from oloproof.api.sdk.listeners import listeners

if TYPE_CHECKING:
    from oloproof.report.views import View

_GATE, _RULE = "oloproof.gate", "oloproof.rule."


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(_GateSummary())


def _properties(view: "View") -> Iterator[tuple[str, str]]:
    """A test report is often published, so it gets no content."""
    view = view.without_content()
    assert view.gate
    yield _GATE, f"{view.gate.release_action} (exit {view.gate.exit_code}): {view.title}"
    for row in view.rules:
        said = f"{row.decision.state}: {row.subject} {row.finding}, {row.requirement} ({row.codes})"
        yield f"{_RULE}{row.rule.id}", said


class _GateSummary:
    def __init__(self) -> None:
        self._tests: dict[str, list[tuple[str, Any]]] = {}

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, None]:
        def note(result: Any) -> None:
            if getattr(result, "gate", None):
                item.user_properties.extend(_properties(result._view))

        listeners.append(note)
        yield
        listeners.remove(note)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if ours := [
            pair for pair in report.user_properties if str(pair[0]).startswith((_GATE, _RULE))
        ]:
            self._tests[report.nodeid] = ours

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._tests:
            terminalreporter.section("Oloproof gates")
        for test, properties in self._tests.items():
            terminalreporter.line(test)
            for name, said in properties:
                if name == _GATE:
                    blocks = said.startswith("BLOCK")
                    terminalreporter.line(f"  {said}", red=blocks, green=said.startswith("ALLOW"))
                else:
                    terminalreporter.line(f"    {name.removeprefix(_RULE)}  {said}")
