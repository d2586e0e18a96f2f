import runpy

import pytest

from harness import Project, loopback


@pytest.mark.parametrize(
    ("example", "code", "private"),
    [
        ("http", 0, "kilometres"),
        ("rag", 3, "theft"),
        ("agent", 1, "find_order"),
        ("predictive", 3, "months"),
    ],
)
def test_a_run_verifies_and_its_redacted_export_gives_the_same_gate(
    project, tmp_path, example, code, private
):
    project.call("init", "--example", example, expect=0)
    if example == "http":
        convert = runpy.run_path("server.py")["convert"]
        with loopback(lambda r: r.reply({"result": convert(r.json["question"])})) as server:
            project.edit("oloproof.yaml", "http://127.0.0.1:8713", server.url)
            project.cli("run", expect=code)
    else:
        project.cli("run", expect=code)
    project.call("verify", expect=0)

    elsewhere = Project(tmp_path / "elsewhere")
    bundle = elsewhere.path / "run.jsonl"
    project.call("export", "--output", bundle, expect=0)
    assert private.encode() in project.store_bytes() and private not in bundle.read_text("utf-8")
    elsewhere.call("verify", bundle, expect=0)
    replayed, recorded = elsewhere.call("replay", bundle, "--json").json, project.inspect()
    assert replayed["verdict"] == recorded["verdict"]
    assert replayed["metrics"] == recorded["metrics"]
