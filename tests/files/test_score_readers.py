import json
import re

import pytest

from oloproof.errors import ConfigError
from oloproof.importers.alignment import align
from oloproof.importers.inspect_ai import zipfile
from oloproof.importers.native import attach_answers
from oloproof.importers.reading import read_scores
from oloproof.importers.scores import Criterion

HEADER = "case_id,criterion,passed,score,score_min,score_max,judge\n"
TABLE = HEADER + "a,exact,true,,,,\nb,exact,fail,,,,\nc,exact,,,,,\na,tone,,2.5,1,5,m\n"


@pytest.fixture
def read(tmp_path):
    def read(name, content, **options):
        text = content if isinstance(content, str) else json.dumps(content)
        (tmp_path / name).write_text(text, encoding="utf-8")
        return read_scores(tmp_path / name, **options)

    return read


def column(scores, criterion):
    cases = scores.cases.values()
    return [one.values.get(criterion, "n/a") for case in cases for one in case.replicates]


def lines(rows):
    return "\n".join(map(json.dumps, rows))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("s.csv", TABLE),
        ("s.csv", "\ufeffMay\n" + TABLE.replace(",", ";").replace(".", ",").replace("_id", " ID")),
        (
            "s.ndjson",
            lines(
                [
                    {"case_id": "a", "criterion": "exact", "passed": True},
                    {"case_id": "b", "criterion": "exact", "passed": 0},
                    {"case_id": "c", "criterion": "exact", "passed": None},
                    {"case_id": "a", "criterion": "tone", "score": 2.5, "judge": "m"},
                    {"case_id": "b", "criterion": "tone", "score_min": 1, "score_max": 5},
                ]
            ),
        ),
    ],
)
def test_our_form_is_read_with_blanks_and_absent_rows_missing(read, name, content):
    scores = read(name, content)
    assert scores.criteria == {
        "exact": Criterion("binary"),
        "tone": Criterion("score", (1, 5), "m"),
    }
    assert column(scores, "exact") == [True, False, None]
    assert column(scores, "tone") == [2.5, None, None]


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (TABLE + "a,exact,no,,,,", 6, "already has exact on line 2"),
        (TABLE + "d,exact,1,1,,,", 6, "both passed and score"),
        (TABLE + "d,exact,,1,,,", 6, "'passed' on line 2"),
        (TABLE + "d,Exact,1,,,,", 6, "spelling"),
        (TABLE + "d,exact.,1,,,,", 6, "spelling"),
        (TABLE + "d,exact,maybe,,,,", 6, "neither true nor false"),
        (TABLE + "d,tone,,6,,,", 6, "outside 1 to 5"),
        (TABLE + "d,tone,,NaN,,,", 6, "not a number"),
        (TABLE + "d,tone,,2,0,5,", 6, "score_min of tone"),
        (TABLE + "d,tone,,2,,,other", 6, "judge of tone"),
        (TABLE + ",tone,,2,,,", 6, "case_id is empty"),
        (HEADER + "a,tone,,2,,,", 2, "no range"),
        (HEADER + "a,tone,,2,2,2,", 2, "not below"),
        (HEADER + "a,two words,1,,,,", 2, "cannot name a metric"),
        (HEADER + f"a,{'x' * 501},1,,,,", 2, "up to 500 letters"),
        ("case_id,criterion,pased\na,b,1", 1, "Did you mean 'passed'?"),
        (HEADER, 1, "no results"),
    ],
)
def test_a_broken_rule_is_refused_with_its_line(read, text, line, cause):
    with pytest.raises(ConfigError, match=rf"^s\.csv:{line}: .*{re.escape(cause)}"):
        read("s.csv", text)


def test_files_are_aligned_on_the_union_of_their_cases(read):
    old, new = read("old.csv", TABLE), read("new.csv", HEADER + "d,exact,1,,,,\nb,exact,1,,,,")
    align([old, new])
    assert column(old, "exact") == [True, False, None, None]
    assert column(new, "exact") == [None, True, None, True]
    for row, cause in ("z,exact,1,,,,", "shares no case"), ("a,tone,,2,1,5,x", "judge of tone"):
        with pytest.raises(ConfigError, match=cause):
            align([old, read("new.csv", HEADER + row)])


def test_answers_are_attached_to_known_cases(read, tmp_path):
    scores, path = read("s.csv", TABLE), tmp_path / "answers.csv"
    path.write_text("case_id,input,output\nb,Hi,Hello\n")
    attach_answers(scores, path)
    assert (scores.cases["b"].input, scores.cases["b"].replicates[0].output) == ("Hi", "Hello")
    path.write_text("case_id,input\nz,Hi\n")
    with pytest.raises(ConfigError, match=r"answers\.csv:2: s\.csv has no case 'z'"):
        attach_answers(scores, path)


def check(passed, metric=None, broken=False):
    return {"pass": passed, "assertion": {"metric": metric}, "metadata": {"graderError": broken}}


def result(index, *checks, **more):
    success = all(one["pass"] for one in checks)
    return {
        "testIdx": index,
        "testCase": {"vars": {"q": index}},
        "success": success,
        "score": float(success),
        "error": None if success else "An assertion failed",
        "failureReason": 0 if success else 1,
        "response": {"output": "Hi"},
        "gradingResult": {"pass": success, "componentResults": checks},
    } | more


