import io
import re

from oloproof.report.terminal import Terminal
from report_projects import HOSTILE, scores, trusting


def test_hostile_text_reaches_an_ascii_log_short_and_inert(project):
    app = f"""
    def answer(n):
        if n == 0:
            raise ValueError({HOSTILE!r} + "\\n::error::boom \\x9b")
        return {HOSTILE!r} + "é" * (2_000_000 if n == 1 else 1)
    """
    project.set_up(app, 3, [{"id": HOSTILE, "metric": "ok", "min": 0.99}])
    project.env["PYTHONIOENCODING"] = "ascii"
    text = project.cli("run", expect=1).text + project.cli("inspect", "--failures").text
    assert re.fullmatch(r"[\n -~]{1,5000}", text)
    assert "<b>x</b>" in text
    assert "[/x]" in text
    assert not re.search(r"^\s*::", text, re.MULTILINE)


def test_results_fit_in_eighty_columns_with_their_headings(project):
    trusting(project, {"id": "a-rule-with-a-long-name", "metric": "answers_correctly", "min": 0.8})
    file = scores(project, "s.jsonl", answers_correctly=[True] * 400 + [False] * 100)
    project.env["COLUMNS"] = "80"
    text = project.call(
        "scores", "import", file, "--cases", 500, "--policy", "release.yaml", expect=3
    ).text
    text += project.call("runs", expect=0).text
    assert max(map(len, text.splitlines())) <= 80
    assert re.search(r"^Rule +Metric +State$", text, re.MULTILINE)
    assert "Reason: interval_overlaps_threshold" in text
    assert re.search(r"`oloproof plan \w{8}`", text)


def test_table_stays_aligned_where_its_text_must_be_escaped():
    stream = io.TextIOWrapper(io.BytesIO(), "ascii")
    Terminal(stream).table(["Name", "N"], [["日本語", "1"], ["x" * 10**6, "2"], ["a\x1b", "3"]])
    [width] = set(map(len, stream.buffer.getvalue().splitlines()))
    assert width < 400


def test_shell_completes_commands_and_options(project):
    for words, offered in (("oloproof rep", "report"), ("oloproof report --inc", "--include")):
        project.env = {
            "_OLOPROOF_COMPLETE": "complete_bash",
            "COMP_WORDS": words,
            "COMP_CWORD": str(words.count(" ")),
        }
        assert offered in project.cli(expect=0).out
