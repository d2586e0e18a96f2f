"""Traces and samples as lines and tables. A CI log gets none of their content."""

from collections.abc import Sequence
from typing import Any

from oloproof.api.traces import ListedTrace, ShownTrace
from oloproof.cli.shell import out
from oloproof.report.wording.text import one_line
from oloproof.traces.importing import ImportedTraces
from oloproof.traces.sampling import LEFT_OUT_WORDS, TraceSample


def _brief(value: Any, limit: int) -> str:
    if value is None or out().is_public:
        return ""
    text = (
        " ".join(value[: 10 * limit].split()) if isinstance(value, str) else one_line(value, limit)
    )
    return text if len(text) <= limit else text[: limit - 1] + "…"


def _outcome(trace: ListedTrace) -> str:
    return "no root" if trace.name is None else "error" if trace.error else "ok"


def show_imported(imported: ImportedTraces) -> None:
    out().prose(f"Imported {imported.spans:,} span(s) of {imported.traces:,} trace(s).")
    if imported.duplicates:
        out().prose(f"{imported.duplicates:,} more were duplicates.", 2)
    if imported.erased:
        out().prose(f"{imported.erased:,} more are of erased traces, and were not taken in.", 2)


def show_traces(traces: Sequence[ListedTrace], held: int) -> None:
    if traces:
        rows = [
            [
                trace.trace_id,
                f"{trace.started.astimezone():%Y-%m-%d %H:%M:%S}",
                _outcome(trace),
                _brief(trace.service, 20),
                _brief(trace.input, 40),
                _brief(trace.error or trace.output, 40),
            ]
            for trace in traces
        ]
        out().table(["Trace", "Started", "Status", "Service", "Input", "Output"], rows)
    out().line(f"{len(traces):,} of {held:,} trace(s).")


def show_trace(trace: ShownTrace) -> None:
    started = f"{trace.started.astimezone():%Y-%m-%d %H:%M:%S}"
    out().line(f"{trace.trace_id}: {_outcome(trace)}, started {started}")
    for field in "service", "conversation", "input", "output", "error":
        if text := _brief(getattr(trace, field), 2000):
            out().prose(f"{field}: {text}")
    if trace.input_tokens is not None:
        out().line(f"tokens: {trace.input_tokens:,} in, {trace.output_tokens:,} out")
    for span in trace.spans:
        words = ["" if span.kind == "other" else span.kind, _brief(span.name, 80)]
        words += [_brief(span.input, 80), _brief(span.output, 80) and "->", _brief(span.output, 80)]
        words += [f"({span.latency_ms:,.0f} ms)"]
        words += ["failed:", _brief(span.error, 200)] if span.error else []
        out().line("  " * min(span.depth + 1, 20) + " ".join(filter(None, words)))


def show_sample(sample: TraceSample, asked: int) -> None:
    how_many = "all " * (sample.cases < asked) + f"{sample.cases:,} of {sample.population:,}"
    out().prose(f"Drew {how_many} trace(s) into {sample.path}, with --seed {sample.seed}.")
    notes = {
        "have a trajectory": sample.trajectories,
        "failed or have no output, and count as errors": sample.errors,
        "of those have no root span": sample.without_root,
        "of those left no input, so they are missing for a new version too": sample.without_input,
        "have an inner span's input or output: check that it is the app's own": (
            sample.from_inner_spans
        ),
        "groups, by conversation": sample.groups,
    }
    for words, count in notes.items():
        if count:
            out().prose(f"{count:,} {words}", 2)
    if sample.left_out:
        out().line("Not drawn from:")
    for why, count in sample.left_out.items():
        out().prose(f"{count:,} {LEFT_OUT_WORDS[why]}", 2)
    out().prose(
        f"Judge it with `oloproof eval {sample.path} --repeats sampled -e TYPE`, or make it "
        f"a suite with dataset: {{path: {sample.path}, repeats: sampled}}"
    )
