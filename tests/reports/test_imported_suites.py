"""An imported file decides only on the suite that it is really about."""

import gzip
import json

import pytest

from oloproof.datasets.ids import content_id
from oloproof.importers.reading import read_scores
from oloproof.importers.suite import fingerprints, results_digest
from oloproof_events.keys import ProjectKey
from report_projects import scores, trusting

KEY = ProjectKey("secret")


def imported(project, *args, expect=0):
    return project.call("scores", "import", *args, expect=expect)


def floor(project, metric="pass", **more):
    return "--policy", trusting(project, {"metric": metric, "min": 0.8} | more)


def deepeval_test(n, name=None, passed=True, metrics=("A",)):
    data = [{"name": metric, "success": passed, "score": float(passed)} for metric in metrics]
    test = {"name": name or f"test_bot[{n}]", "input": f"Question {n}?", "actualOutput": "Yes"}
    return test | {"success": passed, "metricsData": data}


def deepeval(project, tests, file="run.json"):
    return project.write(file, json.dumps({"testCases": list(tests)})).name


def promptfoo_result(n, **more):
    test = {"vars": {"q": f"Question {n}?"}}
    return {"testIdx": n, "success": True, "score": 1, "testCase": test} | more


def promptfoo(project, results, tests, file="out.json"):
    document = {"results": {"results": list(results)}, "config": {"tests": tests}}
    return project.write(file, json.dumps(document)).name


def inspect(project, samples, file="log.json", reductions=None, **spec):
    ids = list(dict.fromkeys(sample["id"] for sample in samples))
    log = {"status": "success", "eval": {"dataset": {"sample_ids": ids}} | spec}
    return project.write(
        file, json.dumps(log | {"samples": samples, "reductions": reductions})
    ).name


def sample(case, epoch=1, scores=None, **more):
    values = {name: {"value": value} for name, value in (scores or {"pass": "C"}).items()}
    return {"id": case, "epoch": epoch, "input": f"Question {case}?", "scores": values} | more


def counts(project, metric="pass"):
    measured = project.metric(metric)
    return measured["estimate"], measured["n_observed"], measured["n_missing"]


@pytest.mark.parametrize("name", ["test_bot[{n}-{k}-10]", "question-{n}", "test_case_{n}{k}"])
def test_deepeval_repeats_are_replicates(project, name):
    tries = ((n, k) for n in range(5) for k in range(1, 11))
    file = deepeval(project, (deepeval_test(n, name.format(n=n, k=k), k > 1) for n, k in tries))
    imported(project, file, "--cases", 5, *floor(project), expect=3)
    assert counts(project) == (pytest.approx(0.9), 5, 0)


def test_deepeval_repeat_that_crashed_is_missing(project):
    tests = (deepeval_test(n, f"test_bot[{n}-{k}-3]") for n in range(40) for k in (1, 2))
    imported(project, deepeval(project, tests), "--cases", 40, *floor(project), expect=3)
    assert counts(project) == (None, 0, 40)


def test_our_table_numbers_its_replicates(project):
    rows = "a,ok,yes,1\na,ok,no,2\nb,ok,yes,2\n"
    imported(project, project.write("s.csv", "case_id,criterion,passed,replicate\n" + rows).name)
    assert counts(project, "ok") == (0.5, 1, 1)


SILENT_FORMS = {
    "deepeval": lambda project: deepeval(project, map(deepeval_test, range(40))),
    "promptfoo lines": lambda p: p.write("o.jsonl", [*map(promptfoo_result, range(40))]).name,
    "promptfoo cut short": lambda p: promptfoo(p, map(promptfoo_result, range(40)), [{}] * 80),
    "inspect with no plan": lambda p: inspect(p, [*map(sample, range(40))], dataset={}),
}


@pytest.mark.parametrize("form", SILENT_FORMS)
def test_file_that_cannot_show_it_is_whole_passes_only_given_its_size(project, form):
    file, policy = SILENT_FORMS[form](project), floor(project)
    assert "--cases N" in imported(project, file, *policy, expect=3).out
    assert "case_count_unknown" in project.call("gate", *policy, expect=3).out
    assert "--cases N" in imported(project, file, file, *policy, expect=2).err
    imported(project, file, "--cases", 40, *policy)
    imported(project, file, "--cases", 80, *policy, expect=3)
    assert counts(project) == (1, 40, 40)
    assert "there are 40 cases" in imported(project, file, "--cases", 39, expect=2).err
    project.call("verify", expect=0)


