import json
import shutil
import subprocess
import sys

import jsonschema_rs
import yaml

from harness import Project


def test_the_tutorial_works_command_for_command(project):
    project.cli("init", "--example", "support_bot", "bot", expect=0)
    project.cli("init", "--example", "classification", "change", expect=0)
    bot, change = Project(project.path / "bot"), project.path / "change"
    before = {p: p.read_bytes() for p in bot.path.rglob("*") if p.is_file()}

    first = bot.cli("run", expect=3).out
    baseline = first.split()[1]
    for line in (
        "[DECIDED/COMPLETE]",
        "Gate: BLOCK (exit 3)",
        "│ exact-label-floor │ exact_label  │ INSUFFICIENT_EVIDENCE │ interval_overlaps_threshold",
        "│ exact_label  │ 72.2%    │ [46.5%, 90.4%]  │ 13 / 18 observed · 0 missing · 0 excluded │",
        "│ pii_free     │ 100.0%   │ [81.4%, 100.0%] │ 18 / 18 observed · 0 missing · 0 excluded │",
        "Cache: execution 0 hit/18 miss; judgment 0 hit/54 miss",
    ):
        assert line in first
    after = {p: p.read_bytes() for p in bot.path.rglob("*") if p.is_file()}
    assert {p: data for p, data in after.items() if ".oloproof" not in p.parts} == before
    assert "execution 18 hit/0 miss" in bot.cli("run", expect=3).out

    failures = bot.call("inspect", baseline, "--failures", expect=0).out
    assert failures.startswith("5 of 18 cases failed, errored or did not finish\n\nrefund_04\n")
    assert '"label": "refund"}\n  exact_label: failed\n  expected: {"label": "other"}' in failures
    case = bot.call("inspect", baseline, "--case", "refund_04", expect=0).out
    assert 'input: {\n  "question": "I was charged twice this month' in case
    assert "judgments:\n  exact_label: failed\n  format_valid: passed\n  pii_free: passed" in case
    assert "to PASS" in bot.call("plan", baseline, "--run", expect=0).out

    for name in ("app.py", "compare.yaml"):
        shutil.copy(change / name, bot.path)
    bot.edit("oloproof.yaml", "slice-a-example", "keywords-v2")
    second = bot.cli("run", expect=0).out
    assert "94.4%    │ [72.7%, 99.9%]  │ 17 / 18 observed" in second

    candidate = second.split()[1]
    compared = bot.call("compare", candidate, baseline, "--policy", "compare.yaml", expect=3).out
    for line in (
        "exact_label: +22.2 points [-12.9, +57.0] · 18 paired · 0 missing · 0 excluded",
        "format_valid: +0.0 points [-25.8, +25.8] · 18 paired · 0 missing · 0 excluded",
        "non-inferiority, margin 10.0 points  INSUFFICIENT_EVIDENCE  interval_overlaps_margin",
        "about 3 more paired cases would decide it, if the difference holds "
        "(21 in total at 22% discordance)",
        "Fixed in exact_label (4): refund_04, refund_05, account_04, account_05",
    ):
        assert line in compared
    undecided = bot.call("compare", candidate, baseline, expect=0).out
    assert "release.yaml declares no comparison rule" in undecided
    assert "Gate: ALLOW (exit 0)" in undecided
    assert [run["exit_code"] for run in bot.call("runs", "--json").json] == [0, 3, 3]


def test_the_scaffold_passes_as_it_is_and_fits_the_schemas(project):
    project.call("init", expect=0)
    assert "interval_methods: efficient@1" in (project.path / "release.yaml").read_text()
    lines = project.cli("run", "--json", expect=0).out.splitlines()
    module = "oloproof_core.models.schema_export"
    subprocess.run([sys.executable, "-m", module], check=True, capture_output=True)

    def check(schema, value):
        text = (project.path / f"schemas/v1/{schema}.schema.json").read_text()
        jsonschema_rs.validate(json.loads(text), value)

    check("project_config", yaml.safe_load((project.path / "oloproof.yaml").read_text()))
    check("release_policy", yaml.safe_load((project.path / "release.yaml").read_text()))
    check("run_result", project.inspect())
    check("gate_result", project.call("gate", "--json").json)
    for line in lines[:-1]:
        check("run_event", json.loads(line))
    assert json.loads(lines[-1])["verdict"]["exit_code"] == 0
    assert "already has" in project.call("init", expect=2).err


def test_init_points_at_a_function_whose_modules_share_our_layers_names(project):
    project.write("events.py", "LABEL = 'other'")
    project.write("projections.py", "from events import LABEL")
    project.write(
        "mine.py", "import projections\ndef go(case): return {'label': projections.LABEL}"
    )
    project.call("init", "--system", "mine:go", expect=0)
    project.edit("cases.jsonl", "the right answer", "other")
    project.cli("run", expect=3)
    assert project.metric("correct")["estimate"] == 1


def test_a_project_runs_from_any_folder_into_the_store_that_is_named(project, tmp_path):
    project.set_up()
    elsewhere = Project(tmp_path / "elsewhere")
    elsewhere.env["OLOPROOF_HOME"] = str(tmp_path / "home")
    elsewhere.cli("run", "--config", project.path / "oloproof.yaml", expect=0)
    assert (tmp_path / "home/store.sqlite").exists()
    assert not (project.path / ".oloproof").exists()
    assert elsewhere.metric()["n_observed"] == 30


def test_commands_that_only_read_load_no_numerical_library(project):
    project.set_up().cli("run", expect=0)
    project.env["PYTHONPROFILEIMPORTTIME"] = "1"
    for command in (["--help"], ["runs"], ["inspect"], ["inspect", "--failures"]):
        loaded = {line.split("|")[-1].strip() for line in project.cli(*command).err.splitlines()}
        assert not loaded & {"numpy", "scipy", "httpx"}, command
