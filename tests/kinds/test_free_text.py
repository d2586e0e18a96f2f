"""Answers in prose: finding them, reading their numbers, and saying when shapes do not fit."""

import random
from decimal import Decimal
from pathlib import Path

import pytest

from harness import loopback
from oloproof import ConfigError, evaluate
from oloproof.config.plan import Plan
from oloproof.config.project import SuiteSettings
from oloproof.evaluators import ExecutedCase
from oloproof.evaluators.numbers import last_number, read_number
from oloproof.settings.loading import convert_settings
from oloproof.systems.relevance import labels
from oloproof_events.case import Case

MISSING, EXCLUDED = "missing", "excluded"


def outcome(kind, output, expected=None, **settings):
    entry = {"type": kind, "criterion": "ok", **settings}
    [check] = Plan(convert_settings({"evaluators": [entry]}, SuiteSettings), Path()).evaluators
    row = Case("a", "q", expected)
    if check.exclusion(row):
        return EXCLUDED
    verdict = check.verdict(ExecutedCase(row, None, output, expected))
    return MISSING if verdict.error else verdict.score if verdict.passed is None else verdict.passed


@pytest.mark.parametrize(
    ("text", "number"),
    [
        *[("$41.00", 41), ("1,250,000", 1250000), ("18.", 18), ("−7", -7), ("+5", 5), (".5", 0.5)],
        *[("-$5", -5), ("$-5", -5), ("€1.234,50", 1234.5), ("3,5 €", 3.5), ("0,125", 0.125)],
        *[("1 250 000", 1250000), ("1'250.5", 1250.5), ("12,34,567", 1234567), ("12,500", 12500)],
        *[("1.250", 1.25), ("1.250.000", 1250000), ("1e3", 1000), ("1.2 × 10^3", 1200)],
        *[("3/4", 0.75), ("1 1/2", 1.5), ("2½", 2.5), ("1.5 million", 1500000), ("**7**", 7)],
        *[(r"\boxed{1{,}000}", 1000), (r"\frac{1}{4}", 0.25), ("١٢", 12), ("１８", 18)],
        *[("USD 20", 20), ("USD20", 20), ("007", 7), (f"{10**30 + 1:,}", 10**30 + 1)],
    ],
)
def test_a_number_is_read_as_people_write_it(text, number):
    assert outcome("numeric_match", text, number) is True
    assert outcome("numeric_match", text, number + 1) is False
    assert outcome("numeric_match", f"From 3, it is {text} now", number, extract="last_number")


@pytest.mark.parametrize(
    ("text", "number"),
    [
        *[("pages 5-7", 7), ("10 - 3", 3), ("It is 12 m^2", 12), ("6, says GPT-4", 6)],
        *[("2 of H2O", 2), ("1,2,3", 3), ("答案是18。", 18), ("(64)", 64), ("so...5", 5)],
        *[("It is 18, I think", 18), ("5kg", 5), ("2x3", 3), ("2 + 2=-4", -4), ("__8__", 8)],
        *[("at 3:30", None), ("10^3", None), ("v 1.2.3", None), ("3/4/2026", None), ("no", None)],
        *[("on 2026-03-04", None), ("7 in v1.25", 7)],
    ],
)
def test_the_last_number_is_never_part_of_another(text, number):
    written = read_number(last_number(text))
    assert (written and written.readings) == (number and (number,))


def test_a_number_with_two_readings_is_not_guessed():
    for text, number in [("50%", 50), ("50%", 0.5), ("5k", 5), ("5k", 5000), ("(64)", -64)]:
        assert outcome("numeric_match", text, number) == MISSING
    assert outcome("numeric_match", "50%", 7) is False
    assert outcome("numeric_match", "50 %", "50.0%") is True
    assert outcome("numeric_match", "50%", 50, percent="points") is True
    assert outcome("numeric_match", "50%", 50, percent="fraction") is False
    assert outcome("numeric_match", "1,250", 1.25) is False
    for extract in (None, "last_number"):
        comma = {"decimal_mark": "comma", "extract": extract, "expected_extract": extract}
        assert outcome("numeric_match", "1,250", 1.25, **comma) is True
        assert outcome("numeric_match", 1.255, "1,255", **comma) is True


