"""Files of OTLP into the store, and out of it again."""

import gzip
import json
import random
import sys
import typing

import pytest
from fuzz_traces import REQUESTS, framed, protobuf, request, span
from msgspec import inspect

import oloproof
from oloproof.store.project import ProjectStore
from oloproof_events.storage.store import Store
from oloproof_events.traces import SpansReceived
from oloproof_projections.journal.traces import trace_streams
from trace_files import AGENT, TOOL, imported, served


def everything():
    return [oloproof.get_trace(trace.trace_id) for trace in oloproof.list_traces()]


def test_every_encoding_gives_the_same_traces(project, tmp_path, monkeypatch):
    lines = "".join(json.dumps(one) + "\n" for one in [*REQUESTS, {"resourceLogs": []}]).encode()
    whole = {"resourceSpans": [group for one in REQUESTS for group in one["resourceSpans"]]}
    files = {
        "a.jsonl": lines,
        "b.json": b"\n" + json.dumps(whole, indent=2).encode(),
        "c.jsonl.gz": gzip.compress(lines),
        "d.pb": protobuf(),
        "e.bin.gz": gzip.compress(framed()),
    }
    stores = []
    for name, data in files.items():
        monkeypatch.setenv("OLOPROOF_HOME", str(tmp_path / name))
        (project.path / name).write_bytes(data)
        assert oloproof.import_traces(name).spans == 5
        stores.append(everything())
    assert all(traces == stores[0] for traces in stores)
    assert [(t.input, t.output, t.conversation) for t in stores[0]][1] == ("Café?", "Yes", "s")


def test_neither_order_nor_repeats_change_a_sample(project, tmp_path, monkeypatch):
    spans = [one for n in range(1, 20) for one in served(n, tools=["a", "b", "c"][: n % 4])]
    rng, samples = random.Random(1), set()
    for attempt in range(4):
        monkeypatch.setenv("OLOPROOF_HOME", str(tmp_path / str(attempt)))
        sent = spans + rng.choices(spans, k=20 * attempt)
        rng.shuffle(sent)
        counts = [imported(project, sent[at::3]) for at in range(3)]
        assert sum(count.spans for count in counts) == len(spans)
        assert sum(count.duplicates for count in counts) == 20 * attempt
        oloproof.sample_traces(10, "s.jsonl", seed=3, overwrite=True)
        samples.add((project.path / "s.jsonl").read_text())
    assert len(samples) == 1


@pytest.mark.parametrize(
    ("bad", "said"),
    [
        ('{"resourceSpans": [', "t.jsonl:2: the row's JSON is malformed"),
        ('{"resource_spans": []}', "no `resourceSpans`"),
        (json.dumps(request([span(2, 1, 0, {}, traceId="abc1")])), "no valid trace id"),
        (json.dumps(request([span(2, 1, 0, {}, status={"code": "Error"})])), "status code"),
        (json.dumps(request([span(2, 1, 0, {}, status={"code": 13})])), "status code"),
    ],
)
def test_a_faulty_line_is_named_and_nothing_is_imported(project, bad, said):
    project.write("t.jsonl", json.dumps(request(served(1))) + "\n" + bad)
    refusal = project.call("traces", "import", "t.jsonl", expect=2).err
    assert "t.jsonl:2" in refusal and said in refusal
    assert oloproof.list_traces() == []


def test_protobuf_without_the_extra_says_how_to_get_it(project, monkeypatch):
    (project.path / "t.pb").write_bytes(protobuf())
    monkeypatch.setitem(sys.modules, "opentelemetry.proto.collector.trace.v1", None)
    monkeypatch.delitem(sys.modules, "oloproof.traces.otlp_protobuf", raising=False)
    assert "oloproof[traces]" in project.call("traces", "import", "t.pb", expect=2).err


def test_an_agents_usage_is_not_added_to_its_model_calls(project):
    usage = {"gen_ai.usage.input_tokens": 10, "gen_ai.usage.output_tokens": 2}
    chat = {"gen_ai.operation.name": "chat", **usage}
    agent = {"gen_ai.operation.name": "invoke_agent"} | {k: 2 * n for k, n in usage.items()}
    imported(
        project, [span(1, 1, 0, agent), *(span(1, *at, chat) for at in [(2, 1), (3, 1), (4, 3)])]
    )
    assert "tokens: 20 in, 4 out" in project.call("traces", "show", "0", expect=0).out


