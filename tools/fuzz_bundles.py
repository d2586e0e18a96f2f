"""Bundles for `fuzz_readers.py`: as they come, and chained afresh after each mutation."""

import tempfile
from contextlib import chdir
from io import StringIO
from pathlib import Path

from msgspec import structs

import oloproof
from oloproof.errors import ConfigError
from oloproof.report.terminal import Terminal
from oloproof.report.terminal.run import show_run
from oloproof.report.views import RunView
from oloproof.store.verifying import verify
from oloproof_events.bundle import BundleReader, header_line
from oloproof_events.chain import CHECK_BYTES, Chain
from oloproof_events.errors import VerificationError
from oloproof_events.vocabulary import Category
from oloproof_projections.run.reader import Evidence

_EVENT = b'{"check":"'


def _system(n):
    oloproof.current_case().usage(input_tokens=n)
    return {"label": 1 / n > 0.4, "score": n / 4}


def sample() -> bytes:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        result = oloproof.evaluate(
            system=_system,
            dataset=[
                {"id": n, "input": n, "expected": {"label": n > 2}, "metadata": {"k": n % 2}}
                for n in range(4)
            ],
            evaluators=[
                {"type": "exact_match", "criterion": "same", "field": "label"},
                {"type": "predictive_brier", "criterion": "brier"},
                {"type": "predictive_ranking", "criterion": "auc"},
            ],
            metrics=[{"id": "p50", "type": "quantile", "source": "input_tokens", "quantile": 0.5}],
            slices=["metadata.k"],
            policy={"rules": [{"id": "r", "metric": "same", "min": 0.5}]},
        )
        return result.to_bundle("run.ndjson", include=list(Category)).read_bytes()


def read(path: Path) -> RunView:
    try:
        view = RunView(verify(Evidence.bundled(path)).state)
    except VerificationError as error:
        raise ConfigError(ascii(f"{path.name}: {error}")) from None
    show_run(Terminal(StringIO()), view)
    return view


def compacted(data: bytes) -> bytes:
    """A mutation of the JSON values spaces the lines out, which alone would have them refused."""
    return b"\n".join(
        line.replace(b'": ', b'":').replace(b", ", b",") if b'": ' in line[:12] else line
        for line in data.split(b"\n")
    )


def read_rechained(path: Path) -> RunView:
    path.write_bytes(compacted(path.read_bytes()))
    try:
        with path.open("rb") as file:
            header = BundleReader(file, path.name).header
            lines = file.read().splitlines()
    except VerificationError:
        return read(path)
    chain, end = Chain(header.run), len(_EVENT) + 2 * CHECK_BYTES
    for at, line in enumerate(lines):
        if line.startswith(_EVENT):
            check = chain.link([line[end + len(b'","event":') : -1]])
            lines[at] = _EVENT + check.hex().encode() + line[end:]
    header = structs.replace(header, length=chain.length, head=chain.head)
    path.write_bytes(header_line(header) + b"\n".join(lines))
    return read(path)
