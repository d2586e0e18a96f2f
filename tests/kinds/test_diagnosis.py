import asyncio
import json

import pytest
from diagnosis_audit import CHECK, Planted, model_judge, trial

from model_apps import ask, client
from oloproof import ConfigError, adiagnose, diagnose, evaluate, list_runs, rag_system
from provider_mocks import Fault, judge_server, rubric_judge


@pytest.mark.parametrize(("noise", "least"), [(0, 1), (0.1, 0.9), (0.3, 0.9)])
def test_planted_faults_are_put_at_their_stage(project, noise, least):
    diagnosis, right = trial(Planted(1, 120, noise))
    assert len(diagnosis.findings) > 50
    assert right >= least * len(diagnosis.findings)
    assert bool(diagnosis.at("unstable")) == bool(noise)


def test_planted_faults_are_found_through_a_model_judge(project):
    with model_judge() as server:
        diagnosis, right = trial(Planted(2, 60, 0.2), rubric_judge(server))
    assert right >= 0.9 * len(diagnosis.findings) > 20


def test_only_the_calls_that_are_needed_are_made_and_only_once(project):
    system = Planted(3, 40)
    with model_judge() as server, judge_server() as content:
        evaluators = [rubric_judge(server), rubric_judge(content, criterion="polite")]
        run = evaluate(system=system, dataset=system.rows(), evaluators=evaluators)
        first = diagnose(run, system=system, evaluators=evaluators)
        expected = {"none": 1, "spare": 1, "misread": 2}
        assert system.calls == {n: expected.get(f, 3) for n, f in enumerate(system.faults)}
        assert first.calls.control + first.calls.gold == system.calls.total() - 40
        # An answer that the judge has seen before costs nothing, but for checking its model.
        assert first.calls.judge == len(server.requests) - 40 <= len(first.at("retrieval")) + 2
        assert len(content.requests) == 40
        paid, runs = (system.calls.total(), len(server.requests)), len(list_runs())
        second = asyncio.run(adiagnose(run, system=system, evaluators=evaluators))
        assert (system.calls.total(), len(server.requests)) == paid
    assert (second.findings, second.calls.control, len(list_runs())) == (first.findings, 0, runs)


def test_a_judge_is_asked_only_about_the_cases_that_failed_it(project):
    system = Planted(3, 20)
    rude = system.faults.index("missed")
    with judge_server(lambda asked: asked.data["input"] != rude) as server:
        evaluators = [CHECK, rubric_judge(server, criterion="polite")]
        run = evaluate(system=system, dataset=system.rows(), evaluators=evaluators)
        assert str(rude) in diagnose(run, system=system, evaluators=evaluators).at("both")
        assert 1 <= len(server.requests) - 20 <= 2
        narrow = diagnose(run, system=system, evaluators=evaluators, criteria=["ok"])
    assert str(rude) in narrow.at("retrieval")
    assert (narrow.calls.control, narrow.calls.gold) == (0, 0)
    project.call("verify", expect=0)


def test_a_budget_stops_it_and_the_next_call_does_only_the_rest(project):
    system = Planted(3, 40)
    given = {"system": system, "evaluators": [CHECK], "concurrency": {"system": 1}}
    run = evaluate(dataset=system.rows(), **given)
    failed = sum(fault not in ("none", "spare") for fault in system.faults)
    stopped = diagnose(run, budget={"model_calls": failed + 2}, **given)
    assert (stopped.finished, stopped.calls.control, stopped.calls.gold) == (False, failed, 2)
    rest = diagnose(run, **given)
    assert (rest.finished, rest.calls.control, rest.at("undetermined")) == (True, 0, [])
    assert max(system.calls.values()) == 3


def test_a_judge_that_fails_decides_nothing_and_is_asked_again_next_time(project):
    system, broken = Planted(3, 12), []

    def judge(asked):
        return Fault(400) if broken else "<" in asked.data["output"]

    with judge_server(judge) as server:
        given = {"system": system, "evaluators": [rubric_judge(server)]}
        run = evaluate(dataset=system.rows(), **given)
        broken.append(True)
        first = diagnose(run, **given)
        broken.clear()
        second = diagnose(run, **given)
    assert not first.at("retrieval") and second.at("retrieval")
    assert {f.cause for f in first.findings if f.case_id in second.at("retrieval")} == {
        "try_failed"
    }


def test_a_passage_with_a_credential_in_it_is_not_paid_for_twice(project, monkeypatch):
    monkeypatch.setenv("INDEX_API_KEY", "0123456789abcdef0123")
    system = Planted(3, 12)
    given = {"system": system, "evaluators": [CHECK]}
    run = evaluate(dataset=system.rows(), **given)
    corpus = {f"d{n}": f"<{n}> 0123456789abcdef0123" for n in range(12)}
    assert diagnose(run, corpus=corpus, **given).calls.gold
    assert not diagnose(run, corpus=corpus, **given).calls.gold
    assert b"0123456789abcdef0123" not in project.store_bytes()