def test_credentials_are_never_stored_and_evidence_is_kept(project):
    key = "sk-" + "MARKa1B2" * 4
    kept = {"key": "PROJ-12345", "code": "password = input('Yours?')", "max_tokens": 1000000}
    attributes = {
        "http.request.header.authorization": ["Token MARK-one"],
        "http.request.header.cookie": "id=MARK-two",
        "url.full": "https://me:MARK3@example.com/v1?api_key=MARK-four",
        "llm.invocation_parameters": json.dumps({"extra_headers": {"x-api-key": "MARK-five5"}}),
        "metadata": {"client_secret": "MARK six"},
        "input.value": json.dumps(kept | {"password": "MARKsword", "text": f"use {key}"}),
    }
    event = {"name": "exception", "attributes": [{"key": "m", "value": {"stringValue": key}}]}
    failed = {"status": {"code": 2, "message": f"bad key {key}"}, "events": [event]}
    imported(project, [*served(1), span(1, 2, 1, TOOL | attributes, **failed)])
    assert b"MARK" not in project.store_bytes()
    assert oloproof.get_trace("0").spans[1].input == kept | {"password": "***", "text": "use ***"}


def test_an_event_holds_no_text():
    kinds = [field.type for field in inspect.type_info(SpansReceived).fields]
    assert not any(isinstance(kind, inspect.StrType | inspect.AnyType) for kind in kinds)
    assert typing.get_type_hints(SpansReceived).keys() == {
        *("at", "trace", "span_ids", "started", "spans", "live")
    }


def test_erased_traces_leave_nothing_behind_and_do_not_come_back(project):
    spans = [one for n in range(1, 7) for one in served(n, f"MARK{n}", talk=f"talk{n // 2}")]
    imported(project, spans)
    with Store(project.path / ".oloproof"):  # which keeps the write-ahead log in being
        project.cli("traces", "erase", "--all", expect=2)
        project.call("traces", "erase", "--conversation", "nobody", "--yes", expect=2)
        assert oloproof.erase_traces(f"{1:032x}", conversations="talk1") == [
            f"{n:032x}" for n in (1, 2, 3)
        ]
        project.call("erase", "--case", f"{4:032x}", "--yes", expect=0)
        project.call("erase", "--category", "label_notes", "--yes", expect=0)
        assert imported(project, spans).erased == 4
        left = project.store_bytes()
        assert [n for n in range(7) if b"MARK%d" % n in left] == [5, 6] and b"talk1" not in left
        assert oloproof.sample_traces(9, "s.jsonl").left_out == {"erased": 4}
        project.call("erase", "--category", "raw_outputs", "--yes", expect=0)
        assert b"MARK" not in project.store_bytes()
    assert "1 day(s) of traces" in project.call("verify", expect=0).out


def test_pruning_removes_only_old_days_and_an_export_has_no_trace(project):
    imported(project, served(1, "MARK"))
    oloproof.evaluate(
        system=lambda n: n,
        dataset=[{"id": "a", "input": 1, "expected": 1}],
        evaluators=[oloproof.evaluators.ExactMatch(criterion="ok")],
    )
    project.call("export", "--output", "run.ndjson", "--include", "raw_inputs", expect=0)
    assert "MARK" not in (project.path / "run.ndjson").read_text()
    for options in ("--keep", 1), ("--older-than", "1d"):
        assert project.call("prune", *options, "--yes", "--json", expect=0).json["traces"] == []
    assert "1 day(s) of traces" in project.call("prune", "--older-than", "0s", "--yes").out
    assert b"MARK" not in project.store_bytes() and oloproof.list_traces() == []
    assert imported(project, served(1)).spans == 1
    project.call("verify", expect=0)


@pytest.mark.parametrize("damage", ["content", "stream", "end"])
def test_dropping_failed_traces_from_the_file_fails_verification(project, damage):
    imported(project, served(1))
    with ProjectStore.of(project.path) as store:
        [stream] = trace_streams(store.journal)
        first = store.end(stream)
        imported(project, [span(2, 1, 0, AGENT, status={"code": 2})])
        if damage == "content":
            store.replace_content(stream, 2, [])
        elif damage == "stream":
            store.remove_streams([stream])
        else:
            store.rewrite(stream, first, [store.block_at(stream, 1)])
    assert stream in project.call("verify", expect=1).out
    assert "fails verification" in project.call("traces", "sample", 5, "--out", "s.jsonl").err