@pytest.mark.parametrize("name", ["out.json", "out.jsonl"])
def test_promptfoo_errors_are_missing_but_failures_are_not(read, name):
    broken, lenient = check(False, "Tone", broken=True), check(True)
    lenient["componentResults"] = [check(False)]
    crashed = {"vars": {}, "assert": [{"metric": "Tone"}]}
    results = [
        result(0, check(True, "Tone")),
        result(1, check(False)),
        result(2, broken),
        result(3, broken, check(False)),
        result(4, broken, lenient, check(False)),
        result(5, success=False, failureReason=2, gradingResult=None, testCase=crashed),
    ]
    content = {"results": {"results": results}} if name == "out.json" else lines(results[::-1])
    scores = read(name, content)
    assert column(scores, "pass") == [True, False, None, False, None, None]
    assert column(scores, "score") == [1, 0, None, None, None, None]
    assert column(scores, "tone") == [True, "n/a", None, None, None, None]
    first = next(iter(scores.cases.values()))
    assert (first.input, first.replicates[0].output) == ({"q": 0}, "Hi")


def test_promptfoo_repeats_are_replicates_and_ids_ignore_position(read):
    once = read("a.jsonl", lines([result(0, testCase={"vars": {"q": 1}})]))
    repeated = [result(n, testCase={"vars": {"q": n // 2}}) for n in range(5)]
    twice = read("b.jsonl", lines(repeated))
    assert twice.replicates == 2
    assert column(twice, "pass") == [True] * 5 + [None]
    assert list(once.cases) == list(twice.cases)[1:2]


def test_several_promptfoo_providers_are_never_pooled(read):
    rows = [result(0, check(bool(n)), promptIdx=n, provider={"id": f"m{n}"}) for n in range(2)]
    with pytest.raises(ConfigError, match=r"1 is 'm0'.*2 is 'm1'"):
        read("out.jsonl", lines(rows))
    assert column(read("out.jsonl", lines(rows), select="1"), "pass") == [False]
    assert column(read("out.jsonl", lines(rows), select="m1"), "pass") == [True]


def sample(case_id, epoch=1, error=None, **values):
    return {
        "id": case_id,
        "epoch": epoch,
        "input": "attachment://x",
        "attachments": {"x": "Hi"},
        "target": "Hello",
        "error": error,
        "scores": {name: {"value": value} for name, value in values.items()},
    }


@pytest.mark.parametrize("archived", [False, True])
def test_inspect_errors_and_unrun_samples_are_missing(read, tmp_path, archived):
    spec = {"dataset": {"sample_ids": [1, 2, 3]}, "config": {"epochs": 2}}
    header = {"status": "cancelled", "results": {}, "eval": spec}
    samples = [
        sample(1, 2, match="I", parts=float("nan"), words="Paris"),
        sample(1, 1, match="C", parts={"grade": "P", "length": 7}),
        sample(2, 1, match="I", error={"message": "boom"}),
    ]
    if archived:
        with zipfile.ZipFile(tmp_path / "log.eval", "w", zipfile.ZIP_ZSTANDARD) as archive:
            archive.writestr("header.json", json.dumps(header))
            for one in samples:
                archive.writestr(f"samples/{one['id']}_epoch_{one['epoch']}.json", json.dumps(one))
        scores = read_scores(tmp_path / "log.eval")
    else:
        scores = read("log.json", header | {"samples": samples})
    assert list(scores.criteria) == ["match", "parts.grade", "parts.length"]
    assert column(scores, "match") == [True, False, None, None, None, None]
    assert column(scores, "parts.grade") == [0.5, None, None, None, None, None]
    assert (scores.replicates, scores.complete) == (2, False)
    assert (scores.cases["1"].input, scores.cases["1"].expected) == ("Hi", "Hello")
    assert "words gave 'Paris'" in scores.notes[-1]


def test_an_inspect_range_is_declared_and_never_guessed(read):
    log = {"status": "success", "eval": {}, "samples": [sample(1, stars=1)]}
    assert read("log.json", log).criteria["stars"] == Criterion("score", None)
    assert read("log.json", log, ranges={"stars": (1, 5)}).criteria["stars"].range == (1, 5)
    with pytest.raises(ConfigError, match="outside 2 to 5"):
        read("log.json", log, ranges={"stars": (2, 5)})


def test_inspect_logs_compare_when_only_one_has_partial_credit(read):
    logs = [
        read(f"{grade}.json", {"eval": {}, "samples": [sample(1, qa=grade), sample(2, qa="I")]})
        for grade in "CP"
    ]
    align(logs)
    assert [log.criteria["qa"] for log in logs] == [Criterion("score", (0, 1))] * 2
    assert repr(column(logs[0], "qa")) == "[1.0, 0.0]"


def test_deepeval_errors_are_missing_unless_another_metric_failed(read):
    good = {"name": "Answer Relevancy", "success": True, "score": 0.9, "threshold": 0.5}
    broken = good | {"success": False, "score": 0, "error": "timeout"}
    bad = {"name": "Bias", "success": False, "score": 0.8, "evaluationModel": "m"}
    metrics = [[good, bad | {"flaky": True}], [broken], [broken, bad], []]
    tests = [
        {"name": f"test_case_{n}", "input": n, "success": n == 0, "metricsData": data}
        for n, data in enumerate(metrics)
    ]
    scores = read("run.json", {"testCases": tests})
    assert column(scores, "pass") == [True, None, False, None]
    assert column(scores, "answer_relevancy.score") == [0.9, None, None, None]
    assert column(scores, "bias") == [False, "n/a", False, None]
    assert scores.criteria["bias.score"] == Criterion("score", (0, 1), "m")
    moved = read("run.json", {"testRunData": {"testCases": [tests[1] | {"name": "test_case_0"}]}})
    assert list(moved.cases) == list(scores.cases)[1:2]


def test_a_file_of_another_tool_than_the_one_named_is_refused(read):
    with pytest.raises(ConfigError, match="not what Inspect writes"):
        read("run.json", {"testCases": []}, tool="inspect")
    with pytest.raises(ConfigError, match="Did you mean 'promptfoo'"):
        read("run.json", {}, tool="promptfu")