def test_any_grouping_gives_back_the_number():
    rng = random.Random(0)
    for _ in range(500):
        number = Decimal(rng.randrange(-(10 ** rng.randint(1, 25)), 10**9)).scaleb(
            -rng.randrange(5)
        )
        group, point = rng.choice([",.", ".,", " ,", "\u202f,", "'."])
        text = f"{number:,f}".translate({44: group, 46: point})
        mark = "point" if point == "." else "comma"
        assert read_number(last_number(f"After 12 steps: {text}."), mark).readings == (number,)


@pytest.mark.parametrize(
    ("text", "letter"),
    [
        *[("b", "B"), ("**(C)**", "C"), ("B) Paris, not Rome", "B"), ("ANSWER: D", "D")],
        *[("A is wrong. The answer is (c).", "C"), ("**Answer:** A", "A"), (r"\boxed{J}", "J")],
        *[("I think it is B.", "B"), ("The answer is A because", "A"), ("C is correct", "C")],
        *[("A or B", None), ("The answer is A or B", None), ("A) x\nB) y", None), ("Not B", None)],
        *[("The answer is a dog", None), ("A dog barks", None), ("Answer: I don't know", None)],
        *[("A, B, C, D", None), ("A B C D", None)],
    ],
)
def test_a_choice_is_the_one_letter_that_is_given(text, letter):
    passing = [each for each in "ABCDIJ" if outcome("exact_match", text, each, extract="choice")]
    assert passing == [letter] * bool(letter)


ALL = ["case", "space", "punctuation", "articles", "accents"]
FENCED = 'Here:\n```json\n{"a": {"b": 2}, "c": "```"}\n```'


@pytest.mark.parametrize(
    ("kind", "output", "expected", "settings", "result"),
    [
        ("exact_match", FENCED, 2, {"extract": "json", "field": "a.b"}, True),
        ("exact_match", {"t": FENCED}, 2, {"extract": "json", "field": "t.a.b"}, True),
        ("exact_match", {"t": "12"}, "12", {"extract": "json", "field": "t"}, True),
        ("exact_match", "sorry", 2, {"extract": "json"}, False),
        ("exact_match", {"a": 1}, '{"a": 1}', {"expected_extract": "json", "field": "a"}, True),
        ("exact_match", "So 1,000.", "1000", {"extract": "last_number"}, True),
        ("exact_match", "<a>x</a>", "x", {"extract": {"regex": "<a>(.*)</a>"}}, True),
        ("exact_match", {"a": "1"}, 1, {"extract": "last_number"}, MISSING),
        ("exact_match", " The  Café!", "cafe", {"normalize": ALL}, True),
        ("exact_match", "-3.5", "35", {"normalize": ALL}, False),
        ("exact_match", "", "A", {"normalize": ALL}, False),
        ("exact_match", "किला", "कुल", {"normalize": ALL}, False),
        ("exact_match", {"e\u0301": ["e\u0301"]}, {"é": ["é"]}, {}, True),
        ("exact_match", "ok", None, {"value": "ok"}, True),
        ("exact_match", " b", ["a", "b"], {"match": "any"}, True),
        ("exact_match", True, [1], {"match": "any"}, False),
        ("exact_match", "a", [], {"match": "any"}, EXCLUDED),
        ("exact_match", ["a", "b", "c"], ["b", "a"], {"match": "all"}, True),
        ("exact_match", ["a", "b", "c"], ["b", "a"], {"match": "set"}, False),
        ("exact_match", "a, b", ["b", "a"], {"match": "set"}, MISSING),
        ("contains", "A and b", ["a", "B"], {"match": "all", "normalize": ["case"]}, True),
        ("contains", "x", ["", "y"], {"match": "any"}, False),
        ("contains", "x", "?", {"normalize": ["punctuation"]}, EXCLUDED),
        ("contains", "cafe\u0301", "cafe", {}, False),
        ("numeric_match", "7", [3, "7.0"], {"match": "any"}, True),
        ("regex", "e\u0301", None, {"pattern": "^é$"}, True),
        ("regex", "no", None, {"pattern": "x", "pass_if": "no_match", "extract": "json"}, False),
        ("length", "one two", None, {"unit": "words", "max": 1}, False),
        ("length", "e\u0301", None, {}, 1),
        ("token_f1", "in May", ["May", "June"], {"match": "any", "pass_at": 0.6}, True),
        ("token_f1", "in May", ["May", "June"], {"match": "all"}, 0),
        ("token_f1", "12", 12.0, {}, 1),
        ("chrf", {"answer": "x"}, "x", {}, MISSING),
        ("set_f1", "a", ["a"], {}, MISSING),
        ("json_fields", {"a": {"b": 1}, "d": 1}, {"a": {"b": 1, "c": 2}, "d": True}, {}, 1 / 3),
        ("json_fields", '{"a": 1}', {"a": 1}, {}, MISSING),
    ],
)
def test_one_step_lies_between_an_output_and_its_comparison(
    kind, output, expected, settings, result
):
    assert outcome(kind, output, expected, **settings) == result


