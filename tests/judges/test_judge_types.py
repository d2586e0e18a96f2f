"""What each type of judge reads, how it decides, and which settings it refuses."""

import re
from types import SimpleNamespace

import msgspec
import pytest

from oloproof import current_case, evaluate, system
from oloproof.config.plan import plain_version
from oloproof.evaluators import (
    Cascade,
    CitationSupportJudge,
    GroundednessJudge,
    ModelClassifier,
    ProbabilityJudge,
    RubricJudge,
)
from oloproof.evaluators.base import Setup
from provider_mocks import (
    Fault,
    chat_judge,
    judge_server,
    probability_judge,
    rubric_judge,
    tei_server,
)

UNUSED = SimpleNamespace(url="http://127.0.0.1:1")
"""For settings that are only read: nothing is ever sent to it."""
CHOICE = {"form": "choice", "options": {"calm": None, "curt": "too short", "rude": None}}


def echo(value):
    return value


def outcomes(judge, inputs, target=echo, expected=None):
    rows = [{"id": f"c{n}", "input": v, "expected": expected} for n, v in enumerate(inputs)]
    result = evaluate(system=target, dataset=rows, evaluators=[judge])
    judgments = [next(iter(case.judgments.values())) for case in result.cases()]
    return [j.outcome.passed if j.outcome else j.status for j in judgments], judgments


def cascade(server, **fields):
    stages = {"first": probability_judge(server), "then": rubric_judge(server, model="large")}
    return {"type": "cascade", "criterion": "ok", "escalate_between": [0.3, 0.7], **stages} | fields


def classifier(server, **fields):
    place = {"model": "tiny-nli", "base_url": server.url, "label": "entailment"}
    return {"type": "model_classifier", "criterion": "ok", **place, **fields}


@system(records=["context/v1", "citations/v1"])
def grounded(texts):
    if texts != "no context":
        items = [{"doc_id": "d", "chunk_id": str(n), "text": t} for n, t in enumerate(texts)]
        dropped = [{"doc_id": "x", "text": "never shown", "reason": "top_k"}]
        current_case().context({"items": items, "dropped": dropped})
    current_case().citations(["d#0"])
    return "Paris"


@pytest.mark.parametrize("kind", ["groundedness_judge", "citation_support_judge"])
def test_a_passage_judge_sees_the_context_and_never_passes_an_empty_one(project, kind):
    seen = []
    inputs = [["It is Paris."], [""], [], [None], "no context"]
    with judge_server(lambda asked: seen.append(asked) or True) as server:
        found, _ = outcomes(chat_judge(server, kind), inputs, grounded, expected="the reference")
    assert found == [True, False, False, "ERROR", "ERROR"]
    [asked] = seen
    assert asked.data["passages"] == [{"number": 1, "id": "d#0", "text": "It is Paris."}]
    assert asked.data.get("citations") == (["d#0"] if "citation" in kind else None)
    assert "the reference" not in asked.prompt and "never shown" not in asked.prompt


@pytest.mark.parametrize(
    ("fields", "odds", "expected"),
    [
        (
            {"min_probability": 0.6},
            [
                {"Yes": 0.3, " yes.": 0.3, "NO": 0.4},
                {"yes": 0.5, "no": 0.4},
                {"yes": 0.4, "I": 0.6},
            ],
            [True, False, "ERROR"],
        ),
        (
            {"calibration": {"slope": 1, "intercept": -1, "from_version": "earlier"}},
            [0.74, 0.72, 1.0, 0.0, "a reply without logprobs"],
            [True, False, True, False, "ERROR"],
        ),
        (
            {**CHOICE, "pass_options": ["calm"]},
            [{"A)": 0.6, "B": 0.4}, {"a": 0.4, "C": 0.6}, {"D": 1.0}],
            [True, False, "ERROR"],
        ),
        (
            {"form": "score", "levels": dict.fromkeys("123"), "pass_at_least": "2"},
            [{"A": 0.4, "B": 0.3, "C": 0.3}, {"A": 0.6, "C": 0.4}],
            [True, False],
        ),
    ],
)
def test_a_probability_judge_adds_up_the_passing_answers(project, fields, odds, expected):
    with judge_server(lambda asked: odds[asked.data["input"]]) as server:
        found, _ = outcomes(probability_judge(server, **fields), range(len(odds)))
    assert found == expected
    assert len(server.requests) == len(odds)


