"""Files of OTLP: one request, or the several that the Collector's file exporter writes."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from oloproof.datasets.json_rows import read_json_rows
from oloproof.errors import ConfigError
from oloproof.files.text import open_bytes
from oloproof.traces.otlp_json import read_json
from oloproof.traces.received import SpanOfTrace
from oloproof.values.json import MAX_BYTES, TOO_BIG

_OTHER_SIGNALS = {"resourceMetrics", "resourceLogs", "resourceProfiles"}
_NOT_TEXT = re.compile(rb"[\0-\x08\x0e-\x1f]")
_COMPRESSED = {
    b"\x1f\x8b": "Name it with .gz at the end",
    b"\x28\xb5\x2f\xfd": "Unpack it with zstd",
}
_LENGTH_BYTES = 4


def read_requests(path: Path) -> Iterator[list[SpanOfTrace]]:
    """The spans of each request in turn. The content decides between JSON and protobuf."""
    if path.is_fifo():  # its start could not be read a second time
        raise ConfigError(f"{path} is a pipe. Save the traces in a file, which may end in .gz.")
    with open_bytes(path) as file:
        start = file.read(512)
    for magic, fix in _COMPRESSED.items():
        if start.startswith(magic):
            raise ConfigError(f"{path.name}:1: the file is compressed. {fix}.")
    # A request starts with a line feed, and the length before one with a zero or little more.
    is_protobuf = start[:1] in b"\n\0\1\2\3\4" and _NOT_TEXT.search(start)
    found = False
    for spans in _protobuf_requests(path) if is_protobuf else _json_requests(path):
        found = found or bool(spans)
        yield spans
    if not found:
        raise ConfigError(f"{path.name}:1: the file has no spans. Export traces as OTLP.")


def _placed(where: str, spans: Iterable[SpanOfTrace]) -> list[SpanOfTrace]:
    try:
        return list(spans)
    except ConfigError as error:
        raise ConfigError(f"{where}: {error}. Export the traces again, as OTLP.") from None


def _json_requests(path: Path) -> Iterator[list[SpanOfTrace]]:
    for line, document in read_json_rows(path):
        if not (isinstance(document, dict) and document.keys() <= _OTHER_SIGNALS):
            yield _placed(f"{path.name}:{line}", read_json(document))


def _protobuf_requests(path: Path) -> Iterator[list[SpanOfTrace]]:
    from oloproof.traces.otlp_protobuf import read_protobuf

    with open_bytes(path) as file:
        if file.peek(1).startswith(b"\n"):
            if len(data := file.read(MAX_BYTES + 1)) > MAX_BYTES:
                raise ConfigError(f"{path.name}: the request {TOO_BIG}. Export smaller batches.")
            yield _placed(path.name, read_protobuf(data))
        for number, prefix in enumerate(iter(lambda: file.read(_LENGTH_BYTES), b""), 1):
            where, length = f"{path.name}, request {number}", int.from_bytes(prefix)
            if length > MAX_BYTES:
                raise ConfigError(f"{where}: it {TOO_BIG}, or is not OTLP. Export it again.")
            if len(prefix) < _LENGTH_BYTES or len(data := file.read(length)) < length:
                raise ConfigError(f"{where}: the file is cut short. Export it again.")
            yield _placed(where, read_protobuf(data))
