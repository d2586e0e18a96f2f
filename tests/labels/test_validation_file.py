"""A validation on its way to a store that starts empty."""

import json

import pytest

from labelling import good, label, validate
from provider_mocks import Said, judge_server, rubric_judge, verdict


@pytest.fixture
def committed(project, tmp_path):
    """A project whose validation file is named in its settings, as CI checks it out."""
    with judge_server(
        lambda asked: Said(verdict(good(asked.data["input"]), "private"), model=project.served)
    ) as server:
        project.served = "first"
        rows = [{"id": f"private{n}", "input": n} for n in range(40)]
        project.set_up(
            rows=rows, evaluators=[rubric_judge(server)], rules=[{"metric": "ok", "min": 0.6}]
        )
        project.cli("run", expect=3)
        label(project, "--sample", 40)
        validate(project, "--reason", "private", "--out", "ok.json")
        project.edit("oloproof.yaml", "project:", "validations: [ok.json]\nproject:")
        project.env = {"OLOPROOF_HOME": str(tmp_path / "ci"), "OLOPROOF_PROJECT_KEY": "k" * 20}
        yield project


def test_a_fresh_store_decides_until_the_judge_or_its_served_model_changes(committed):
    assert "private" not in (committed.path / "ok.json").read_text()
    assert committed.call("verify", "--json", expect=0).json["validations"] == ["ok.json"]
    committed.cli("run", expect=0)
    committed.call("verify", expect=0)
    committed.served = "second"
    assert "recalibration" in committed.cli("run", "--no-cache", expect=3).out
    committed.edit("oloproof.yaml", "it is right", "it is polite")
    assert "oloproof.yaml:1: ok.json validates 'ok', but that judge has changed" in (
        committed.cli("run", expect=2).err
    )
    assert "has changed" in committed.call("verify", expect=1).out


def test_a_file_whose_figures_are_not_those_of_its_counts_is_refused(committed):
    path = committed.path / "ok.json"
    sound = path.read_text()
    committed.call("verify", "ok.json", expect=0)
    for change in (
        lambda found: found["agreement"].update(lower=0.99),
        lambda found: found["counts"][0].update(judge_passed=True),
        lambda found: found["counts"][0].update(cases=10**12),
        lambda found: found["counts"][0].update(people_failed=0),
        lambda found: found.update(counts=[]),
        lambda found: found.update(extra=1),
    ):
        document = json.loads(sound)
        change(document["validations"][0]["validation"])
        path.write_text(json.dumps(document))
        committed.call("verify", "ok.json", expect=1)
        committed.call("verify", expect=1)
    assert "ok.json" in committed.cli("run", expect=2).err
    path.write_bytes(sound.replace("\n", "\r\n").encode("utf-8-sig"))
    committed.call("verify", expect=0)
    committed.env = {}
    assert "no validation file" in validate(committed, "--out", "app.py", expect=2).err