def test_replicates_serve_as_controls(project):
    system = Planted(4, 30, noise=0.3)
    run = evaluate(system=system, dataset=system.rows(), evaluators=[CHECK], replicates=4)
    diagnosis = diagnose(run, system=system, evaluators=[CHECK])
    assert diagnosis.calls.control == 0 < len(diagnosis.at("unstable"))


@rag_system(name="chunks", depth=2, top_k=1, index_version="1")
class Chunks:
    """The input lists the chunks that are retrieved. It answers with the text that it is given."""

    def retrieve(self, names, depth):
        parts = [name.split("#") for name in names.split()]
        found = [{"doc_id": d, "chunk_id": c, "text": f"[{d}{c}]"} for d, c in parts]
        return {"depth": depth, "candidates": found}

    def generate(self, names, context):
        return " ".join(passage.text for passage in context)


def chunk_causes(rows, **options):
    dataset = [
        {"id": str(n), "input": given, "expected": {"answer": answer, "relevant": labels}}
        for n, (given, answer, labels) in enumerate(rows)
    ]
    run = evaluate(system=Chunks(), dataset=dataset, evaluators=[CHECK])
    diagnosis = diagnose(run, system=Chunks(), evaluators=[CHECK], **options)
    return [f"{one.stage} {one.cause}" for one in diagnosis.findings]


def test_the_right_text_comes_from_labels_and_from_other_cases(project):
    assert chunk_causes(
        [
            ("a#1 a#2", "[a2]", [{"doc_id": "a", "chunk_id": "2"}]),
            ("b#1", "[a2]", [{"doc_id": "a", "chunk_id": "2"}]),
            ("a#1 b#1", "[a9]", [{"doc_id": "a", "text": "[a9]"}]),
            ("b#1 a#2", "[a2]", [{"doc_id": "a", "text": "[a2]"}]),
            ("b#1 a#1", "[z1]", ["z"]),
            ("b#2", "[z1]", [{"doc_id": "b", "grade": -1}]),
        ]
    ) == [
        "retrieval top_k",
        "retrieval not_retrieved",
        "retrieval not_retrieved",
        "retrieval top_k",
        "undetermined no_text",
        "undetermined no_labels",
    ]


def test_a_blank_passage_is_no_text_and_new_answers_get_no_score(project):
    rows = [("a#1", "[z1]", ["z"])]
    assert chunk_causes(rows, corpus={"z": [{"text": " "}]}) == ["undetermined no_text"]
    assert chunk_causes(rows, corpus={"z": "[z1]"}) == ["retrieval not_retrieved"]
    assert {run.headline for run in list_runs() if run.diagnoses} == {None}


def test_the_wrong_chunk_of_the_right_document_is_not_blamed_on_the_generator(project):
    rows = [("a#1 b#1", "[a2]", ["a"]), ("b#2", "[nowhere]", ["b"])]
    assert chunk_causes(rows) == ["undetermined part_of_document"] * 2
    corpus = {d: [{"chunk_id": c, "text": f"[{d}{c}]"} for c in (1, 2)] for d in "ab"}
    assert chunk_causes(rows, corpus=corpus) == [
        "retrieval not_retrieved",
        "generation wrong_answer",
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"text": "x"}', "corpus.jsonl:1: the row has no id"),
        ('{"id": "q"}\n{"id": "z", "body": "x"}', "corpus.jsonl:2: the passage has no `text`"),
        ('{"id": "z", "text": 4}', "corpus.jsonl:1: Expected `str | null`"),
        ("{", "corpus.jsonl:1"),
        ("", "corpus.jsonl:1: the corpus has no documents"),
    ],
)
def test_a_malformed_corpus_is_refused_before_any_call(project, content, message):
    with pytest.raises(ConfigError) as refusal:
        chunk_causes([("a#1", "[z1]", ["z"])], corpus=project.write("corpus.jsonl", content))
    assert message in str(refusal.value)
    assert len(list_runs()) == 1


def test_the_sdk_refuses_another_system_or_evaluator(project):
    system = Planted(3, 10)
    run = evaluate(system=system, dataset=system.rows(), evaluators=[CHECK])
    for options, message in [
        ({"system": Chunks(), "evaluators": [CHECK]}, "settings are not those"),
        ({"system": system, "evaluators": [CHECK | {"type": "exact_match"}]}, "'ok' is not that"),
        ({"system": system, "evaluators": [CHECK], "criteria": ["okk"]}, "Did you mean"),
        ({"system": system, "evaluators": [CHECK], "tries": 0}, "from 1 to 20"),
        ({"system": system}, "Give both"),
        ({}, "not made from a project file"),
    ]:
        with pytest.raises(ConfigError, match=message):
            diagnose(run, **options)
    assert system.calls.total() == 10