def test_file_that_lists_its_tests_needs_no_size(project):
    imported(project, scores(project, "s.jsonl", **{"pass": [True] * 40}), *floor(project))
    tests = [{"vars": {"q": ["one"] * 20}}] * 2
    imported(project, promptfoo(project, map(promptfoo_result, range(40)), tests), *floor(project))
    imported(project, inspect(project, [*map(sample, range(40))]), *floor(project))


def test_dataset_or_baseline_gives_the_size(project):
    file, policy = scores(project, "s.jsonl", ok=[True] * 40), floor(project, "ok")
    project.write("d.jsonl", [{"id": f"c{n}", "input": n} for n in range(80)] + [{"input": "x"}])
    imported(project, file, "--dataset", "d.jsonl", *policy, expect=3)
    assert counts(project, "ok") == (1, 40, 41)
    project.call("inspect", "--case", "c79", expect=0)
    imported(project, scores(project, "old.jsonl", ok=[True] * 80), file, *policy, expect=3)
    imported(project, scores(project, "old.jsonl", ok=[False] * 40), file, *policy)


def test_copies_of_an_input_decide_only_as_a_declared_sample(project):
    file = inspect(project, [sample(n, input=f"Question {n % 3}?") for n in range(60)])
    assert "repeated_cases" in imported(project, file, *floor(project), expect=3).out
    imported(project, file, "--repeats", "sampled", *floor(project))


def test_metric_that_outputs_skip_does_not_shrink_the_suite(project):
    tests = (deepeval_test(n, metrics="AB" if n < 40 else "A") for n in range(100))
    new = deepeval(project, tests)
    blocked = imported(project, new, "--cases", 100, *floor(project, "b"), expect=3)
    assert "exclusions_exceed_policy" in blocked.out
    imported(project, new, "--cases", 100, *floor(project, "b", max_excluded_fraction=0.6))
    old = deepeval(project, (deepeval_test(n, metrics="AB") for n in range(100)), "old.json")
    imported(project, old, new, *floor(project), expect=3)
    assert counts(project) == counts(project, "b") == (1, 40, 60)


GRADER_CALL = [{"event": "span_begin", "type": "scorer", "name": "qa"}, {"event": "model"}]


@pytest.mark.parametrize(
    ("scorer", "events", "old", "new"),
    [
        ("match", [], {"options": {"location": "end"}}, {"options": {"location": "any"}}),
        ("model_graded_qa", [], {"model": "a"}, {"model": "b"}),
        ("model_graded_qa", [], *({"model_roles": {"grader": {"model": m}}} for m in "ab")),
        ("own", GRADER_CALL, {"called": "a"}, {"called": "b"}),
    ],
)
def test_inspect_logs_that_were_graded_otherwise_are_refused(project, scorer, events, old, new):
    def log(file, spec):
        calls = [event | {"model": spec.get("called")} for event in events]
        scorers = [{"name": scorer, "score_name": "qa", "options": spec.get("options")}]
        samples = [sample(1, scores={"qa": "C"}, events=calls)]
        return inspect(project, samples, file, scorers=scorers, **spec)

    imported(project, log("old.json", old), log("same.json", old))
    refusal = imported(project, "old.json", log("new.json", new), expect=2).err
    assert "Score both the same way" in refusal


def test_inspect_reducer_is_followed_or_refused_by_name(project):
    samples = [sample(n, k, {"ok": "CCI"[k - 1]}) for n in range(3) for k in (1, 2, 3)]
    samples[-1]["error"] = {"message": "boom"}
    config = {"epochs": 3, "epochs_reducer": ["at_least_3", "max"]}
    reductions = [
        {
            "scorer": "ok",
            "reducer": name,
            "samples": [{"sample_id": n, "value": v} for n in range(3)],
        }
        for name, v in (("at_least_3", 0), ("max", "C"))
    ]
    imported(project, inspect(project, samples, config=config, reductions=reductions))
    assert (counts(project, "ok"), counts(project, "ok.max")) == ((0, 2, 1), (1, 2, 1))
    assert (
        "'at_least_3'" in imported(project, inspect(project, samples, config=config), expect=2).err
    )


