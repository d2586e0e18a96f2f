"""A command that fails leaves no earlier result in the files that it was to write."""

import os

import pytest
from junitparser import JUnitXml

from harness import posix_only, wait_until
from report_projects import scores, trusting


def failures(project):
    return JUnitXml.fromfile(str(project.path / "gate.xml")).failures


@pytest.fixture
def green(project):
    policy = trusting(project, {"metric": "ok", "min": 0.5})
    file = scores(project, "s.jsonl", ok=[True] * 20)
    project.call(
        "scores", "import", file, "--cases", 20, "--policy", policy, "--junit", "gate.xml", expect=0
    )
    assert failures(project) == 0
    return project


@pytest.mark.parametrize(
    "command",
    [
        ["run"],
        ["resume"],
        ["gate", "no_such_run"],
        ["gate", "--no-such-option"],
        ["compare"],
        ["gate", "--json", "--summary", "markdown"],
        ["compare", "latest", "latest"],
        ["scores", "import", "absent.jsonl"],
    ],
)
def test_a_refused_command_replaces_a_green_junit_file(green, command):
    green.call(*command, "--junit", "gate.xml", expect=2)
    assert failures(green) == 1
    green.call(*command, "--junit", "new.xml", expect=2)
    assert sorted(path.name for path in green.path.glob("*.xml*")) == ["gate.xml"]


def test_a_failed_report_replaces_the_page(green):
    green.call("report", "--html", "r.html", expect=0)
    green.call("report", "no_such_run", "--html", "r.html", expect=2)
    text = (green.path / "r.html").read_text("utf-8")
    assert "Nothing was decided" in text and "supports release" not in text


def test_a_killed_run_leaves_a_failing_junit_file(green):
    green.set_up("import pathlib, time\ndef answer(n): pathlib.Path('in').touch(); time.sleep(60)")
    with green.start("run", "--junit", "gate.xml") as process:
        try:
            wait_until((green.path / "in").exists)
        finally:
            process.kill()
    assert failures(green) == 1


@posix_only
def test_a_link_is_written_through(green):
    os.symlink("gate.xml", green.path / "link.xml")
    green.call("gate", "no_such_run", "--junit", "link.xml", expect=2)
    assert (green.path / "link.xml").is_symlink() and failures(green) == 1
