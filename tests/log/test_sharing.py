import random
import time
import typing

import pytest
from msgspec import inspect

import oloproof
from harness import Project
from oloproof import evaluate
from oloproof.evaluators import ExactMatch, Explained, evaluator
from oloproof_events import run as run_events
from oloproof_events.content import Ref
from oloproof_events.event import ref_fields
from oloproof_events.vocabulary import Category

IN_RUNS = [category for category in Category if category is not Category.label_notes]


def marker(category):
    return f"MARK-{category}-"


@oloproof.system(
    version="1", config={"x": marker("system_config")}, records=["agent_trajectory/v1"]
)
def marked(given):
    if given["n"] == 0:
        raise ValueError(marker("error_detail"))
    step = {
        "index": 1,
        "kind": "tool_call",
        "tool_name": marker("span_names"),
        "result": marker("artifacts"),
    }
    oloproof.current_case().agent_trajectory({"steps": [step]})
    return f"{marker('raw_outputs')}{given['n']}-"


def run_marked():
    mark = marker("raw_inputs")
    return evaluate(
        system=marked,
        dataset=[
            {
                "id": f"c{n}",
                "input": {"n": n, "x": mark},
                "expected": mark,
                "group_id": f"{mark}{n}",
                "metadata": {"who": f"{mark}{n}-"},
            }
            for n in range(4)
        ],
        evaluators=[
            evaluator(criterion="ok")(lambda case: Explained(True, marker("judge_rationales")))
        ],
        slices=["metadata.who", "first_tool"],
        cache="version",
        policy={"rules": [{"id": "r", "metric": "ok", "min": 0.9}]},
    )


def marks_in(data):
    return {category for category in IN_RUNS if marker(category).encode() in data}


def test_a_bundle_holds_each_category_only_when_it_is_included(project):
    result = run_marked()
    recorded = project.inspect()
    assert f"slice/first_tool={marker('span_names')}" in [m["scope"] for m in recorded["metrics"]]
    for include in [[], *([category] for category in IN_RUNS), IN_RUNS]:
        options = [word for category in include for word in ("--include", category)]
        said = project.call("export", "latest", "--output", "b.ndjson", *options, expect=0).out
        assert marks_in((project.path / "b.ndjson").read_bytes()) == set(include)
        assert "label_notes" in said.split("Withheld: ")[1]
        project.call("verify", "b.ndjson", "--head", result.run.head, expect=0)
        replayed = project.call("replay", "b.ndjson", "--json", expect=0).json
        assert (replayed["verdict"], replayed["head"]) == (recorded["verdict"], result.run.head)


def test_erasing_asks_first_then_leaves_nothing_in_any_file(project):
    first, _ = run_marked(), run_marked()
    asked = project.cli("erase", "--case", "c2", input="n\n", expect=2)
    assert "1 raw_outputs" in asked.out
    assert f"{marker('raw_outputs')}2-".encode() in project.store_bytes()
    project.cli("erase", "--case", "c2", input="y\n", expect=0)
    for category in "raw_inputs", "raw_outputs":
        assert f"{marker(category)}2-".encode() not in project.store_bytes()
        assert f"{marker(category)}3-".encode() in project.store_bytes()
    assert "withheld or erased: " in project.call("inspect", "--case", "c2", expect=0).out

    left = marks_in(project.store_bytes())
    assert len(left) >= 6
    for category in sorted(left):
        project.call("erase", "--category", category, "--yes", expect=0)
        left.remove(category)
        assert marks_in(project.store_bytes()) == left
        project.call("verify", expect=0)
    assert project.inspect(first.run.id)["head"] == first.run.head
    first.to_bundle("b.ndjson.gz", include=IN_RUNS)
    project.call("verify", "b.ndjson.gz", expect=0)


def test_erasing_a_run_takes_the_copies_that_the_cache_made(project):
    first, _ = run_marked(), run_marked()
    project.call("erase", first.run.id, "--yes", expect=0)
    assert Category.raw_outputs not in marks_in(project.store_bytes())
    project.call("verify", expect=0)
    project.call("erase", "latest", "--yes", expect=0)
    assert not marks_in(project.store_bytes())


