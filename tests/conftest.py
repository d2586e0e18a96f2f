import compileall
import os

import pytest

from browser import chromium
from harness import ROOT, Project, quick_command


def pytest_configure(config):
    """Spare each new process from compiling our source and from starting BLAS's threads."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if not hasattr(config, "workerinput"):
        for package in "oloproof", "events", "projections":
            compileall.compile_dir(ROOT / package, quiet=2)


@pytest.fixture(scope="session", autouse=True)
def _fork_server():
    """Start it before any test has changed the environment."""
    quick_command()


@pytest.fixture(autouse=True)
def _fresh_processes(request, monkeypatch):
    if request.node.get_closest_marker("fresh_processes"):
        monkeypatch.setattr(Project, "fresh_processes", True)


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path_factory):
    prefixes = "OLOPROOF_", "GITHUB_", "GITLAB_", "CI_", "GIT_COMMIT"
    for name in [*(n for n in os.environ if n.startswith(prefixes)), "CI", "COLUMNS"]:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.getbasetemp() / "config"))


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty project folder, which is also the working folder, and so the SDK's store."""
    made = Project(tmp_path / "project")
    monkeypatch.chdir(made.path)
    return made


@pytest.fixture(scope="module")
def browser():
    """Playwright keeps an event loop running in this thread, so it cannot outlive its module."""
    with chromium() as opened:
        yield opened


@pytest.fixture
def visit(browser):
    """Opens a file or an address. The test fails if the page logs anything, or if a file asks
    for anything."""
    page, trouble = browser.new_page(), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, trouble.append)

    def opened(place):
        if not isinstance(place, str):
            page.on("request", lambda sent: sent.is_navigation_request() or trouble.append(sent))
        page.goto(place if isinstance(place, str) else place.as_uri())
        return page

    yield opened
    page.close()
    assert trouble == []
