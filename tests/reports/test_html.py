import re
from html import unescape

import pytest

from browser import lists, needs_browser
from harness import Project
from oloproof.report.views import View
from oloproof.web import explorer, framed, plots
from oloproof.web.rendering import environment
from oloproof_events.policy import ReleasePolicy, Rule
from oloproof_events.results import Decision, Gate, Interval, Metric
from oloproof_events.vocabulary import Action, Reason, State
from oloproof_projections.gate.rules import read_interval
from report_projects import HOSTILE, SHOWN, scores

APP = f"""
from pathlib import Path
def answer(case):
    n, wrong = case["n"], Path("SECRET_file.txt").read_text().split()
    if n == 0:
        raise ValueError("SECRET error " + {HOSTILE!r})
    label = "SECRET_" + "ab"[(n + (str(n) in wrong)) % 2]
    return {{"label": label, "score": 0.9 - n % 2 * 0.8, "text": "SECRET " + {HOSTILE!r}}}
"""


@pytest.fixture(scope="module")
def two_runs(tmp_path_factory):
    """The candidate breaks c5 and c6, and fixes the case with the hostile id."""
    project = Project(tmp_path_factory.mktemp("two_runs"))
    rows = [
        {
            "id": HOSTILE[:48] if n == 1 else f"c{n}",
            "input": {"n": n, "question": f"SECRET needle{n}."},
            "expected": {"label": "SECRET_" + "ab"[n % 2]},
            "metadata": {"team": "common" if n > 3 else "SECRET_rare"},
        }
        for n in range(60)
    ]
    project.set_up(
        APP,
        rows,
        [
            {"id": HOSTILE, "metric": "ok", "min": 0.7},
            {"metric": "ok", "kind": "non_inferiority", "margin": 0.01},
        ],
        system={"config": {}, "name": HOSTILE},
        evaluators=[{"type": "exact_match", "criterion": "ok", "field": "label"}],
        slices=["metadata.team"],
        predictive={"positive": "SECRET_a"},
    )
    for wrong in ("1 2", "2 5 6"):
        project.write("SECRET_file.txt", wrong)
        project.cli("run", expect=0)
    return project


def report(project, *args):
    project.call("report", *args, "--html", "report.html", expect=0)
    return (project.path / "report.html").read_text("utf-8")


@pytest.mark.parametrize("names", [["latest"], ["latest", "latest~1"]])
def test_report_holds_no_content_unless_asked(two_runs, names):
    bare, full = report(two_runs, *names), report(two_runs, *names, "--include-content")
    assert "SECRET" not in bare
    assert "team: common" in bare
    assert two_runs.inspect()["head"] in bare
    for content in ("SECRET_rare", "SECRET_file.txt", "SECRET needle5.", "SECRET_a"):
        assert content in full


def test_report_states_the_verdict_and_describes_the_classifier(two_runs):
    html = report(two_runs)
    assert "The evidence supports release" in html
    assert "It measured <b>94.9%</b>" in html
    assert "<b>4</b>Did not pass" in html
    assert re.findall(r'class="shade\d [^"]*">(\d+)', html)[:4] == ["27", "2", "1", "29"]
    assert re.search(r"(?s)<h3>Calibration</h3>.*Scored.*% to .*%</th><td[^>]*>\d+<", html)


def test_recorded_comparison_and_bundles_give_the_same_verdict(two_runs, project):
    name = two_runs.call("compare", "latest", "latest~1", "--json", expect=3).json["id"]
    assert "there is not enough evidence" in report(two_runs, name[:15])
    two_runs.policy({"metric": "ok", "kind": "superiority"}, file="other.yaml")
    again = report(two_runs, name[:15], "--policy", "other.yaml")
    assert "higher than the baseline" in again
    assert "More cases like these would not make it pass" in again
    two_runs.policy({"metric": "ok", "kind": "non_inferiority", "margin": 0.03}, file="other.yaml")
    again = report(two_runs, name[:15], "--policy", "other.yaml")
    two_runs.call("plan", re.search(r"oloproof plan (\w+)", again)[1], expect=0)
    for run, file in (("latest", "new.gz"), ("latest~1", "old.gz")):
        two_runs.call("export", run, "--output", project.path / file, expect=0)
    alone = report(project, "new.gz", "--include-content")
    assert "supports release" in alone
    assert "withheld or erased" in alone
    policy = two_runs.path / "release.yaml"
    assert "there is not enough evidence" in report(project, "new.gz", "old.gz", "--policy", policy)
    assert not (project.path / ".oloproof").exists()


def test_report_never_overwrites_another_kind_of_file(two_runs):
    assert "no web page" in two_runs.call("report", "--html", "cases.jsonl", expect=2).err


@needs_browser
def test_planted_html_stays_text_and_every_case_can_be_searched(two_runs, visit):
    report(two_runs, "--include-content")
    page = visit(two_runs.path / "report.html")
    assert page.locator("img").count() == 0
    assert page.inner_text("h1") == SHOWN
    assert SHOWN in page.inner_text("#explorer-detail")
    page.select_option("[name=show]", "failed:ok")
    lists(page, ["c2", "c5", "c6"])
    page.click(".chip:text('Passed')")
    page.fill("#explorer-search", 'NEEDLE7. onerror="alert')
    lists(page, ["c7"])
    page.go_back()
    page.go_back()
    lists(page, ["c2", "c5", "c6"])
    page.reload()
    lists(page, ["c2", "c5", "c6"])
    page.click("a:text('team: SECRET_rare')")
    lists(page, ["c0", "c2", SHOWN[:48], "c3"])
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


