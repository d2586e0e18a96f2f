"""Spans to import, and the rows that are made of them."""

import json

from fuzz_traces import request, span

import oloproof

AGENT, TOOL = ({"openinference.span.kind": kind} for kind in ("AGENT", "TOOL"))


def served(trace, question=None, *, tools=(), talk=None, reply="Yes", **more):
    """The spans of one request: its root, then its tool calls."""
    said = {"input.value": question or f"q{trace}", "output.value": reply, "session.id": talk}
    root = span(trace, 1, 0, AGENT | {key: text for key, text in said.items() if text}, **more)
    steps = (span(trace, at, 1, TOOL | {"tool.name": name}) for at, name in enumerate(tools, 2))
    return [root, *steps]


def imported(project, spans, service="bot"):
    return oloproof.import_traces(project.write("traces.jsonl", [request(spans, service)]))


def sampled(project, size=1000, **options):
    """The sample, and its rows by the number of their trace."""
    sample = oloproof.sample_traces(size, "s.jsonl", overwrite=True, **options)
    rows = map(json.loads, (project.path / "s.jsonl").read_text("utf-8").splitlines())
    return sample, {int(row["id"], 16): row for row in rows}
