"""Markdown and JUnit, each read by a parser that is not ours."""

from junitparser import Failure, JUnitXml, Skipped
from markdown_it import MarkdownIt

from oloproof.report.junit import junit
from oloproof.report.markdown import summary
from oloproof.report.views import View
from oloproof_events.policy import NO_POLICY
from oloproof_events.results import Gate
from oloproof_events.vocabulary import Action, Reason
from report_projects import HOSTILE, SHOWN, scores, trusting

RULES = (
    {"id": HOSTILE, "metric": "ok", "min": 0.95},
    {"id": "unsure", "metric": "ok", "min": 0.8},
    {"id": "fine", "metric": "ok", "min": 0.5},
)


def gated(project, *more, rules=RULES, expect=1, **settings):
    project.call(
        "scores", "import", scores(project, "s.jsonl", ok=[True] * 40 + [False] * 10), "--cases", 50
    )
    trusting(project, *rules, **settings)
    return project.call("gate", *more, expect=expect)


def spans(markdown):
    blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown)
    assert not [block for block in blocks if block.type == "html_block"]
    return [span for block in blocks for span in block.children or ()]


def test_markdown_gives_the_verdict_and_keeps_names_as_text(project):
    text = gated(project, "--summary", "markdown").out
    assert text.startswith("## Oloproof: Do not release: the evidence shows a failure")
    assert "| `fine` | **PASS** | `ok` at least 50% | 80.0% [66.2%, 90.0%] |" in text
    assert project.inspect()["head"] in text
    found = spans(text)
    assert [span.content for span in found if span.type == "code_inline"].count(SHOWN) == 2
    assert {span.type for span in found} <= {"text", "code_inline", "strong_open", "strong_close"}


def test_release_that_a_lenient_policy_allows_is_not_called_supported(project):
    text = gated(project, "--summary", "markdown", block_on=[], expect=0).out
    assert "allows release, but not every rule passed" in text
    assert "The policy does not block on this." in text


def test_junit_fails_what_blocks_and_skips_what_is_unsettled_but_allowed(project):
    gated(project, "--junit", "out/gate.xml", block_on=["FAIL"])
    [suite] = JUnitXml.fromfile(str(project.path / "out/gate.xml"))
    results = {case.name: [type(result) for result in case.result] for case in suite}
    assert results == {SHOWN: [Failure], "unsure": [Skipped], "fine": []}
    assert (suite.tests, suite.failures, suite.skipped, suite.errors) == (3, 1, 1, 0)


def test_gate_with_no_decision_still_fails_and_its_notes_stay_text():
    gate = Gate(
        release_action=Action.BLOCK,
        exit_code=3,
        decisions=(),
        reasons=(Reason.workspace_cannot_decide,),
    )
    notes = [HOSTILE, "*a* _b_ ~~c~~ [d](http://e) ``f` <i>\n# g \uffff"]
    view = View([], gate, NO_POLICY, title=HOSTILE, link="http://localhost/a>b) c", notes=notes)
    [suite] = JUnitXml.fromstring(junit(view))
    assert (suite.tests, suite.failures) == (1, 1)
    found = spans(summary(view))
    assert [span.attrs["href"] for span in found if span.type == "link_open"] == [
        "http://localhost/a%3Eb%29%20c"
    ]
    assert not {span.type for span in found} & {"html_inline", "em_open", "s_open", "image"}
    assert not any("@all" in span.content for span in found)