@needs_browser
def test_framed_comparison_shows_broken_and_fixed_cases_side_by_side(two_runs, visit, tmp_path):
    html = report(two_runs, "latest", "latest~1", "--include-content")
    page = visit(two_runs.path / "report.html")
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    (tmp_path / "notebook.html").write_text("<meta charset=utf-8>" + framed(html), "utf-8")
    frame = visit(tmp_path / "notebook.html").frame_locator("iframe")
    frame.locator(".tallies a:text('Broken')").click()
    lists(frame, ["c5", "c6"])
    frame.locator(".case").first.click()
    assert frame.locator(".side > .heading b").all_inner_texts() == ["Candidate", "Baseline"]
    assert frame.locator(".side mark").all_inner_texts() == ["SECRET_a", "SECRET_b"]


@needs_browser
def test_large_report_draws_a_page_of_cases_at_a_time_and_prints_them_all(project, visit):
    project.call("scores", "import", scores(project, "s.jsonl", ok=[False] * 600), expect=0)
    report(project)
    page = visit(project.path / "report.html")
    assert page.inner_text("#explorer-count") == "Showing 50 of 600."
    page.locator("#explorer-more").scroll_into_view_if_needed()
    page.wait_for_selector("text=Showing 100 of 600.")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator(".case").count() == 600
    page.fill("#explorer-search", "c599")
    lists(page, ["c599"])


def test_report_abridges_long_outputs_but_keeps_every_case(project, monkeypatch):
    monkeypatch.setattr(explorer, "OFFLINE_BYTES", 30_000)
    answers = [{"case_id": f"c{n}", "output": "x" * 100_000 + f" end{n}."} for n in range(40)]
    file = scores(project, "s.jsonl", ok=[False] * 40)
    project.call("scores", "import", file, "--answers", project.write("a.jsonl", answers), expect=0)
    html = report(project, "--include-content")
    assert len(html) < 150_000
    assert "some long values are abridged" in html
    assert all(f"end{n}." in html for n in range(40))


def metric(lower, upper, estimate=None):
    counts = dict.fromkeys(("n_total", "n_eligible", "n_observed"), 9)
    found = {"estimate": estimate, "interval": Interval(lower, upper), "method": None}
    return Metric(metric="m", scope="global", type="pass_rate", n_missing=0, **found, **counts)


@pytest.mark.parametrize(
    "asks",
    [
        {"min": 0.1},
        {"max": 0.1},
        {"kind": "superiority"},
        {"kind": "non_inferiority", "margin": 0.1},
        {"kind": "non_inferiority", "margin": 0.1, "direction": "max"},
        {"kind": "equivalence", "margin": 0.1},
    ],
)
def test_bar_lies_in_the_acceptable_zone_exactly_when_the_rule_passes(asks):
    rule, ends = Rule(id="r", metric="m", **asks), [-0.3, -0.2, -0.05, 0.02, 0.05, 0.2, 0.3]
    for lower in [None, *ends]:
        for upper in [None, *(end for end in ends if lower is None or end > lower)]:
            plot = plots.rule_plot(rule, metric(lower, upper), difference=rule.compares)
            inside = plot.zone[0] <= plot.bar.start and plot.bar.end <= plot.zone[1]
            assert inside == (read_interval(rule, lower, upper)[0] is State.PASS), (lower, upper)


def test_macros_draw_a_gate_that_mixes_run_and_comparison_rules_with_no_inline_style():
    rules = (
        Rule(id="floor", metric="m", min=0.5),
        Rule(id="better", metric="m", kind="superiority"),
        Rule(id="unmeasured", metric="other", kind="superiority"),
    )
    decisions = tuple(
        Decision(
            rule_id=rule.id,
            metric=rule.metric,
            scope="global",
            state=State.INSUFFICIENT_EVIDENCE,
            reasons=(Reason.workspace_cannot_decide,),
            release_action=Action.BLOCK,
        )
        for rule in rules
    )
    view = View(
        [metric(0.6, 0.9, 0.8)],
        Gate(release_action=Action.BLOCK, exit_code=3, decisions=decisions),
        ReleasePolicy(rules=rules),
        differences=[metric(-0.1, 0.2, 0.05)],
        notes=[HOSTILE],
    )
    calls = "{{ m.verdict(v) }}{{ m.rules(v) }}{{ m.metric_table(v) }}{{ m.trend_plot(v.overall) }}"
    html = environment().from_string('{% import "macros.html" as m %}' + calls).render(v=view)
    assert "It measured <b>80.0%</b>" in html
    assert "It moved by <b>+5.0 points</b>" in html
    assert not re.search(r"<[^>]* (style|on\w+)=|<img|<script", html)
    assert HOSTILE[:48] in unescape(html)


def test_pages_give_units_words_and_figures_and_offer_every_slice(project):
    rows = [
        {"id": f"c{n}", "input": n, "metadata": {"own": f"v{n}"}} | ({"expected": n} if n else {})
        for n in range(250)
    ]
    latency = {"id": "p50", "type": "quantile", "source": "latency_ms", "quantile": 0.5}
    rules = [{"metric": "ok", "min": 0.7}, {"metric": "p50", "max": 60000}]
    project.set_up(rows=rows, rules=rules, metrics=[latency], slices=["metadata.own"])
    printed = project.cli("run", expect=0).out
    assert "judgment 0 hit/249 miss" in printed and "Built-in checks are free" in printed
    html = report(project, "--include-content")
    assert html.count('<option value="slice/metadata.own=') == 250
    words = re.sub(r"(?s)<(script|style).*?</\1>|<[^>]*>", " ", html)
    assert "at most 60000 ms" in words and re.search(r"measured +[\d.]+ ms", words)
    assert not re.search(r"\bRUN\b|no_expected|lower_bound_meets", words)