def test_a_control_is_drawn_afresh_and_no_later_run_replays_it(project):
    replies = iter(["wrong", "<0>"])
    with judge_server(lambda asked: next(replies)) as server:
        api = client(base_url=f"{server.url}/v1", api_key="none")

        @rag_system(name="model", depth=1, top_k=1, index_version="1", replay="always")
        class Asking:
            def retrieve(self, n, depth):
                return {"depth": depth, "candidates": [{"doc_id": "d0", "text": "<0>"}]}

            def generate(self, n, context):
                return ask(api, context[0].text)

        given = {"system": Asking(), "evaluators": [CHECK]}
        rows = Planted(0, 1).rows()
        run = evaluate(dataset=rows, **given)
        diagnosis = diagnose(run, **given)
        assert (diagnosis.at("unstable"), diagnosis.cost.lines[0].input_tokens) == (["0"], 100)
        replies = iter(["wrong"] * 4)  # for the checks of the served model
        for part in ({}, {"cases": ["0"]}):
            evaluate(dataset=rows, **given, **part)
            assert list_runs()[0].headline.estimate == 0


APP = """
    class App:
        def retrieve(self, n, depth):
            found = [{"doc_id": f"d{n}", "text": f"secret-{n}."}] if n % 2 else []
            return {"depth": depth, "candidates": found}

        def generate(self, n, context):
            return context[0].text if context else "no idea"
"""


@pytest.fixture
def blocked(project):
    """Cases 0, 2 and 4 fail, since their passages are never retrieved."""
    rows = [
        {"id": f"c{n}", "input": n, "expected": {"answer": f"secret-{n}.", "relevant": [f"d{n}"]}}
        for n in range(6)
    ]
    rag = {"object": "app:App", "depth": 2, "top_k": 1, "index_version": "1"}
    project.set_up(APP, rows, [{"metric": "ok", "min": 0.3}], {"rag": rag}, evaluators=[CHECK])
    project.write("corpus.jsonl", [{"_id": f"d{n}", "text": f"secret-{n}."} for n in range(6)])
    assert "`oloproof diagnose" in project.cli("run", expect=3).out
    return project.call("runs", "--json").json[0]["run_id"]


def test_a_diagnosis_releases_nothing_and_feeds_no_cache(project, blocked):
    gate = project.call("gate", "--json", expect=3).json["decisions"]
    said = project.cli("diagnose", expect=0).out
    assert "No case retrieved 'd0', 'd2', 'd4'" in said and "Calls: none" in said
    diagnosis = project.cli("diagnose", "--corpus", "corpus.jsonl", "--json", expect=0).json
    assert diagnosis["counts"]["retrieval"] == 3
    again = project.cli("diagnose", "--json", expect=0).json
    assert (again["findings"], again["calls"]["gold"]) == (diagnosis["findings"], 0)
    gold = diagnosis["runs"][-1]
    assert project.metric(run=gold)["estimate"] == 1
    for command in ("gate", gold), ("baseline", "set", gold), ("compare", gold, blocked):
        assert "for a diagnosis" in project.call(*command, expect=2).err
    criterion = project.metric(run=gold)["metric"]
    drawing = "labels", "export", gold, "--criterion", criterion, "--sample", 2
    assert "only chosen cases" in project.call(*drawing, expect=2).err
    assert "oloproof diagnose" in project.cli("resume", gold, expect=2).err
    assert blocked in project.call("inspect").out
    assert project.call("gate", "--json", expect=3).json["decisions"] == gate
    assert 'output: "no idea"' in project.cli("run", "--case", "c0").out
    project.cli("run", expect=3)
    assert project.inspect()["cache"]["execution_hits"] == 6
    assert project.call("gate", "--json", expect=3).json["decisions"] == gate


def test_its_work_is_in_the_log_and_is_erased_with_the_run(project, blocked):
    project.write("index.py", "def find(doc_id): return 'hidden secret-' + doc_id[1:] + '.'")
    gold = project.cli("diagnose", "--corpus", "index:find", "--json", expect=0).json["runs"][-1]
    shown = project.call("inspect", "--case", "c2").out
    assert 0 < shown.index("from the same passages") < shown.index('output: "hidden secret-2."')
    tries = project.inspect("latest", "--case", "c2")["diagnosis"]
    assert [one["gold"] for one in tries] == [False, True]
    project.call("replay", gold)
    project.call("export", gold, "--output", "gold.bundle", expect=0)
    project.call("verify", "gold.bundle", expect=0)
    project.call("erase", blocked, "--case", "c2", "--yes", expect=0)
    assert "secret-2" not in json.dumps(project.inspect(gold, "--case", "c2"))
    assert "secret-4" in json.dumps(project.inspect(gold, "--case", "c4"))
    project.call("verify", expect=0)
    causes = [one["cause"] for one in project.cli("diagnose", "--json").json["findings"]]
    assert causes == ["not_retrieved", "erased", "not_retrieved"]


def test_a_changed_or_unstaged_system_is_refused(project, blocked):
    project.edit("app.py", "no idea", "no clue")
    assert "app.py changed since" in project.cli("diagnose", expect=2).err
    project.set_up(rows=2, rules=[]).cli("run", expect=3)
    assert "system.rag" in project.cli("diagnose", expect=2).err
