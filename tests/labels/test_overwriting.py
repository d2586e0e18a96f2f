"""What `--out` may replace."""

import json

import pytest

import labelling
from provider_mocks import judge_server, rubric_judge


def export(project, file, expect):
    return project.call("labels", "export", "--sample", 5, "--out", file, expect=expect)


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("cases.jsonl", '{"id": "c1", "input": 1, "expected": 1}\n'),
        ("cases.csv", "id,input\nc1,1\n"),
        ("app.py", "def answer(n): return n\n"),
    ],
)
def test_file_that_is_no_sheet_is_kept(project, file, text):
    labelling.run(project, labelling.good)
    path = project.write(file, text)
    assert "cannot be read as a label sheet" in export(project, file, 2).err
    assert path.read_text("utf-8") == text


def test_sheet_is_replaced_only_once_its_notes_are_imported(project):
    labelling.run(project, labelling.good)
    rows = [row | {"note": "careful"} for row in labelling.sheet(project, "--sample", 5)]
    rows[4]["passed"] = ""
    labelling.give(project, rows[:4])
    labelling.save(project.path / "sheet.csv", rows)
    assert "notes that were not imported" in export(project, "sheet.csv", 2).err
    labelling.give(project, rows)
    export(project, "sheet.csv", 0)


def test_blank_json_sheet_is_replaced_until_it_has_a_note(project):
    labelling.run(project, labelling.good)
    export(project, "s.jsonl", 0)
    export(project, "s.jsonl", 0)
    project.edit("s.jsonl", '"note":null', '"note":"careful"')
    export(project, "s.jsonl", 2)


def test_workbook_is_refused(project):
    labelling.run(project, labelling.good)
    assert "ends in .csv" in export(project, "s.XLSX", 2).err
    assert not (project.path / "s.XLSX").exists()


def test_validation_file_is_replaced_only_for_its_own_criterion(project):
    with judge_server(lambda asked: labelling.good(asked.data["input"])) as server:
        judges = [rubric_judge(server), rubric_judge(server, criterion="tone")]
        project.set_up(rows=80, evaluators=judges).cli("run")
    for criterion in ("ok", "tone"):
        labelling.label(project, "--sample", 80, "--criterion", criterion)
    for _ in range(2):
        labelling.validate(project, "--out", "v.json")
    done = project.call("evaluators", "validate", "tone", "--by", "a", "--out", "v.json", expect=2)
    assert "holds the validation of 'ok'" in done.err
    assert json.loads((project.path / "v.json").read_text("utf-8"))["criterion"] == "ok"
