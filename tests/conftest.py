import os

import pytest

from harness import Project


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path_factory):
    for name in [*(n for n in os.environ if n.startswith("OLOPROOF_")), "COLUMNS"]:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.getbasetemp() / "config"))


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty project folder, which is also the working folder, and so the SDK's store."""
    made = Project(tmp_path / "project")
    monkeypatch.chdir(made.path)
    return made
