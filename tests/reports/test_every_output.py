"""What the terminal, JSON, Markdown, JUnit and the page must all say, or all leave out."""

import json
from html import unescape
from io import StringIO

import pytest
from junitparser import JUnitXml

import labelling
from oloproof import evaluate
from oloproof.evaluators import Abstain, ExactMatch, evaluator
from oloproof.report.junit import junit
from oloproof.report.markdown import summary
from oloproof.report.terminal import Terminal
from oloproof.report.terminal.run import show_run
from oloproof.report.views import RunView
from oloproof.store.project import ProjectStore
from oloproof.web import page
from oloproof_events.vocabulary import Reason
from oloproof_projections.gate.release import decide_release
from report_projects import scores, trusting


def outputs(project, *command):
    """Each output of `gate RUN` or `compare RUN RUN`."""
    texts = {
        "terminal": project.call(*command, "--junit", "gate.xml").out,
        "json": project.call(*command, "--json").out,
        "markdown": project.call(*command, "--summary", "markdown").out.replace("\\", ""),
        "junit": unescape((project.path / "gate.xml").read_text("utf-8")),
    }
    project.call("report", *command[1:], "--policy", "release.yaml", "--html", "r.html", expect=0)
    return texts | {"page": unescape((project.path / "r.html").read_text("utf-8"))}


def assert_all_say(texts, *phrases):
    assert [(form, p) for form, text in texts.items() for p in phrases if p not in text] == []


def test_copies_are_counted(project):
    project.policy({"metric": "ok", "min": 0.7})
    rows = [{"id": n, "input": n % 3, "expected": n % 3} for n in range(60)]
    run = evaluate(system=lambda n: n, dataset=rows, evaluators=[ExactMatch(criterion="ok")]).run
    texts = outputs(project, "gate", run.id)
    assert_all_say(texts, "repeated_cases", "57 of the 60 cases are copies", "repeats: sampled")


def test_the_excluded_share_is_given(project):
    @evaluator(criterion="ok")
    def check(case):
        return Abstain() if case.output % 5 < 3 else True

    project.policy({"metric": "ok", "min": 0.7})
    rows = [{"id": n, "input": n} for n in range(100)]
    run = evaluate(system=lambda n: n, dataset=rows, evaluators=[check]).run
    assert_all_say(
        outputs(project, "gate", run.id),
        "exclusions_exceed_policy",
        "excluded 60.0% of the cases, and the rule allows 10%",
        "max_excluded_fraction",
    )


def test_a_judged_rule_says_so_and_gives_the_bias_that_holds_it_back(project):
    rule = {"id": "rate", "metric": "ok", "min": 0.77}
    run = labelling.run(project, lambda n: labelling.good(n) or n % 20 == 0, 400, rule=rule).run
    labelling.label(project, "--sample", 400)
    labelling.validate(project)
    assert_all_say(
        outputs(project, "gate", run.id),
        "judge_bias_could_change_outcome",
        "5.0 points above people's",
        "Improve the judge",
        "The interval is of the judge's verdicts",
    )
    project.policy(rule | {"min": 0.5})
    texts = outputs(project, "gate", run.id)
    assert_all_say(texts, "lower_bound_meets_minimum", "The interval is of the judge's verdicts")


@pytest.mark.parametrize("blocked_by", [[], [Reason.stale_run]])
def test_a_stale_result_says_so_and_names_files_only_where_content_may_go(project, blocked_by):
    rows = [{"id": n, "input": n, "expected": n} for n in range(30)]
    policy = {"rules": [{"id": "floor", "metric": "ok", "min": 0.7}]}
    evaluate(
        system=lambda n: n, dataset=rows, evaluators=[ExactMatch(criterion="ok")], policy=policy
    )
    with ProjectStore.of(project.path) as store:
        state = store.fold("latest")
        release = decide_release(state, None, state.started.policy, {}, blocked_by=blocked_by)
        view = RunView(state, release)
        view.stale = ["patients/ana.txt", "the suite"]
        pages = (page(view, store, include_content=wanted) for wanted in (False, True))
        bare, full = (b"".join(parts).decode() for parts in pages)
    show_run(Terminal(terminal := StringIO()), view)
    for text in terminal.getvalue(), full:
        assert "STALE: patients/ana.txt, the suite changed" in text
    public = {"markdown": summary(view), "junit": junit(view).decode(), "page": bare}
    assert_all_say(public, "STALE: 2 of its inputs changed")
    assert not any("ana.txt" in text or "supports release" in text for text in public.values())
    if blocked_by:
        assert_all_say(public | {"terminal": terminal.getvalue()}, "stale_run", "name it by id")
    assert view.document()["changed_since_run"] == view.gate_document()["changed_since_run"]
    assert view.document()["changed_since_run"] == view.stale
    [suite] = JUnitXml.fromstring(junit(view))
    assert (suite.failures, suite.skipped) == ((1, 0) if blocked_by else (0, 1))


