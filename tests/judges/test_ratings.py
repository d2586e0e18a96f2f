"""Rating judges, from the reply to a decided rule."""

import json

import pytest

from labelling import give, read, reasons, review, run, validate
from oloproof.errors import ConfigError
from provider_mocks import chat_judge, judge_server

SCALE = {1: "useless", 3: "partly helps", 5: "solves it"}


def deserved(n):
    """What people give case N. The mean is 3.2."""
    return (1, 2, 4, 4, 5)[n % 5]


def rated(project, rate, cases=60, least=2.5, **fields):
    def answer(asked):
        said = rate(asked.data["input"])
        return said if isinstance(said, str) else json.dumps({"rationale": "so", "rating": said})

    with judge_server(answer) as server:
        settings = {"rubric_text": "How helpful is it?", "scale": SCALE, **fields}
        rule = {"id": "mean", "metric": "ok", "min": least}
        return run(project, chat_judge(server, "rating_judge", **settings), cases, rule=rule)


def sheet(project, size, people=deserved):
    (project.path / "sheet.csv").unlink(missing_ok=True)
    project.call("labels", "export", "--sample", size, "--out", "sheet.csv", expect=0)
    return [row | {"rating": people(int(row["input"]))} for row in read("sheet.csv")]


def test_a_mean_rating_decides_once_the_judge_is_validated_on_its_scale(project):
    assert rated(project, deserved).metrics[0].estimate == pytest.approx(3.2)
    assert reasons(project) == ["evaluator_not_validated"]
    assert "rate below 3" in " ".join(project.call("labels", "plan").out.split())
    rows = sheet(project, 60)
    assert "from 1 to 5" in give(project, [rows[0] | {"rating": "3.5"}], expect=2).err
    assert "column named rating" in give(project, [rows[0] | {"passed": "pass"}], expect=2).err
    shown = review(project, "".join(f"{row['rating']}\n" for row in rows), "--sample", 60).out
    assert "5: solves it" in shown
    assert "Agreement within 1" in validate(project).out
    assert reasons(project) == ["lower_bound_meets_minimum"]
    project.call("verify", expect=0)


@pytest.mark.parametrize("rate", [lambda n: 4, lambda n: 3, lambda n: 6 - deserved(n)])
def test_a_constant_or_inverted_judge_is_refused_even_where_most_cases_are_alike(project, rate):
    rated(project, rate, 100)
    give(project, sheet(project, 100, lambda n: deserved(n) if n < 20 else 4))
    assert "NOT met" in validate(project, expect=2).out


def test_a_lenient_judges_bias_is_taken_off_the_mean(project):
    result = rated(project, lambda n: (2, 2, 5, 5, 5)[n % 5], 200, least=3.3)
    assert result.metrics[0].interval.lower > 3.3
    give(project, sheet(project, 200))
    validate(project)
    assert reasons(project) == ["judge_bias_could_change_outcome"]
    assert "0.60 above people's" in " ".join(project.call("gate").out.split())


@pytest.mark.parametrize(
    "reply",
    ['{"rating": 6}', '{"rating": 4.5}', '{"rating": true}', '{"rating": 5} or rating: 1', "5"],
)
def test_a_reply_that_is_off_the_scale_or_unclear_is_missing(project, reply):
    assert rated(project, lambda n: reply, 1).metrics[0].n_missing == 1


def test_labels_on_another_scale_do_not_count(project):
    rated(project, deserved)
    give(project, sheet(project, 60))
    rated(project, deserved, scale={1: "useless", 10: "perfect"})
    assert validate(project, "--json", "--run", "latest", expect=2).json["validation"] is None


@pytest.mark.parametrize("scale", [{1: "bad"}, {1: "bad", 100: "good"}, {1: "bad", 5: " "}])
def test_a_scale_needs_two_described_levels_up_to_ten(project, scale):
    with pytest.raises(ConfigError, match="level"):
        rated(project, deserved, scale=scale)


def test_a_scale_is_read_from_yaml_and_its_validation_from_a_file(project):
    def answer(asked):
        return json.dumps({"rating": deserved(asked.data["input"])})

    with judge_server(answer) as server:
        judge = chat_judge(server, "rating_judge", rubric_text="Helpful?", scale=SCALE)
        settings = {"rows": 60, "rules": [{"metric": "ok", "min": 2.5}], "evaluators": [judge]}
        project.set_up(**settings).cli("run", expect=3)
        give(project, sheet(project, 60))
        validate(project, "--out", "validation.json")
        project.env["OLOPROOF_HOME"] = str(project.path / "ci")
        project.set_up(**settings, validations=["validation.json"]).cli("run", expect=0)
    project.edit("validation.json", '"judge": 1,', '"judge": 5,')
    project.call("verify", "validation.json", expect=1)
