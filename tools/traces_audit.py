"""Send traces to `oloproof traces listen` from the OpenTelemetry SDK, and check that none is lost.

    python tools/traces_audit.py [--traces 10000] [--kills 30]

Then a sample of them is gated as recorded outputs, and run as the suite of a new version. Last,
the listener is killed again and again while an app sends, and must keep all that it acknowledged.
"""

import argparse
import json
import logging
import random
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExportResult

from oloproof.store.project import ProjectStore
from oloproof.traces.stored import StoredTraces

COMMAND = str(Path(sys.executable).with_name("oloproof"))
SPANS_IN_A_TRACE = 4
FAILS_ONE_IN = 50
NEW_VERSION = """
from oloproof import current_case, system


@system(records=["agent_trajectory/v1"])
def answer(question):
    step = {"index": 1, "kind": "tool_call", "tool_name": "find_order", "arguments": {}}
    current_case().agent_trajectory({"steps": [step]})
    return f"Order {question.split()[-1]} has shipped."
"""
PROJECT = """
project: audit
dataset: {path: sample.jsonl, repeats: sampled}
system: {name: desk, callable: "app:answer"}
evaluators: [{type: agent_tool_called, tool_name: find_order, criterion: looks_up}]
"""
POLICY = "interval_methods: efficient@1\nrules: [{id: looks-up, metric: looks_up, min: 0.8}]\n"


def oloproof(folder, *arguments, expect=0):
    done = subprocess.run(
        [COMMAND, *map(str, arguments)], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == expect, done.stdout + done.stderr
    return done.stdout


@contextmanager
def listening(folder, *options, port=0):
    """Gives the process, with its `url`. It is killed at the end."""
    command = [COMMAND, "traces", "listen", "--json", "--port", str(port), *options]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=folder, **pipes) as listener:
        try:
            line = listener.stdout.readline()
            assert line, listener.stderr.read()
            listener.url = json.loads(line)["url"]
            yield listener
        finally:
            listener.kill()


class Exporter(OTLPSpanExporter):
    """The real one, which also notes what was acknowledged."""

    def __init__(self, url):
        super().__init__(endpoint=url, compression=Compression.Gzip, timeout=60)
        self.acknowledged = set()

    def export(self, spans):
        result = super().export(spans)
        if result is SpanExportResult.SUCCESS:
            self.acknowledged.update((s.context.trace_id, s.context.span_id) for s in spans)
        return result


class App:
    """An agent that asks a model, calls a tool, and asks again."""

    def __init__(self, url, batch):
        self.exporter = Exporter(url)
        self.provider = TracerProvider(resource=Resource.create({"service.name": "desk"}))
        self.provider.add_span_processor(
            BatchSpanProcessor(self.exporter, max_queue_size=10**6, max_export_batch_size=batch)
        )
        self._span = self.provider.get_tracer("desk").start_as_current_span

    def serve(self, number):
        question, reply = f"Where is order {number}", f"Order {number} has shipped."
        call = {"type": "tool_call", "id": "c1", "name": "find_order", "arguments": {"n": number}}
        usage = {"gen_ai.usage.input_tokens": 20, "gen_ai.usage.output_tokens": 6}
        agent = _attributes("invoke_agent", question, **usage)  # the sum of its model calls
        agent["gen_ai.conversation.id"] = f"talk-{number // 3}"
        with suppress(TimeoutError), self._span("invoke_agent desk", attributes=agent) as root:
            self._chat(question, call)
            tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "find_order"}
            with self._span("execute_tool", attributes=tool | {"gen_ai.tool.call.id": "c1"}):
                pass
            self._chat(question, text := {"type": "text", "content": reply})
            if number % FAILS_ONE_IN == 7:
                raise TimeoutError("the reply came too late")
            root.set_attribute("gen_ai.output.messages", _said("assistant", text))

    def _chat(self, question, part):
        fields = {"gen_ai.usage.input_tokens": 10, "gen_ai.usage.output_tokens": 3}
        fields["gen_ai.output.messages"] = _said("assistant", part)
        with self._span("chat small", attributes=_attributes("chat", question, **fields)):
            pass

    def stop(self):
        self.provider.force_flush(600_000)
        self.provider.shutdown()


