"""Sheets on their way out and back, and labelling in the terminal."""

import json

import pytest

from labelling import give, good, read, reasons, review, run, save, sheet, validate


def counts(project):
    found = project.call("evaluators", "validate", "ok", "--by", "ana", "--json").json["validation"]
    return found and (found["cases"], found["agreement"]["estimate"])


def test_no_cell_opens_as_a_formula_and_ids_come_back_whole(project):
    names = ["=1+1", "+a", "-a", "@SUM(A1)", "\u200b=1+1"]
    run(project, good, 5, name=names.__getitem__, answer=lambda n: "\t=1+1" + "x" * 40_000)
    rows = sheet(project, "--sample", 5)
    cells = [cell for row in rows for cell in row.values() if cell]
    assert not [cell for cell in cells if cell.lstrip("\t\u200b")[0] in "=+-@"]
    assert max(map(len, cells)) < 32_767
    give(project, rows)
    assert counts(project) == (5, 1)


def test_a_sheet_as_a_spreadsheet_saves_it_gives_the_same_labels(project):
    run(project, good, 20, name="{:03}".format)
    rows = [
        row
        | {
            "scenario_id": int(row["scenario_id"]),
            "passed": {"pass": " TRUE", "fail": "No "}[row["passed"]],
            "sample_seed": f"{int(row['sample_seed']):,}",
            "sample_index": "0.0",
        }
        for row in sheet(project, "--sample", 20)
    ]
    give(project, [{k.title(): v for k, v in row.items()} for row in rows[::-1]], delimiter=";")
    assert counts(project) == (20, 1)


def test_json_lines_go_out_and_come_back(project):
    run(project, good, 10)
    project.call("labels", "export", "--sample", 10, "--out", "a.jsonl", expect=0)
    rows = map(json.loads, (project.path / "a.jsonl").read_text().splitlines())
    project.write("a.jsonl", [r | {"passed": good(r["input"]), "labelled_by": "bo"} for r in rows])
    project.call("labels", "import", "a.jsonl", expect=0)
    assert counts(project) == (10, 1)


def test_a_fault_that_rows_share_is_named_once(project):
    run(project, good, 20)
    rows = [row | {"passed": "maybe"} for row in sheet(project, "--sample", 8)]
    total, fault = give(project, rows, expect=2).err.splitlines()
    assert "8 row(s)" in total and fault.startswith("sheet.csv:2:") and "7 later row(s)" in fault


def test_one_bad_row_imports_nothing_and_each_is_named(project):
    run(project, good, 20)
    rows = sheet(project, "--sample", 8)
    undrawn = sheet(project, "--sample", 20)[-1] | {"sample_requested_size": 8}
    rows[1]["passed"] = "maybe"
    rows[2]["execution_id"] = rows[3]["execution_id"]
    rows[3]["scenario_id"] = "other"
    rows[4]["run_id"] = "run_X"
    rows[5]["sample_seed"] = "1.2E+08"
    rows[6]["sample_index"] = 3
    lines = give(project, [*rows, rows[0], undrawn], expect=2).err.splitlines()[1:]
    expected = {
        3: "'maybe'",
        4: "sorted",
        5: "no case",
        6: "no run",
        7: "no sample",
        8: "replicate",
    }
    expected |= {10: "line 2", 11: "no sample"}
    for line, (number, words) in zip(lines, expected.items(), strict=True):
        assert line.startswith(f"sheet.csv:{number}: ") and words in line
    assert counts(project) is None


def test_export_replaces_a_sheet_only_once_its_labels_are_stored(project):
    run(project, good, 20)
    rows = sheet(project, "--sample", 5)
    save(project.path / "sheet.csv", rows)
    again = "labels", "export", "--sample", 9, "--out", "sheet.csv"
    project.call(*again, expect=2)
    assert read(project.path / "sheet.csv") == rows
    give(project, rows)
    assert "5 more were in the store already" in give(project, rows).out
    assert "5 of them have a label" in project.call(*again, expect=0).out


def test_a_note_is_erased_with_its_case_and_the_sheet_does_not_bring_it_back(project):
    run(project, good, 5)
    rows = [row | {"note": f"about-{row['scenario_id']}"} for row in sheet(project, "--sample", 5)]
    give(project, rows)
    project.call("erase", "--case", "c2", "--yes", expect=0)
    give(project, rows)
    stored = project.store_bytes()
    assert b"about-c1" in stored and b"about-c2" not in stored
    project.call("verify", expect=0)


def test_imported_scores_are_labelled_where_they_have_an_output(project):
    project.write(
        "scores.jsonl",
        [{"case_id": f"c{n}", "criterion": "ok", "passed": good(n)} for n in range(50)],
    )
    project.call("scores", "import", "scores.jsonl", expect=0)
    assert "no output" in project.call("labels", "export", "--sample", 9, expect=2).err
    project.write("a.jsonl", [{"case_id": f"c{n}", "input": n, "output": "x"} for n in range(40)])
    project.call("scores", "import", "scores.jsonl", "--answers", "a.jsonl", expect=0)
    give(project, sheet(project, "--sample", 50))
    assert validate(project, "--json").json["validation"]["cases"] == 40


class Person:
    """Answers about the case that `review` showed last."""

    def readline(self):
        import sys

        shown = sys.stdout.getvalue().rpartition("input:")[2]
        return "p\n" if good(int(shown.split()[0])) else "f too vague\n"


def test_review_leads_from_an_unvalidated_judge_to_a_gate(project):
    run(project, good)
    assert "not validated" in review(project, "q\n").out
    for _ in range(5):  # a random sample may hold too few failures, and then it grows
        shown = review(project, Person()).out
        assert "verdict:" not in shown
        if "Validated" in shown:
            break
    assert "Gate: ALLOW" in shown
    assert reasons(project) == ["lower_bound_meets_minimum"]


def test_review_asks_nothing_when_earlier_labels_validate_a_new_version(project):
    run(project, good)
    give(project, sheet(project, "--sample", 60))
    run(project, good, version="2")
    shown = review(project, "").out
    assert "Validated" in shown and "input:" not in shown


@pytest.mark.parametrize(
    ("typed", "stored"), [("p\n", 1), ("u\nwhat\nP\ns\nfail\nq\n", 2), ("p\np\nu\nu\ns\n", 0)]
)
def test_review_keeps_what_was_answered_and_goes_on_from_there(project, typed, stored):
    run(project, good, 10, answer=lambda n: "\x1b[2Jhi")
    shown = review(project, typed, "--sample", 5).out
    assert f"Stored {stored} label(s)" in shown and "\x1b" not in shown
    assert f"1 of {5 - stored}" in review(project, "", "--sample", 5).out