def two_imports(project, baseline, candidate):
    for name, verdicts in (("old.jsonl", baseline), ("new.jsonl", candidate)):
        project.call("scores", "import", scores(project, name, ok=verdicts), expect=0)
    return [run["run_id"] for run in project.call("runs", "--json").json]


def test_a_comparison_shows_a_run_rule_with_the_candidates_own_figure(project):
    runs = two_imports(project, [True] * 30 + [False] * 20, [True] * 40 + [False] * 10)
    trusting(project, {"metric": "ok", "min": 0.8}, {"metric": "ok", "kind": "superiority"})
    texts = outputs(project, "compare", *runs)
    assert_all_say(texts, f"oloproof plan {runs[0][-8:]}")
    assert json.loads(texts.pop("json"))["candidate_metrics"][0]["estimate"] == 0.8
    assert_all_say(texts, "80.0%", "[66.2%, 90.0%]", "+20.0 points")


@pytest.mark.parametrize(
    ("rule", "fixed", "broken"),
    [
        ({"kind": "non_inferiority", "margin": 0.1}, ["c0"], ["c1", "c2"]),
        ({"kind": "non_inferiority", "margin": 0.1, "direction": "max"}, ["c1", "c2"], ["c0"]),
        ({"max": 0.5}, ["c1", "c2"], ["c0"]),
        ({"kind": "observed_count", "max_failures": 0}, ["c0"], ["c1", "c2"]),
    ],
)
def test_fixed_and_broken_follow_the_direction(project, rule, fixed, broken):
    runs = two_imports(project, [False, True, True, True], [True, False, False, True])
    trusting(project, {"metric": "ok", **rule})
    result = project.call("compare", *runs, "--json").json
    assert result["changes"]["ok"] == {"fixed": fixed, "broken": broken}
    [difference] = result["differences"]
    assert (difference["n_fixed"], difference["n_broken"]) == (len(fixed), len(broken))


@pytest.mark.parametrize(("direction", "broken"), [("min", "c1"), ("max", "c0")])
def test_a_score_that_moved_the_wrong_way_is_broken(project, direction, broken):
    span = {"score_min": 0, "score_max": 1}
    for name, values in (("old.jsonl", [0.2, 0.6, 0.5]), ("new.jsonl", [0.4, 0.1, 0.5])):
        rows = [
            {"case_id": f"c{n}", "criterion": "s", "score": v, **span} for n, v in enumerate(values)
        ]
        project.write(name, rows)
    rule = {"metric": "s", "kind": "non_inferiority", "margin": 0.1, "direction": direction}
    options = "--policy", trusting(project, rule)
    shown = project.call("scores", "import", "old.jsonl", "new.jsonl", *options).text
    assert f"Broken in s (1): {broken}" in shown


def test_a_small_slice_that_a_rule_names_stays_out_of_what_holds_no_content(project):
    teams = ["SECRET_rare"] * 3 + ["common"] * 40
    rows = [{"id": n, "input": n, "expected": n, "metadata": {"t": t}} for n, t in enumerate(teams)]
    suite = {"dataset": rows, "evaluators": [ExactMatch(criterion="ok")], "slices": ["metadata.t"]}
    runs = [evaluate(system=answer, **suite).run.id for answer in (lambda n: n, lambda n: -n)]
    rule = {"metric": "ok", "kind": "non_inferiority", "margin": 0.1, "min_support": 2}
    project.policy(
        *(
            rule | {"scope": f"slice/metadata.t={t}"}
            for t in ("SECRET_rare", "SECRET_no", "common")
        ),
        families=[{"id": "teams", "rules": ["rule0", "rule1", "rule2"]}],
    )
    texts = outputs(project, "compare", *runs)
    assert "SECRET_rare" in texts.pop("terminal") and "SECRET_rare" in texts.pop("json")
    assert_all_say(texts, "metadata.t=common", "metadata.t=#", "metadata.t=(withheld)")
    project.env["CI"] = "true"
    texts["log"] = (
        project.call("compare", *runs).text + project.call("compare", *runs, "--json").text
    )
    assert [form for form, text in texts.items() if "SECRET" in text] == []


def test_run_prints_no_content_in_ci(project):
    app = """
    from pathlib import Path
    class SECRETError(Exception): ...
    def answer(n):
        if not n:
            raise SECRETError("SECRET message")
        return n * int(Path("SECRET.txt").read_text())
    """
    rows = [
        {"id": n, "input": n, "expected": n, "metadata": {"t": "common" if n > 2 else "SECRET"}}
        for n in range(40)
    ]
    project.set_up(app, rows, slices=["metadata.t"]).write("SECRET.txt", "1")
    shown = project.cli("run", expect=0).out
    assert "SECRET message" in shown and "t=SECRET" in shown
    project.env["CI"] = "true"
    for edit, options in enumerate([[], ["--json"]], 2):
        project.write("SECRET.txt", "1" + " " * edit)
        shown = project.cli("run", *options, expect=0).text
        assert "SECRET" not in shown and "t=common" in shown
    assert "SECRET.txt" in project.call("inspect").out
