"""`oloproof traces`."""

from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from oloproof.cli.shell import AsJson, Config, err, group, out, root_of, store_of
from oloproof.errors import ConfigError

if TYPE_CHECKING:
    from oloproof.store.project import ProjectStore
    from oloproof.traces.stored import TraceFilter

TraceName = Annotated[str, typer.Argument(metavar="ID", help="A trace id, or its start.")]
Since = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="Those started since this ISO time, or age such as 7d."),
]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="Those started before this.")]
Service = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Take the call into this service as the request."),
]
Name = Annotated[str | None, typer.Option(help="Those whose root span has this name.")]
Where = Annotated[
    list[str] | None,
    typer.Option(metavar="KEY=VALUE", help="Those whose root or service has this attribute."),
]


def _store(config: Path | None) -> "ProjectStore":
    from oloproof.traces.stored import trace_store

    return trace_store(root_of(config))


def _time(text: str | None) -> datetime | None:
    if text is None:
        return None
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    if text[-1:].isalpha():  # a bare number might be a year
        from oloproof.api.pruning import read_age

        with suppress(ConfigError):
            return datetime.now(UTC) - read_age(text)
    raise ConfigError(f"{text!r} is no time. Give one such as 2027-01-31, 2027-01-31T09:00Z or 7d.")


def _filter(
    since: Since, until: Until, service: Service, name: Name, where: Where
) -> "TraceFilter":
    from oloproof.traces.stored import TraceFilter

    if any("=" not in pair for pair in where or ()):
        raise ConfigError("--where takes KEY=VALUE, such as service.version=1.4.")
    pairs = dict(pair.split("=", 1) for pair in where or ())
    return TraceFilter(
        since=_time(since), until=_time(until), service=service, name=name, where=pairs
    )


def import_(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="OTLP, as JSON or protobuf.")
    ],
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Take files of traces into the store."""
    from oloproof.cli.trace_output import show_imported
    from oloproof.traces.importing import import_files

    with store_of(config, create=True) as store:
        imported = import_files(store, files)
    return out().json(imported) if as_json else show_imported(imported)


def listen(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 is any free one.")] = 4318,
    host: Annotated[
        str, typer.Option(help="Any but loopback needs a token in OLOPROOF_TRACES_TOKEN.")
    ] = "127.0.0.1",
    max_rate: Annotated[int, typer.Option(min=1, help="The most requests in a second.")] = 500,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Receive traces over OTLP/HTTP, until Ctrl-C."""
    import signal

    from oloproof.traces.listener import TraceListener

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        store_of(config, create=True) as store,
        TraceListener(store, host, port, max_rate=max_rate, report=err().prose) as listener,
        suppress(KeyboardInterrupt),
    ):
        if as_json:
            out().json({"url": listener.url}, indent=0)
        else:
            out().line(f"Listening for traces at {listener.url}")
            out().prose("Set OTEL_EXPORTER_OTLP_TRACES_ENDPOINT to that address. Ctrl-C stops it.")
        listener.serve_forever()
    counts = {"requests": listener.requests, "spans": listener.spans, "refused": listener.refused}
    if as_json:
        return out().json(counts, indent=0)
    return out().prose(
        "Took {spans:,} span(s) in {requests:,} request(s), and refused {refused:,}.".format(
            **counts
        )
    )


def list_(
    limit: Annotated[int, typer.Option(min=0, max=10**9, help="How many to list; 0 is all.")] = 20,
    search: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Those with this in their input or output.")
    ] = None,
    errors: Annotated[bool, typer.Option("--errors", help="Those that failed.")] = False,
    conversation: Annotated[
        str | None, typer.Option(metavar="ID", help="Those of this conversation.")
    ] = None,
    since: Since = None,
    until: Until = None,
    service: Service = None,
    name: Name = None,
    where: Where = None,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """List the traces, newest first."""
    from oloproof.api.traces import listed_traces
    from oloproof.cli.trace_output import show_traces
    from oloproof.traces.stored import StoredTraces

    wanted = _filter(since, until, service, name, where)
    with _store(config) as store, StoredTraces.of(store) as stored:
        fitting = listed_traces(
            stored, wanted, conversation=conversation, errors=errors, search=search
        )
        rows = list(islice(fitting, limit or None))
        held = sum(not entry.erased for entry in stored.entries.values())
    return out().json(rows) if as_json else show_traces(rows, held)