@pytest.mark.parametrize(
    ("kind", "expected", "fix"),
    [
        *((kind, ["1"], "`match: any`") for kind in ("exact_match", "contains", "rouge_l")),
        ("numeric_match", "so #### 1", "`expected_extract: last_number`"),
        ("token_f1", {"a": "1"}, "`expected_field`"),
        ("set_f1", "a;b", "`split`"),
    ],
)
def test_a_reference_of_another_shape_stops_the_run_with_the_fix(project, kind, expected, fix):
    with pytest.raises(ConfigError, match=fix):
        evaluate(
            system=lambda given: given,
            dataset=[{"id": 1, "input": "1", "expected": expected}],
            evaluators=[{"type": kind, "criterion": "ok"}],
        )


def test_a_run_says_when_outputs_always_differ_in_kind(project):
    project.set_up(
        "def answer(n): return f'{n} apples'",
        rows=[{"id": n, "input": n, "expected": n} for n in range(3)],
        evaluators=[
            {"type": "exact_match", "criterion": "ok"},
            {"type": "numeric_match", "criterion": "bare"},
            {"type": "numeric_match", "criterion": "last", "extract": "last_number"},
            {"type": "contains", "criterion": "wrong", "value": "pears"},
        ],
    )
    said = " ".join(project.cli("run").err.split())
    assert "'ok' could not compare 3 of 3 outputs, and failed them: the output is text, but" in said
    assert "add `extract: last_number`" in said
    assert said.count("could not compare") == 2
    assert project.metric("last")["estimate"] == 1
    [run] = project.call("verify", "--json", expect=0).json["runs"]
    assert run["judgments_repeated"] == 12


def test_relevance_may_be_plain_ids_and_grades_may_be_negative():
    given = labels({"relevant": ["a", 10**20, 3.0, {"doc_id": 7, "grade": -2}]})
    assert [(label.doc_id, label.grade) for label in given] == [
        *[("a", 1), (str(10**20), 1), ("3", 1), ("7", -2)]
    ]
    with pytest.raises(ConfigError, match="malformed"):
        labels({"relevant": [True]})


def test_embeddings_are_cached_priced_and_budgeted_and_need_no_validation(project):
    asked = []

    def embed(request):
        asked.append(request.json["input"])
        data = [
            {"index": index, "embedding": {"cat": [3, 4], "kitten": [4, 3]}.get(text, [-3, -4])}
            for index, text in enumerate(request.json["input"])
        ]
        request.reply({"data": data[::-1], "model": "e", "usage": {"prompt_tokens": 1000}})

    rows = [
        {"id": "near", "input": "cat", "expected": ["car", "kitten"]},
        {"id": "far", "input": "car", "expected": "cat"},
        {"id": "empty", "input": "", "expected": "cat"},
    ]
    with loopback(embed) as server:
        entry = {"type": "embedding_similarity", "criterion": "ok", "match": "any", "model": "e"}
        project.set_up(
            rows=rows,
            rules=[{"id": "floor", "metric": "ok", "min": -0.999}],
            evaluators=[entry | {"provider": "openai_compatible", "base_url": server.url}],
            pricing=[{"model": "e", "input_per_mtok": 100, "output_per_mtok": 0}],
            concurrency={"system": 1, "judge": 1},
        )
        first = project.cli("run")
        assert "$0.2" in first.out and "validat" not in first.out
        assert project.metric()["estimate"] == pytest.approx((0.96 - 1 + 0) / 3)
        project.cli("run", expect=first.code)
        assert sorted(asked) == [["car", "cat"], ["cat", "car", "kitten"]]
        project.call("verify", expect=0)
        project.edit("oloproof.yaml", "pricing:", "budget: {usd: 0.05}\npricing:")
        assert "budget (usd: 0.05) is spent" in project.cli("run", "--no-cache").err
