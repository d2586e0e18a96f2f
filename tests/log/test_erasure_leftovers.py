"""Nothing of a case outlives its erasure, can be guessed from an export, or is redrawn by it."""

import random
from hashlib import md5

import pytest

from oloproof import evaluate
from oloproof.datasets.ids import content_id

PROFILES = """
    import hashlib, os, urllib.parse
    def answer(address):
        os.path.exists("profiles/" + {name} + ".json")
        return "good"
"""


def exported(project):
    project.call("export", "--output", "run.ndjson", expect=0)
    return (project.path / "run.ndjson").read_text()


def test_a_generated_id_cannot_be_guessed_and_stays_the_same_under_one_key(project):
    rows = [{"input": f"Patient {n}", "expected": "negative"} for n in range(5)]
    project.set_up(rows=rows).cli("run")
    ids = [case["scenario"]["id"] for case in project.inspect("latest", "--failures")["failures"]]
    guesses = [content_id(["", row["input"], row["expected"], {}, None, None]) for row in rows]
    assert not any(guess.encode() in project.store_bytes() for guess in guesses)
    project.write("app.py", "def answer(text): return 'negative'")
    project.cli("run")
    compared = project.call("compare", "latest", "latest~1", "--json").json
    assert compared["changes"]["ok"]["fixed"] == ids


def test_a_row_is_erased_also_where_an_earlier_release_gave_it_another_id(project, monkeypatch):
    options = {
        "system": lambda _: "negative",
        "dataset": [{"input": f"Patient {n}.", "expected": "negative"} for n in range(2)],
        "evaluators": [{"type": "exact_match", "criterion": "ok"}],
    }
    with monkeypatch.context() as earlier:
        earlier.setattr("oloproof.datasets.ids.keyed_id", lambda plain, _: plain)
        old, _ = evaluate(**options).cases()
    new, _ = evaluate(**options).cases()
    assert old.scenario.id != new.scenario.id
    project.call("erase", "--case", new.scenario.id, "--yes", expect=0)
    assert b"Patient 0." not in project.store_bytes() and b"Patient 1." in project.store_bytes()


@pytest.mark.parametrize(
    ("name", "left"),
    [
        ("address.split('@')[0]", "Ann.Lee7"),
        ("address.lower().replace('.', '_')", "ann_lee7"),
        ("urllib.parse.quote(address)", "Ann.Lee7%40"),
        ("hashlib.md5(address.encode()).hexdigest()", None),
    ],
)
def test_a_file_name_built_from_a_case_goes_with_it(project, name, left):
    rows = [
        {"id": f"c{n}", "input": f"Ann.Lee{n}@example.com", "expected": "good"} for n in range(9)
    ]
    project.set_up(PROFILES.format(name=name), rows)
    left = (left or md5(rows[7]["input"].encode()).hexdigest()).encode()
    for _ in range(2):
        project.cli("run")
    assert left in project.store_bytes()
    project.call("erase", "--case", "c7", "--yes", expect=0)
    assert left not in project.store_bytes()
    project.call("verify", expect=0)


def test_a_large_slices_value_is_exported_until_it_is_erased_and_its_rule_still_decides(project):
    rows = [
        {"id": n, "input": n, "expected": n, "metadata": {"plan": "acme-gold"}} for n in range(40)
    ]
    project.set_up(rows=rows, slices=["metadata.plan"]).cli("run", expect=0)
    assert "acme-gold" in exported(project)
    assert "plan=acme-gold" in project.call("replay", "run.ndjson", expect=0).out
    project.write("app.py", "def answer(n): return n + 0")
    project.cli("run", expect=0)
    runs = [project.inspect(name)["run_id"] for name in ("latest", "latest~1")]
    project.call("erase", *runs, "--yes", expect=0)
    assert "acme-gold" not in exported(project)
    assert b"acme-gold" not in project.store_bytes()
    rule = {"metric": "ok", "kind": "non_inferiority", "margin": 0.2, "min_support": 30}
    rule["scope"] = "slice/metadata.plan=acme-gold"
    project.policy(rule, families=[{"id": "slices", "rules": ["rule0"]}])
    project.call("compare", *runs, expect=0)


def test_erasing_ranking_scores_changes_no_comparison(project):
    rng = random.Random(0)
    rows = [
        {"id": n, "input": n % 2 + rng.random(), "expected": {"label": n % 2 == 1}}
        for n in range(400)
    ]
    auc = {"type": "predictive_ranking", "criterion": "ok"}
    rule = {"metric": "ok", "kind": "non_inferiority", "margin": 0.3}
    project.set_up("def answer(x): return {'score': x}", rows, [rule], evaluators=[auc]).cli("run")
    project.write("app.py", "def answer(x): return {'score': 2 * x}")
    project.cli("run")
    runs = [project.inspect(name)["run_id"] for name in ("latest", "latest~1")]
    before = project.call("compare", *runs, "--json", expect=0).json
    project.call("erase", runs[1], "--yes", expect=0)
    after = project.call("compare", *runs, "--json", expect=0).json
    assert (after["gate"], after["differences"]) == (before["gate"], before["differences"])


def test_erasing_the_failures_does_not_have_them_alone_drawn_again(project):
    project.set_up("import random\ndef answer(n): return n if random.random() < 0.5 else -1")
    project.cli("run")
    failures = [
        one["scenario"]["id"] for one in project.inspect("latest", "--failures")["failures"]
    ]
    project.call("erase", *(word for case in failures for word in ("--case", case)), "--yes")
    project.cli("run")
    assert project.metric()["n_missing"] == len(failures)
    project.call("erase", "--category", "raw_outputs", "--yes", expect=0)
    project.cli("run")
    assert project.metric()["n_missing"] == project.inspect()["cache"]["execution_hits"] == 0


def test_a_cached_run_holds_no_copy_of_its_outputs_and_still_exports_alone(project, tmp_path):
    project.set_up("def answer(n): return f'unique answer {n}'")
    for _ in range(3):
        project.cli("run")
    assert project.store_bytes().count(b"unique answer 7") == 1
    assert "unique answer 7" in project.call("inspect", "--case", "c7", expect=0).out
    include = "--include", "raw_outputs", "--include", "raw_inputs"
    project.call("export", "--output", "run.ndjson", *include, expect=0)
    project.env["OLOPROOF_HOME"] = str(tmp_path / "elsewhere")
    project.call("import", "run.ndjson", expect=0)
    assert "unique answer 7" in project.call("inspect", "--case", "c7", expect=0).out
    project.call("verify", expect=0)