def show(
    trace: TraceName, service: Service = None, config: Config = None, as_json: AsJson = False
) -> None:
    """Show one trace: its input, output and spans."""
    from oloproof.api.traces import shown_trace
    from oloproof.cli.trace_output import show_trace

    with _store(config) as store:
        shown = shown_trace(store, trace, service)
    return out().json(shown) if as_json else show_trace(shown)


def sample(
    size: Annotated[int, typer.Argument(metavar="N", min=1, help="How many traces to draw.")],
    file: Annotated[Path, typer.Option("--out", metavar="FILE", help="A new .jsonl file.")],
    seed: Annotated[int | None, typer.Option(min=0, help="By default, a random one.")] = None,
    since: Since = None,
    until: Until = None,
    service: Service = None,
    name: Name = None,
    where: Where = None,
    settle: Annotated[
        float,
        typer.Option(
            metavar="SECONDS",
            help="Leave out traces that a listener got a span of this recently.",
        ),
    ] = 15,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file.")] = False,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Write a random sample as a dataset, with recorded outputs, errors and trajectories."""
    from oloproof.cli.trace_output import show_sample
    from oloproof.traces.sampling import write_sample

    wanted = _filter(since, until, service, name, where)
    with _store(config) as store:
        drawn = write_sample(
            store, size, file, wanted, seed=seed, settle_s=settle, overwrite=overwrite
        )
    return out().json(drawn) if as_json else show_sample(drawn, size)


def promote(
    trace: TraceName,
    to: Annotated[Path, typer.Option(metavar="FILE", help="A dataset in JSON or JSON lines.")],
    expected: Annotated[
        str | None,
        typer.Option(metavar="VALUE", help="The right answer: JSON, or else plain text."),
    ] = None,
    id: Annotated[str | None, typer.Option(help="The case's id. By default, the trace's.")] = None,
    service: Service = None,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Add a trace to a dataset as a case, with its origin."""
    from oloproof.traces import promoting
    from oloproof.values.json import NotJson, from_json

    try:
        reference = from_json(expected.encode(errors="replace"), "--expected") if expected else None
    except NotJson as error:
        if expected and expected.lstrip().startswith(("{", "[")):
            raise ConfigError(f"{error}. Correct it, or quote it as JSON text.") from None
        reference = expected
    with _store(config) as store:
        done = promoting.promote(store, trace, to, case_id=id, expected=reference, service=service)
    if as_json:
        return out().json(done)
    if not done.added:
        return out().prose(f"Nothing was added: {to} has it already, as the case {done.case_id}.")
    lacks = "" if expected else " It has no `expected` yet: write the right answer in its row."
    return out().prose(f"Added the case {done.case_id} to {to}.{lacks}")


def erase(
    traces: Annotated[
        list[str] | None, typer.Argument(metavar="[ID]...", help="Trace ids, or their starts.")
    ] = None,
    conversation: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="Every trace of this conversation. Repeatable."),
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every trace.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Remove traces for good."""
    from oloproof.api.traces import TraceEraser

    with _store(config) as store:
        eraser = TraceEraser(store, traces or (), conversation or (), everything=everything)
        agreed = yes or not eraser.traces
        with suppress(typer.Abort):
            question = f"Erase {len(eraser.traces):,} trace(s) for good?"
            agreed = agreed or typer.confirm(question, err=True)
        if not agreed:
            raise ConfigError("Nothing was erased. Answer y, or pass --yes.")
        erased = eraser.carry_out()
    if as_json:
        return out().json({"erased": erased})
    return out().prose(
        f"Erased {len(erased):,} trace(s). Their ids stay, as do datasets made from them. To "
        "reach the copy in a run, use `oloproof erase --case ID`."
    )


command = group(
    "Take in traces from production, and make cases of them.",
    *(import_, listen, list_, show, sample, promote, erase),
)