def test_content_can_be_disclosed_later_but_not_once_erased(project, tmp_path):
    result, other = run_marked(), Project(tmp_path / "other")
    other.call("import", result.to_bundle(tmp_path / "bare.ndjson"), expect=0)
    assert not marks_in(other.store_bytes())
    other.call("erase", "--category", "error_detail", "--yes")
    full = result.to_bundle(tmp_path / "full.ndjson", include=IN_RUNS)
    assert "Already here" in other.call("import", full, expect=0).out
    assert marks_in(other.store_bytes()) == set(IN_RUNS) - {Category.error_detail}
    other.call("verify", expect=0)


def test_an_imported_run_is_a_baseline_given_the_key_and_never_a_cache(project, tmp_path):
    project.set_up(system={"version": "1"}).cli("run", expect=0)
    project.call("export", "--output", tmp_path / "main.ndjson.gz", expect=0)
    ci = Project(tmp_path / "ci").set_up(system={"version": "1"})
    ci.policy({"metric": "ok", "kind": "non_inferiority", "margin": 0.2}, file="pairs.yaml")
    ci.cli("run", expect=0)
    assert "another project key" in ci.call("import", tmp_path / "main.ndjson.gz", expect=0).err
    assert "different project keys" in ci.call("compare", "latest", "latest~1", expect=2).err
    ci.env["OLOPROOF_PROJECT_KEY"] = project.call("key").out
    assert "0 hit/30 miss" in ci.cli("run", expect=0).out
    ci.call(
        "compare", "latest", ci.inspect("latest~2")["run_id"], "--policy", "pairs.yaml", expect=0
    )
    assert "never differs from itself" in ci.call("compare", "latest", "latest", expect=2).err


@pytest.mark.parametrize("seed", range(6))
def test_live_replayed_and_imported_results_agree_in_any_finishing_order(project, tmp_path, seed):
    rng = random.Random(seed)
    rows = [
        {
            "id": f"c{n}",
            "input": n,
            "expected": rng.choice([n, n, n, -1, None]),
            "metadata": {"k": rng.randrange(3)},
        }
        for n in range(40)
    ]
    broken, replicates = set(rng.sample(range(40), 4)), rng.choice([1, 1, 3])

    def shuffled(n):
        time.sleep(random.random() / 200)
        oloproof.current_case().usage(input_tokens=n)
        return 1 / (n not in broken) and n + (n % 5 == oloproof.current_case().replicate)

    def run(concurrency):
        return evaluate(
            system=shuffled,
            dataset=rows,
            evaluators=[
                ExactMatch(criterion="ok"),
                evaluator(criterion="size", value_type="score", score_range=(0, 5))(
                    lambda c: c.output / 9
                ),
            ],
            metrics=[
                {"id": "tokens", "type": "quantile", "source": "input_tokens", "quantile": 0.5}
            ],
            slices=["metadata.k"],
            min_slice_support=5,
            replicates=replicates,
            concurrency={"system": concurrency},
            policy={
                "rules": [
                    {"id": "r", "metric": "ok", "min": 0.3},
                    {"id": "s", "metric": "size", "max": 3},
                ]
            },
        )

    serial, live = run(1), run(16)
    assert (live.metrics, live.run.slice_metrics, live.gate) == (
        serial.metrics,
        serial.run.slice_metrics,
        serial.gate,
    )
    other = Project(tmp_path / "other")
    other.call("import", live.to_bundle(tmp_path / "b.ndjson"), expect=0)
    documents = [
        project.inspect(),
        project.call("replay", "--json").json,
        other.call("replay", "--json").json,
    ]
    for document in documents:
        assert [m["estimate"] for m in document["metrics"][:3]] == [
            m.estimate for m in live.metrics
        ]
        assert (document["metrics"], document["verdict"]) == (
            documents[0]["metrics"],
            documents[0]["verdict"],
        )


def test_replay_stops_at_any_event(project):
    result = run_marked()
    events = project.call("log", expect=0).out.splitlines()
    observed = []
    for seq in [*range(1, 12), *range(len(events) - 22, len(events) + 1)]:
        document = project.call("replay", "--at", seq, "--json", expect=0).json
        observed.append(document["metrics"][0]["n_observed"])
        assert document["verdict"]["release_action"] == "BLOCK"
    assert observed == sorted(observed)
    assert (observed[0], observed[-1], document["status"]) == (0, 3, result.run.status)
    project.call("replay", "--at", len(events) + 1, expect=2)


