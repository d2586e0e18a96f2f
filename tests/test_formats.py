"""What a released version stored must open, whole, for ever."""

import gzip
import json

import pytest
import verify_bundle
from format_sample import SAMPLES, shapes

from workspace_harness import Served

each_format = pytest.mark.parametrize("sample", sorted(SAMPLES.iterdir()), ids=lambda p: p.name)


def facts(sample):
    return json.loads((sample / "facts.json").read_text())


def unpack(packed, folder):
    folder.mkdir(parents=True)
    (folder / "store.sqlite").write_bytes(gzip.decompress(packed.read_bytes()))


@each_format
def test_the_format_only_grows(sample):
    today = shapes()
    for name, fields in facts(sample)["shapes"].items():
        assert set(fields) <= set(today[name]), name


@each_format
def test_a_stored_sample_verifies_replays_and_takes_new_runs(project, sample):
    unpack(sample / "store.sqlite.gz", project.path / ".oloproof")
    runs = facts(sample)["runs"]
    assert len(project.call("verify", "--json", expect=0).json["runs"]) == len(runs)
    for run, (head, exit_code) in runs.items():
        replayed = project.call("replay", run, "--json", expect=0).json
        assert (replayed["head"], replayed["verdict"]["exit_code"]) == (head, exit_code)
    assert "VALIDATED" in project.call("evaluators", "list", "correct", expect=0).out.split()
    project.call("init", "--example", "classification", expect=0)
    project.cli("run", expect=0)
    project.call("verify", expect=0)


@each_format
def test_an_exported_sample_verifies_and_imports(project, sample):
    bundle, known = sample / "run.ndjson.gz", facts(sample)
    head, _ = known["runs"][known["pushed"]["run"]]
    project.call("verify", bundle, "--head", head, "--key", known["signer"], expect=0)
    assert verify_bundle.main(str(bundle), head) == 0
    project.call("import", bundle, expect=0)
    assert project.inspect()["head"] == head


@each_format
def test_a_workspace_sample_decides_as_it_did(project, sample, tmp_path):
    data, pushed = tmp_path / "data", facts(sample)["pushed"]
    unpack(sample / "workspace.sqlite.gz", data / "workspaces" / "sample")
    project.call("admin", "--data", data, "verify", expect=0)
    token = project.call("admin", "--data", data, "token", "create", "--name", "new", expect=0).out
    with Served(data) as served:
        project.env = {"OLOPROOF_URL": served.url, "OLOPROOF_TOKEN": token.strip()}
        found = project.call("gate", pushed["run"], "--remote", "--json").json
    assert found["decisions"] == pushed["gate"]["decisions"]
