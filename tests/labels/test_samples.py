"""Blind samples, and the interval that one may correct."""

import re

import pytest

from labelling import RULE, give, good, label, reasons, run, sheet, validate
from oloproof.labels.labelling import Label, draw_sample, record_labels, withdraw_label
from oloproof.labels.lifecycle import Trial
from oloproof.store.project import ProjectStore
from oloproof_events.policy import NO_POLICY
from oloproof_projections.journal.evaluator_versions import find_version
from oloproof_projections.journal.executions import Executions
from oloproof_projections.journal.labels import Labels, place_of
from oloproof_projections.judges.trust import current_trust


def ids(rows):
    return [row["scenario_id"] for row in rows]


def export(project, *more, expect=2):
    return project.call("labels", "export", "--out", "other.csv", *more, expect=expect)


def interval(project):
    return re.search(r"\[[\d.]+%, [\d.]+%\]", project.call("gate").out)[0]


def test_a_default_draw_differs_from_run_to_run_and_a_larger_one_extends_it(project):
    run(project, good)
    first = sheet(project, "--sample", 20)
    assert {row["judge_passed"] for row in first} == {""}
    assert sheet(project, "--sample", 20) == first
    assert ids(sheet(project, "--sample", 30))[:20] == ids(first)
    seeded = ids(sheet(project, "--sample", 20, "--seed", 7))
    run(project, good)
    assert ids(sheet(project, "--sample", 20)) != ids(first)
    assert ids(sheet(project, "--sample", 20, "--seed", 7)) == seeded


def test_a_sample_leaves_the_interval_alone_unless_it_was_drawn_to_correct_it(project):
    run(project, good)
    plain = interval(project)
    label(project, "--sample", 60)
    assert (interval(project), reasons(project)) == (plain, ["evaluator_not_validated"])
    assert "only a run's first sample" in export(project, "--sample", 60, "--correct").err


def test_the_labels_asked_for_decide_without_validation_and_fewer_are_refused(project):
    run(project, good, 300)
    needed = int(re.search(r"rate' needs (\d+) labels", project.call("labels", "plan").out)[1])
    assert "Nothing was drawn" in export(project, "--sample", needed - 1, "--correct").err
    rows = sheet(project, "--sample", needed, "--correct")
    give(project, rows[1:])
    assert reasons(project) == ["interval_overlaps_threshold"]
    give(project, rows)
    assert reasons(project) == ["lower_bound_meets_minimum"]


def test_labels_fail_a_run_that_a_lenient_judge_passes(project):
    run(project, lambda n: True, 300, rule=RULE | {"min": 0.75})
    label(project, "--sample", 150, "--correct", people=lambda n: n % 5 < 2)
    assert reasons(project) == ["upper_bound_below_minimum"]
    again = run(project, lambda n: True, 300, rule=RULE | {"min": 0.75})
    assert (again.metrics[0].method, again.gate.exit_code) == ("stratified_judge_rate@1", 1)
    project.call("verify", expect=0)


def test_nothing_done_after_the_draw_picks_another_interval(project):
    run(project, good)
    label(project, "--sample", 60)
    validate(project)
    run(project, good, 200, cache=False)
    assert reasons(project) == ["lower_bound_meets_minimum"]
    assert "takes no --seed" in export(project, "--sample", 150, "--correct", "--seed", 1).err
    rows = sheet(project, "--sample", 20, "--correct", "--force", people=lambda n: False)
    assert reasons(project) == ["interval_unavailable"]
    give(project, rows)
    corrected = interval(project)
    label(project, "--sample", 20, "--correct", "--force")
    label(project, "--sample", 200)
    label(project, "--sample", 50, "--seed", 3, by="bo")
    export(project, "--sample", 150, "--correct")
    assert interval(project) == corrected


def test_running_again_from_the_cache_gives_no_second_correcting_sample(project):
    run(project, good)
    sheet(project, "--sample", 20, "--correct", "--force")
    run(project, good)
    assert "repeats the answers" in export(project, "--sample", 30, "--correct").err


def test_replicates_are_not_corrected(project):
    run(project, good, 10, replicates=2)
    assert "replicates" in export(project, "--sample", 10, "--correct").err


def test_a_run_without_its_content_is_sampled_labelled_and_validated(project, tmp_path):
    run(project, good)
    project.call("export", "latest", "--output", "run.ndjson", expect=0)
    project.env["OLOPROOF_HOME"] = str(tmp_path / "elsewhere")
    project.call("import", "run.ndjson", expect=0)
    assert "withheld or erased" in export(project, "--sample", 5).err
    with ProjectStore(tmp_path / "elsewhere") as store:
        journal, state = store.journal, store.fold("latest")
        answers = Executions(journal, state)
        sample = draw_sample(answers, state, 0, 60, corrects=True)
        first = place_of(state, sample.units[0])
        record_labels(journal, [Label("ok", first, "ana", not good(sample.units[0]), True)])
        withdraw_label(journal, "ok", first, "Ana")
        assert len(Labels(journal, "ok").unlabelled(state, sample)) == 60
        for by in ("ana", "bo"):
            record_labels(
                journal, [Label("ok", place_of(state, u), by, good(u), True) for u in sample.units]
            )
        assert current_trust(journal, state)["ok"].sample == tuple(
            (unit, good(unit)) for unit in sample.units
        )
        assert Trial(answers, find_version(journal, "ok"), NO_POLICY).cleared


@pytest.mark.parametrize(
    ("selectors", "words"),
    [
        ([], "expect to label about 30"),
        (["--sample", 5, "--failures"], "Choose one kind"),
        (["--cases", "c1,nope"], "no case 'nope'"),
        (["--sample", 5, "--criterion", "Ok"], "Did you mean 'ok'"),
    ],
)
def test_a_mistaken_selection_is_explained(project, selectors, words):
    run(project, good, 40)
    assert words in export(project, *selectors).text


def test_a_run_with_any_new_answer_inherits_no_sample(project):
    run(project, good, 60)
    rows = sheet(project, "--sample", 20, "--correct", "--force")
    give(project, rows)
    undrawn = next(f"c{n}" for n in range(60) if f"c{n}" not in ids(rows))
    project.call("erase", "--case", undrawn, "--yes", expect=0)
    assert run(project, good, 60).metrics[0].method == "clopper_pearson_missing_bounded@1"
