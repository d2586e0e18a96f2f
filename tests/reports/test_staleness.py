"""A page that is written after the run's files or evaluators have changed."""

import labelling


def page(project, *names):
    project.call("report", *names, "--html", "r.html", expect=0)
    return (project.path / "r.html").read_text("utf-8")


def test_page_says_that_files_changed_only_when_one_has(project):
    project.set_up().cli("run", expect=0)
    assert "STALE" not in page(project)
    project.write("app.py", "def answer(n): return 0")
    present, named = page(project), page(project, project.inspect()["run_id"])
    assert "STALE: 1 of its inputs changed since" in present
    assert "Gate: BLOCK (exit 3)" in present
    assert "STALE: this run passed" in named and "Gate: ALLOW (exit 0)" in named


def test_page_follows_a_later_validation_or_retirement_and_says_so(project):
    labelling.run(project, labelling.good, 100)
    assert "decided again" not in page(project)
    labelling.label(project, "--sample", 100)
    labelling.validate(project)
    text = page(project)
    assert "The evidence supports release" in text
    assert "It recorded BLOCK (exit 3)" in text

    labelling.run(project, labelling.good, 100)
    assert "decided again" not in page(project)
    project.call("export", "--output", "run.gz", expect=0)
    project.policy({"metric": "ok", "kind": "non_inferiority", "margin": 0.2})
    runs = [run["run_id"] for run in project.call("runs", "--json").json]
    comparison = project.call("compare", *runs, "--json", expect=0).json["id"]
    assert "decided again" not in page(project, comparison)
    project.call("evaluators", "retire", "ok", "--by", "ana", expect=0)
    for text in page(project), page(project, comparison):
        assert "Do not release" in text
        assert "It recorded ALLOW (exit 0)" in text
    assert "The evidence supports release" in page(project, "run.gz")