def test_a_cascade_escalates_only_inside_its_band_and_never_falls_back(project):
    shares = [0.9, 0.7, 0.3, 0.29, Fault(400), 0.6]

    def answer(asked):
        case = asked.data["input"]
        if asked.body["model"] == "large":
            return Fault(400) if case == 5 else shares[case] < 0.5
        return shares[case]

    with judge_server(answer) as server:
        found, judgments = outcomes(cascade(server), range(6))
    assert found == [True, False, True, False, "ERROR", "ERROR"]
    assert [j.explanation["route"] for j in judgments[:2]] == ["first", "escalated"]
    assert len(server.requests) == 9


def test_a_classifier_scores_a_pair_whole_and_asks_once_which_model_is_served(project):
    def scores(pair):
        if pair[1] == "long":
            return Fault(422, "too many tokens", "Validation")
        return {"other": 0.9} if pair[1] == "odd" else {"entailment": float(pair[1]), "no": 0.6}

    with tei_server(scores) as server:
        inputs = ["0.5", "0.49", "long", "odd", 7]
        judge = classifier(server, min_score=0.5, premise="expected.source")
        found, _ = outcomes(judge, inputs, expected={"source": "a fact"})
        assert found == [True, False, "ERROR", "ERROR", "ERROR"]
        assert [request[1] for request in server.requests] == ["/info"] + ["/predict"] * 4
        assert all(b'"truncate":false' in request[3] for request in server.requests[1:])
        assert outcomes(judge, ["0.5"])[0] == ["NOT_APPLICABLE"]


def test_a_classifier_s_maximum_is_strict_and_another_model_is_not_believed(project):
    with tei_server(lambda text: {"entailment": float(text)}) as server:
        assert outcomes(classifier(server, max_score=0.5), ["0.5", "0.4"])[0] == [False, True]
        found, judgments = outcomes(classifier(server, max_score=0.5, model="big"), ["0.4"])
    assert found == ["ERROR"]
    assert "serves 'tiny-nli'" in judgments[0].error.message


def test_a_stored_declaration_gives_the_same_judge_back(project):
    def ready(settings):
        text_judges = RubricJudge | GroundednessJudge | CitationSupportJudge
        judges = text_judges | ProbabilityJudge | Cascade | ModelClassifier
        return msgspec.convert(settings, judges).resolved(Setup(project.path))

    choice = probability_judge(UNUSED, **CHOICE, pass_options=["calm"])
    others = [cascade(UNUSED), classifier(UNUSED, min_score=0)]
    for settings in [choice, chat_judge(UNUSED, "groundedness_judge"), *others]:
        stored = msgspec.json.decode(msgspec.json.encode(ready(settings).declaration()))
        assert plain_version(ready(stored)) == plain_version(ready(settings))
    reordered = choice | {"options": dict(reversed(CHOICE["options"].items()))}
    assert plain_version(ready(reordered)) != plain_version(ready(choice))


MISTAKES = {
    "say what passes": chat_judge(UNUSED, "rubric_judge"),
    "not both": rubric_judge(UNUSED, rubric_file="a.md"),
    "rubric is blank": rubric_judge(UNUSED, rubric_text=" "),
    "no such file": chat_judge(UNUSED, "rubric_judge", rubric_file="a.md"),
    "not an address": rubric_judge(UNUSED, base_url="localhost:8080"),
    "Never write the key": rubric_judge(UNUSED, api_key_env="sk-CANARY"),
    "no token probabilities": probability_judge(UNUSED, provider="anthropic"),
    "needs `pass_options`": probability_judge(UNUSED, **CHOICE),
    "goes with `form: score`": probability_judge(UNUSED, pass_at_least="good"),
    "Did you mean 'calm'": probability_judge(UNUSED, **CHOICE, pass_options=["calmm"]),
    "every answer": probability_judge(UNUSED, **CHOICE, pass_options=["calm", "curt", "rude"]),
    "lies outside": cascade(UNUSED, escalate_between=[0.6, 0.9]),
    "criterion of its cascade": cascade(UNUSED, criterion="other"),
    "exactly one of": classifier(UNUSED),
    "starts at input": classifier(UNUSED, min_score=0.5, text="answer"),
}


@pytest.mark.parametrize("words", MISTAKES)
def test_a_mistake_in_a_judge_is_named_with_its_line(project, words):
    project.set_up(evaluators=[MISTAKES[words]])
    done = project.call("run", "--estimate", expect=2)
    assert re.search(r"oloproof.yaml:\d+", done.err) and words in done.err
    assert "CANARY" not in done.text