def text_fields(kind, path):
    match kind:
        case inspect.StructType() if kind.cls is not Ref:
            for field in kind.fields:
                yield from text_fields(field.type, f"{kind.cls.__name__}.{field.name}")
        case inspect.UnionType() | inspect.TupleType():
            for part in getattr(kind, "types", None) or kind.item_types:
                yield from text_fields(part, path)
        case inspect.VarTupleType():
            yield from text_fields(kind.item_type, path)
        case inspect.DictType():
            yield from text_fields(kind.key_type, path)
            yield from text_fields(kind.value_type, path)
        case inspect.StructType():
            yield f"ref {path}"
        case inspect.StrType() | inspect.AnyType() | inspect.RawType():
            yield path


def test_every_text_in_a_run_event_is_identity_and_was_decided_on():
    kinds = typing.get_args(run_events.RunEvent)
    found = {name for kind in kinds for name in text_fields(inspect.type_info(kind), "")}
    refs = {f"ref {kind.__name__}.{name}" for kind in kinds for name in ref_fields(kind)}
    identity = """
        RunStarted.run RunStarted.project RunStarted.engine RunStarted.key_id RunStarted.slices
        RunStarted.commit RunStarted.branch Origin.run Source.run SystemInfo.name SystemInfo.version
        EvaluatorInfo.criterion EvaluatorInfo.type EvaluatorInfo.version MetricInfo.id
        EvaluatorInfo.earlier EvaluatorInfo.reads ModelCalled.model ModelCalled.served_model
        MetricInfo.criteria Rule.id Rule.metric Rule.scope Family.id Family.rules CaseListed.id
        SliceListed.public_value ModelUse.served_model TrustCited.trust Validation.served_models
        Metric.metric Metric.scope Decision.rule_id Decision.metric Decision.scope
        Look.run Look.metrics Look.differences RunStarted.name Variant.sweep Variant.by
    """
    assert found == refs | set(identity.split())


def test_a_baseline_made_later_does_not_become_the_latest_run(project, tmp_path):
    project.set_up("def answer(n): return -1").cli("run", expect=1)
    other = Project(tmp_path / "main").set_up()
    other.cli("run", expect=0)
    other.call("export", "--output", tmp_path / "main.ndjson", expect=0)
    project.call("import", tmp_path / "main.ndjson", expect=0)
    project.call("gate", expect=1)
    project.call("gate", "latest~1", expect=0)
    project.edit("oloproof.yaml", "app:answer", "app:other")
    assert "STALE: `system` in oloproof.yaml changed" in project.call("gate", expect=1).out


def test_an_output_never_replaces_a_file_of_another_kind(project):
    run_marked()
    project.write("cases.jsonl", "{}")
    project.policy({"metric": "ok", "min": 0.1})
    for target in "cases.jsonl", ".oloproof/store.sqlite", ".":
        project.call("export", "--output", target, expect=2)
        project.call("gate", "--junit", target, expect=2)
    project.call("verify", expect=0)


def test_erasing_a_case_takes_the_names_of_files_that_came_from_its_input(project):
    def look_up(name):
        return (project.path / f"{name}.txt").exists()

    evaluate(
        system=look_up,
        dataset=[{"id": "a", "input": "MARK-JANE"}],
        evaluators=[ExactMatch(criterion="ok")],
    )
    assert b"MARK-JANE.txt" in project.store_bytes()
    project.call("erase", "--case", "a", "--yes", expect=0)
    assert b"MARK-JANE" not in project.store_bytes()


def test_a_credential_in_an_error_or_in_the_config_is_not_stored(project):
    message = f"sk-{'CANARY' * 4} was refused by redis://:CANARY-3@cache"

    @oloproof.system(config={"api_key": "CANARY-1", "db": "postgres://me:CANARY-2@db/x"})
    def failing(text):
        raise ValueError(message)

    result = evaluate(
        system=failing, dataset=[{"input": 1}], evaluators=[ExactMatch(criterion="ok")]
    )
    assert result.cases()[0].execution.error.message == "*** was refused by redis://***@cache"
    assert b"CANARY" not in project.store_bytes()