def _said(role, part):
    return json.dumps([{"role": role, "parts": [part]}])


def _attributes(operation, question, **more):
    asked = _said("user", {"type": "text", "content": question})
    return {"gen_ai.operation.name": operation, "gen_ai.input.messages": asked, **more}


def stored_spans(folder):
    """Read from their content, and not only from the events."""
    with ProjectStore.of(folder) as store, StoredTraces.of(store) as stored:
        return {
            (int.from_bytes(trace), int(span, 16))
            for trace in stored.entries
            for span in stored.read(trace).received
        }


def send(folder, traces, batch=512):
    """Gives the listener's CPU seconds and memory."""
    with listening(folder) as listener:
        app = App(listener.url, batch)
        for number in range(traces):
            app.serve(number)
        app.stop()
        process = psutil.Process(listener.pid)
        cost = sum(process.cpu_times()[:2]), process.memory_info().rss
    assert len(app.exporter.acknowledged) == traces * SPANS_IN_A_TRACE
    assert stored_spans(folder) == app.exporter.acknowledged
    return cost


def gate_a_sample(folder, size):
    """Gives the sample, and the metrics of the recorded outputs and of the new version."""
    drawn = ("traces", "sample", size, "--out", "sample.jsonl", "--seed", 1, "--settle", 0)
    sample = json.loads(oloproof(folder, *drawn, "--json"))
    assert sample["trajectories"] + sample["errors"] == size and not sample["left_out"]
    check = "{type: agent_tool_called, tool_name: find_order}"
    metrics = []
    for name, text in ("app.py", NEW_VERSION), ("oloproof.yaml", PROJECT), ("release.yaml", POLICY):
        (folder / name).write_text(text)
    for command in ("eval", "sample.jsonl", "-e", check, "--min", 0.8), ("run",):
        run = json.loads(oloproof(folder, *command, "--json").splitlines()[-1])["run_id"]
        metrics += json.loads(oloproof(folder, "inspect", run, "--json"))["metrics"]
    assert [metric["n_missing"] for metric in metrics] == [sample["errors"], 0]
    return sample, *metrics


def kill_repeatedly(folder, kills, rng):
    """Gives how many spans were acknowledged, and how many were sent."""
    logging.getLogger("opentelemetry").setLevel(logging.CRITICAL)
    acknowledged, sent = set(), 0
    for _ in range(kills):
        with listening(folder) as listener:
            apps, stop = [App(listener.url, batch) for batch in (3, 50)], threading.Event()
            served = []

            def keep_serving(apps=apps, stop=stop, served=served):
                while not stop.wait(0.001):
                    served.append(rng.choice(apps).serve(len(served)))

            (thread := threading.Thread(target=keep_serving)).start()
            while not all(app.exporter.acknowledged for app in apps):
                time.sleep(0.01)
            time.sleep(rng.uniform(0, 0.3))
        stop.set()
        thread.join()
        for app in apps:
            app.exporter.shutdown()
            app.provider.shutdown()
            acknowledged |= app.exporter.acknowledged
        sent += len(served) * SPANS_IN_A_TRACE
    assert acknowledged <= stored_spans(folder)
    oloproof(folder, "verify")
    return len(acknowledged), sent


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--traces", type=int, default=10_000)
    parser.add_argument("--kills", type=int, default=30)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        seconds, memory = send(Path(first), options.traces)
        size = sum(file.stat().st_size for file in Path(first).rglob("store.sqlite*"))
        print(
            f"{options.traces:,} traces, none lost. The listener took {seconds:.1f} CPU-seconds "
            f"and {memory / 1e6:.0f} MB, and the store {size / 1e6:.0f} MB."
        )
        sample, *metrics = gate_a_sample(Path(first), min(500, options.traces))
        print(f"A sample of {sample['cases']} has {sample['errors']} errors.")
        for name, metric in zip(("Recorded", "New version"), metrics, strict=True):
            print(f"{name}: passes, with {metric['n_missing']} missing and {metric['interval']}")
        acknowledged, sent = kill_repeatedly(Path(second), options.kills, random.Random(0))
        print(
            f"{options.kills} kills lost none of {acknowledged:,} acknowledged spans, of {sent:,}."
        )


if __name__ == "__main__":
    main()
