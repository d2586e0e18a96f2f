"""What a released version stored must open, whole, for ever."""

import gzip
import json
from contextlib import closing

import apsw
import pytest
import verify_bundle
from format_sample import SAMPLES, event_types, shapes, stored_events

from oloproof_events.chain import FORMAT_VERSION
from oloproof_events.vocabulary import Category
from workspace_harness import Served

each_format = pytest.mark.parametrize("sample", sorted(SAMPLES.iterdir()), ids=lambda p: p.name)
FORMAT_2 = SAMPLES / "2"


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


def stored_version(project):
    with closing(apsw.Connection(str(project.path / ".oloproof" / "store.sqlite"))) as db:
        return db.pragma("user_version")


@each_format
def test_a_stored_sample_verifies_and_replays_before_and_after_a_new_run(project, sample):
    unpack(sample / "store.sqlite.gz", project.path / ".oloproof")
    runs = facts(sample)["runs"]

    def check(new_runs):
        assert len(project.call("verify", "--json", expect=0).json["runs"]) == len(runs) + new_runs
        for run, (head, exit_code) in runs.items():
            replayed = project.call("replay", run, "--json", expect=0).json
            assert (replayed["head"], replayed["verdict"]["exit_code"]) == (head, exit_code)

    check(0)
    assert stored_version(project) == int(sample.name)
    project.call("init", "--example", "classification", expect=0)
    project.cli("run", expect=0)
    assert stored_version(project) == FORMAT_VERSION
    check(1)


@each_format
def test_a_stored_run_serves_as_a_baseline(project, sample):
    unpack(sample / "store.sqlite.gz", project.path / ".oloproof")
    listed = project.call("runs", "--json", expect=0).json
    [baseline] = [run["run_id"] for run in listed if run["system_version"] == "slice-a-example"]
    project.call("init", "--example", "classification", expect=0)
    project.cli("run", expect=0)
    compared = project.cli("compare", "latest", baseline, "--policy", "compare.yaml", expect=3)
    assert "exact_label: +22.2 points [-12.9, +57.0]" in compared.out


@each_format
def test_stored_labels_and_validations_hold_for_a_new_run(project, sample):
    unpack(sample / "store.sqlite.gz", project.path / ".oloproof")
    project.call("init", "--example", "judged_answers", expect=0)
    project.cli("run", expect=0)
    again = project.call("evaluators", "validate", "correct", "--by", "ana", "--run", "latest")
    assert (again.code, "90" in again.out) == (0, True), again


def test_a_store_of_a_later_format_says_to_upgrade(project):
    project.set_up().cli("run", expect=0)
    with closing(apsw.Connection(str(project.path / ".oloproof" / "store.sqlite"))) as db:
        db.pragma("user_version", FORMAT_VERSION + 1)
    assert "Upgrade Oloproof" in project.call("verify", expect=2).err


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


def test_today_s_format_is_the_frozen_one():
    """A new event, field or word needs a new version, or a released program would choke on it."""
    assert shapes() == facts(SAMPLES / str(FORMAT_VERSION))["shapes"]


def test_the_samples_hold_every_event_that_format_2_added():
    stores = facts(FORMAT_2)["streams"].values()
    held = {kind for store in stores for stream in store.values() for kind in stream["events"]}
    added = facts(FORMAT_2)["shapes"].keys() - facts(SAMPLES / "1")["shapes"].keys()
    assert not (added & event_types()) - held


def test_a_store_of_daily_work_opens_whole(project):
    folder, known = project.path / ".oloproof", facts(FORMAT_2)
    unpack(FORMAT_2 / "daily.sqlite.gz", folder)
    assert stored_events(folder / "store.sqlite") == known["streams"]["daily"]
    project.call("rebuild", expect=0)
    project.call("verify", expect=0)
    assert project.call("traces", "list", "--json", expect=0).json == known["daily"]["traces"]
    everything = [word for category in Category for word in ("--include", category)]
    for run, (head, exit_code) in known["daily"]["runs"].items():
        replayed = project.call("replay", run, "--json", expect=0).json
        assert (replayed["head"], (replayed["verdict"] or {}).get("exit_code")) == (head, exit_code)
        project.call("export", run, "--output", f"{run}.ndjson", *everything, expect=0)
        assert verify_bundle.main(str(project.path / f"{run}.ndjson"), head) == 0


def test_a_stored_sign_off_still_releases_its_run(project, tmp_path):
    data = tmp_path / "data"
    unpack(FORMAT_2 / "workspace.sqlite.gz", data / "workspaces" / "sample")
    token = project.call("admin", "--data", data, "token", "create", "--name", "new", expect=0).out
    with Served(data) as served:
        project.env = {"OLOPROOF_URL": served.url, "OLOPROOF_TOKEN": token.strip()}
        found = project.call("gate", facts(FORMAT_2)["signed_off"], "--remote", "--json", expect=0)
    assert found.json["release_action"] == "SIGNED_OFF"
