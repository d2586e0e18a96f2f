"""`traces listen`, as a process of its own."""

import gzip
import json
import random
import zlib

import httpx
import pytest
import traces_audit
from fuzz_traces import protobuf, request
from traces_audit import listening

import oloproof
from harness import posix_only, quick_command
from trace_files import sampled, served

JSON = {"Content-Type": "application/json"}
PROTOBUF = {"Content-Type": "application/x-protobuf"}


@pytest.fixture
def client():
    with httpx.Client(trust_env=False, verify=False, timeout=60) as opened:
        yield opened


def body(trace, **options):
    return json.dumps(request(served(trace, **options))).encode()


def test_the_sdks_traces_all_arrive_are_gated_and_become_a_suite(project, monkeypatch):
    traces_audit.send(project.path, 150, batch=37)
    monkeypatch.setattr(traces_audit, "COMMAND", quick_command())
    sample, *_ = traces_audit.gate_a_sample(project.path, 150)
    assert (sample["errors"], sample["groups"]) == (3, 50)


def test_a_killed_listener_loses_nothing_that_it_acknowledged(project):
    acknowledged, _ = traces_audit.kill_repeatedly(project.path, 2, random.Random(0))
    assert acknowledged >= 100


def test_what_is_refused_gets_its_status_and_is_not_stored(project, client):
    good, zipped = body(1), {"Content-Encoding": "gzip"}
    cut = "\\ud83d \U0001f600 \ud83d"  # as JavaScript's limit on a value's length leaves it
    refused = [
        (403, JSON | {"Origin": "https://example.com"}, good),
        (403, JSON | {"Host": "example.com"}, good),
        (415, {"Content-Type": "text/plain"}, good),
        (415, JSON | {"Content-Encoding": "br"}, good),
        (400, JSON, good[:-1]),
        (400, JSON, b"[" * 100_000),
        (400, PROTOBUF, protobuf()[:-1]),
        (400, JSON | zipped, gzip.compress(good)[:-4]),
        (413, JSON | zipped, gzip.compress(b" " * 2**20) * 65),
        (413, JSON, b" " * (2**26 + 1)),
    ]
    with listening(project.path) as listener:
        for status, headers, content in refused:
            reply = client.post(listener.url, content=content, headers=headers)
            assert (reply.status_code, bool(reply.content)) == (status, True), reply.text
        assert client.post(listener.url.replace("traces", "logs"), json={}).status_code == 404
        assert oloproof.list_traces() == []
        for headers, content in (
            (JSON, body(1, reply=cut)),
            (JSON, iter([good[:9], good[9:]])),
            (JSON | {"Content-Encoding": "deflate"}, zlib.compress(good)),
            (PROTOBUF, protobuf(json.loads(good))),
            (JSON, b"{}"),
        ):
            assert client.post(listener.url, content=content, headers=headers).status_code == 200
    stored = [(trace.span_count, trace.output) for trace in oloproof.list_traces()]
    assert stored == [(1, cut[:-1] + "\ufffd")]


def test_a_token_and_a_rate_are_enforced(project, client, monkeypatch):
    refusal = project.cli("traces", "listen", "--host", "0.0.0.0", "--port", 0, expect=2)
    assert "OLOPROOF_TRACES_TOKEN" in refusal.err
    monkeypatch.setenv("OLOPROOF_TRACES_TOKEN", token := "a-token-for-this-test")
    with listening(project.path, "--max-rate", "1") as listener:
        replies = [
            client.post(listener.url, content=body(1), headers=JSON | {"Authorization": given})
            for given in ("Bearer no", *[f"Bearer {token}"] * 6)
        ]
    assert [reply.status_code for reply in replies[:2]] == [401, 200]
    assert (429, "1") in [
        (reply.status_code, reply.headers.get("Retry-After")) for reply in replies
    ]


@posix_only
def test_it_goes_on_through_sampling_erasing_and_pruning(project, client):
    with listening(project.path) as listener:

        def post(spans):
            assert client.post(listener.url, json=request(spans)).status_code == 200

        root, tool = served(1, tools=["delete"])
        post([tool, *served(2, "MARK")])
        with pytest.raises(oloproof.ConfigError, match="2 may still be arriving"):
            sampled(project)
        oloproof.erase_traces(f"{2:032x}")
        post(served(2, "MARK"))
        assert b"MARK" not in project.store_bytes()
        oloproof.prune(older_than="0s")
        post([root])  # it would seem to have called no tool
        with pytest.raises(oloproof.ConfigError, match="1 began in a day that was pruned"):
            sampled(project, settle_s=0)
        listener.terminate()
        assert json.loads(listener.stdout.read()) == {"requests": 3, "spans": 4, "refused": 0}
        assert (listener.wait(), listener.stderr.read()) == (0, "")
    project.call("verify", expect=0)
