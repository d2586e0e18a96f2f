"""An installed package adds a type of evaluator."""

import os

import pytest
from jsonschema_rs import is_valid
from msgspec import json

from oloproof.config.project import ProjectConfig, allow_plug_ins
from oloproof.errors import ConfigError
from oloproof.workspace.protocol.declarations import read_declaration

pytestmark = pytest.mark.fresh_processes

PLUG_IN = """
    from pathlib import Path
    from oloproof.evaluators import Evaluator, Verdict

    Path("loaded").touch()

    class AtMost(Evaluator, frozen=True, kw_only=True, tag="at_most"):
        limit: int

        def judge(self, case):
            return Verdict(passed=1 / case.output > 0 and case.output <= self.limit)
"""


@pytest.fixture
def installed(project):
    project.write("site-packages/limits/__init__.py", PLUG_IN)
    project.write("site-packages/limits-1.0.dist-info/METADATA", "Name: limits\nVersion: 1.0\n")
    project.write(
        "site-packages/limits-1.0.dist-info/entry_points.txt",
        "[oloproof.evaluators]\nat_most = limits:AtMost\n",
    )
    project.env["PYTHONPATH"] = os.fspath(project.path / "site-packages")
    return project


def test_a_plug_in_gates_a_release_and_verify_never_loads_it(installed):
    entry = {"type": "at_most", "criterion": "ok", "limit": 99}
    installed.set_up(evaluators=[entry]).cli("run", expect=0)
    assert (installed.metric()["n_observed"], installed.metric()["n_missing"]) == (29, 1)
    installed.edit("site-packages/limits/__init__.py", "<= self.limit", ">= self.limit")
    installed.cli("run", expect=1)
    assert installed.call("evaluators", "list", expect=0).out.count("python:at_most") == 2

    (installed.path / "loaded").unlink()
    assert "not judged again" in installed.cli("verify", expect=0).out
    assert not (installed.path / "loaded").exists()


def test_a_plug_in_is_loaded_only_when_named_and_its_keys_are_checked(installed):
    installed.set_up().cli("run", expect=0)
    assert not (installed.path / "loaded").exists()
    installed.set_up(evaluators=[{"type": "at_most", "criterion": "ok", "limt": 9}])
    assert "oloproof.yaml:9: 'limt' is not a field" in installed.cli("run", expect=2).err


def test_a_job_cannot_name_a_plug_in(installed, monkeypatch):
    monkeypatch.syspath_prepend(installed.path / "site-packages")
    declared = {
        "project": "p",
        "dataset": "suite",
        "system": {"name": "s", "http": {"url": "http://127.0.0.1:1"}},
        "evaluators": [{"type": "at_most", "criterion": "ok", "limit": 9}],
    }
    with pytest.raises(ConfigError, match="at_most"):
        read_declaration(declared)
    assert not (installed.path / "loaded").exists()


def test_the_schema_of_the_project_file_takes_an_installed_type(installed, monkeypatch):
    monkeypatch.syspath_prepend(installed.path / "site-packages")
    schema = json.schema(ProjectConfig)
    allow_plug_ins(schema)
    config = {"project": "p", "dataset": "d", "system": {"name": "s"}}
    assert is_valid(schema, config | {"evaluators": [{"type": "at_most", "limit": 9}]})
    assert not is_valid(schema, config | {"evaluators": [{"type": "at_least", "limit": 9}]})