@pytest.mark.parametrize(
    ("ends", "cause"), [("a", "from its epochs reducer 'max'"), ("aA", "would both be named")]
)
def test_a_refusal_shortens_a_long_scorer_name(project, ends, cause):
    grades = {"x" * 5000 + end: "C" for end in ends}
    config = {"epochs": 2, "epochs_reducer": ["max"]}
    file = inspect(project, [sample(1, k, grades) for k in (1, 2)], config=config)
    refusal = imported(project, file, expect=2).err
    assert cause in refusal
    assert len(refusal) < 400


def test_inspect_scorers_are_named_as_their_scores_are(project):
    scorers = [{"name": "includes", "score_name": "holds"}, {"name": "match"}, {"name": "match"}]
    samples = [sample(1, scores=dict.fromkeys(["holds", "match", "match1"], "C"))]
    file = inspect(project, samples, scorers=scorers)
    assert list(read_scores(project.path / file).criteria) == ["holds", "match", "match1"]


@pytest.mark.parametrize("template", ["ok_{{topic}}", "ok_{{ topic | lower }}"])
def test_promptfoo_metrics_are_named_as_promptfoo_names_them(project, template):
    def result(n, topic):
        passed, assertion = topic == "a", {"metric": template}
        check = {"pass": passed, "assertion": assertion}
        return promptfoo_result(
            n,
            testCase={"vars": {"n": n, "topic": topic}, "assert": [assertion]},
            namedScores={f"ok_{topic}": passed + 0} | ({} if n else {"brevity": 0.25}),
            gradingResult={"pass": passed, "componentResults": [check]},
        )

    imported(project, promptfoo(project, map(result, range(4), "abab"), [{}] * 4))
    assert (counts(project, "ok_a"), counts(project, "ok_b")) == ((1, 2, 0), (0, 2, 0))
    assert counts(project, "brevity.score") == (0.25, 1, 0)


def test_promptfoo_test_cut_by_the_time_limit_counts_once(project):
    errors = "AbortError", "Evaluation exceeded max duration of 9ms"
    cut = [promptfoo_result(1, success=False, failureReason=2, error=error) for error in errors]
    imported(project, promptfoo(project, [promptfoo_result(0), *cut], [{}] * 2))
    assert counts(project) == (1, 1, 1)


def test_ids_that_give_content_away_are_keyed(project):
    files = {
        content_id(["Question 1?", None]): deepeval(project, [deepeval_test(1)]),
        content_id([{"q": "Question 1?"}, None]): promptfoo(project, [promptfoo_result(1)], None),
        "question-1": deepeval(project, [deepeval_test(1, "question-1")], "named.json"),
        "Patient 12345": inspect(project, [sample("Patient 12345", input="Is patient 12345 ill?")]),
    }
    for guessable, file in files.items():
        imported(project, file)
        project.call("export", "--output", "run.gz", expect=0)
        assert guessable.encode() not in gzip.decompress((project.path / "run.gz").read_bytes())


def test_fingerprints_are_those_of_format_1(project):
    read = read_scores(project.path / promptfoo(project, [promptfoo_result(1)], None))
    name = content_id([{"q": "Question 1?"}, None])
    grading = '[null,null,{"provider":null,"rubricPrompt":null},null]'
    facts = f'["{name}",{{"q":"Question 1?"}},null,{grading}]'
    assert fingerprints(read, [read], KEY) == [KEY.digest(facts.encode())]


def test_identity_follows_the_results_and_not_the_file(project):
    tests = [deepeval_test(n) for n in range(3)]
    variants = tests, tests[::-1], [*tests[:2], deepeval_test(2, passed=False)]
    files = (deepeval(project, one, f"{n}.json") for n, one in enumerate(variants))
    first, same, other = (results_digest(read_scores(project.path / f), KEY) for f in files)
    assert first == same != other
