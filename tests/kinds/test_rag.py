import pytest

from oloproof import ConfigError, current_case, evaluate, rag_system, system
from oloproof.evaluators import ExactMatch, HitRate

APP = """
    from pathlib import Path

    class App:
        def retrieve(self, n, depth):
            found = [{"doc_id": f"d{at}"} for at in range(1 + n % 2)]
            return {"depth": depth, "candidates": found}

        def generate(self, n, context):
            Path("prompt.txt").read_text()
            return n
"""


def test_each_stage_runs_again_only_when_what_it_depends_on_changes(project):
    rag = {"object": "app:App", "depth": 3, "top_k": 1, "index_version": "first"}
    project.set_up(APP, rows=6, rules=[], system={"rag": rag})
    project.write("prompt.txt", "Be brief.")

    def misses():
        project.cli("run", expect=0)
        cache = project.inspect()["cache"]
        return cache["retrieve_misses"], cache["generate_misses"]

    assert misses() == (6, 6)
    project.write("prompt.txt", "Be exact.")
    assert misses() == (0, 6)
    project.edit("oloproof.yaml", "top_k: 1", "top_k: 2")
    assert misses() == (0, 3)
    project.edit("oloproof.yaml", "first", "second")
    assert misses() == (6, 0)
    project.call("verify", expect=0)


@rag_system(name="shelf", depth=4, top_k=3, token_budget=2, index_version="1")
class Shelf:
    def retrieve(self, question, depth):
        return {"depth": depth, "candidates": [{"doc_id": name} for name in "abcd"]}

    def count_tokens(self, passage):
        return 1

    def generate(self, question, context):
        return f"draw {current_case().replicate}"


def row(relevant, answer="something else"):
    labels = [{"doc_id": name} for name in relevant]
    expected = {"answer": answer, "relevant": labels}
    return {"id": f"_{relevant}", "input": relevant, "expected": expected}


ANSWER = ExactMatch(criterion="ok", expected_field="answer")


def test_each_replicate_is_generated_afresh(project):
    result = evaluate(
        system=Shelf(), dataset=[row("a", "draw 0")], evaluators=[ANSWER], replicates=2
    )
    assert [case.execution.output for case in result.cases()] == ["draw 0", "draw 1"]
    assert result.metrics[0].n_flaky == 1


def losses(project):
    found = project.inspect("latest", "--failures")
    pairs = zip(found["failures"], found["losses"], strict=True)
    return {case["scenario"]["id"][1:]: lost and lost["stage"] for case, lost in pairs}


def test_failures_say_where_each_case_was_lost(project):
    stages = {
        "a": "generation",
        "c": "token_budget",
        "d": "top_k",
        "z": "not_retrieved",
        "az": "not_retrieved",
        "cdz": "token_budget",
        "": None,
    }
    rows = [*map(row, stages), row("b", "draw 0")]
    evaluate(system=Shelf(), dataset=rows, evaluators=[ANSWER, HitRate(1)])
    assert losses(project) == stages | {"b": "ranking"}
    shown = project.call("inspect", "--failures", "--limit", "5", expect=0).out
    assert "2  cut by the token budget" in shown
    assert "lost: not retrieved (1 of 2 relevant passages in the context)" in shown
    assert "relevant, but not retrieved: z" in project.call("inspect", "--case", "_az").out

    project.call("erase", "--category", "artifacts", "--yes", expect=0)
    assert set(losses(project).values()) == {None}
    project.call("inspect", "--case", "_az", expect=0)


def test_a_black_box_is_not_blamed_for_what_it_did_not_record(project):
    @system(records=["retrieval/v1"])
    def answer(question):
        current_case().retrieval(Shelf().retrieve(question, 4))
        if question == "b":
            current_case().context({"items": [{"doc_id": "a"}]})

    odd = {"id": "_odd", "input": "?", "expected": {"answer": 1, "relevant": "a"}}
    evaluate(system=answer, dataset=[*map(row, "abz"), odd], evaluators=[ANSWER])
    assert losses(project) == {"a": "retrieved", "b": "left_out", "z": "not_retrieved", "odd": None}


def test_labels_that_only_a_slice_reads_are_checked_before_any_call(project):
    rows = [{"id": "odd", "input": "?", "expected": {"relevant": [{"doc": "a"}]}}]
    with pytest.raises(ConfigError, match=r"expected\.relevant is malformed"):
        evaluate(system=Shelf(), dataset=rows, evaluators=[ANSWER], slices=["relevant_position"])
    assert project.call("runs", "--json").json == []
