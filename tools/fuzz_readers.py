"""Mutate well-formed files, and check that each reader accepts them or refuses them clearly.

    python tools/fuzz_readers.py --seconds 600 [--seed N] [READER...]

Each reader gets `--seconds` of CPU time. To cover another, add it to `READERS`. Every finding
is saved with its input, and the same seed finds it again.
"""

import argparse
import gzip
import io
import json
import random
import sys
import tempfile
import time
import traceback
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import fuzz_bundles
import fuzz_traces
import fuzz_wire
from msgspec import Meta, Struct, to_builtins

from oloproof.datasets.reading import DatasetSource, read_dataset
from oloproof.errors import ConfigError
from oloproof.importers.reading import read_scores
from oloproof.settings.loading import read_settings
from oloproof.values.json import to_json

SLOW_SECONDS = 2


class Reader(NamedTuple):
    """`read` gets a mutation of `sample`, saved as `file`. It may raise only `ConfigError`."""

    file: str
    sample: bytes
    read: Callable[[Path], object]


class _Floor(Struct, tag="floor"):
    id: str
    min: Annotated[float, Meta(ge=0, le=1)] | None = None
    manual: bool = False


class _Count(Struct, tag="count"):
    limit: Annotated[int, Meta(ge=0)]
    between: tuple[float, float] | None = None


class _Settings(Struct):
    dataset: str | DatasetSource
    rules: Annotated[list[_Floor | _Count], Meta(min_length=1)]
    block_on: tuple[Literal["FAIL", "PASS"], ...] = ()
    positive: bool | float | str = True
    config: dict[str, Any] = {}


_YAML = b"""\
dataset: {path: a.csv, input: [a, b], expected: {label: c}, types: {c: json}, delimiter: ";"}
block_on: [FAIL]
positive: 1
rules:
  - &first {type: floor, id: 1.10, min: 1e-1, manual: no}
  - <<: *first
    id: "second"
  - {type: count, limit: 3, between: [0, 1]}
config:
  prompt: |
    Answer.
  labels: [no, 2.5, null, {deep: !!str 1}]
"""
_CASES = [
    {"id": "a", "input": {"q": "Café?"}, "expected": [1.5, None], "group_id": 1, "extra": 0},
    {"id": 2, "input": "Hi", "metadata": {"topic": "x"}, "group_id": "g"},
    {"input": [0], "expected": {"label": True}, "group_id": "g"},
]
_TABLE = b"""\
Cases,,,,,
id,input.q,input.n,expected.ok,expected.tools,metadata.topic
a,"Two
lines, ""quoted"" ",1.5,true,"[""x""]",cards
b,Hi,2,no,[],
"""
_TYPES: Any = {"input.n": "number", "expected.ok": "boolean", "expected.tools": "json"}
_YAML_CASES = b"""\
cases:
  - &first {id: 1.10, input: {q: "Hi"}, expected: [no, 2.5]}
  - <<: *first
    id: b
"""
_NESTED = {"data": [{"context": "C", "qas": [{"q": "When?", "answers": [{"text": "May"}]}]}]}
_SHEET = b"""\
<worksheet><sheetData>
<row r="1"><c r="A1" t="s"><v>0</v></c><c r="B1" t="s"><v>1</v></c></row>
<row r="2"><c r="A2"><f>1+1</f><v>2</v></c><c r="B2" t="b"><v>1</v></c></row>
<row r="3"><c r="A3" t="inlineStr"><is><t>Hi</t></is></c><c r="C3" t="e"><v>#N/A</v></c></row>
</sheetData><mergeCells><mergeCell ref="B2:B3"/></mergeCells></worksheet>"""
_RELATION = (
    '<Relationships><Relationship Id="r" Target="{}" Type="http://schemas.openxmlformats.org/'
    'officeDocument/2006/relationships/{}"/></Relationships>'
)
_XLSX_PARTS = {
    "_rels/.rels": _RELATION.format("xl/workbook.xml", "officeDocument"),
    "xl/workbook.xml": '<workbook><sheets><sheet name="a" r:id="r"/></sheets></workbook>',
    "xl/_rels/workbook.xml.rels": _RELATION.format("worksheets/a.xml", "worksheet"),
    "xl/sharedStrings.xml": "<sst><si><t>input</t></si><si><t>expected</t></si></sst>",
}
_ODS_CONTENT = b"""\
<office:document-content><table:table table:name="a"><table:table-row>\
<table:table-cell office:value-type="string"><text:p>input</text:p></table:table-cell>\
</table:table-row><table:table-row table:number-rows-repeated="1">\
<table:table-cell office:value-type="float" office:value="2" table:number-columns-repeated="2"/>\
</table:table-row><table:table-row>\
<table:table-cell office:value-type="string"><text:p>a<text:s text:c="2"/></text:p>\
</table:table-cell></table:table-row></table:table></office:document-content>"""
_ODS_PARTS = {
    "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
    "META-INF/manifest.xml": "<manifest:manifest/>",
}
_SCORE_TABLE = b"""\
case_id,criterion,passed,score,score_min,score_max,judge,judge_version
a,exact,true,,,,,
a,tone,,0.5,0,1,m,2
b,tone,,,,,m,2
"""
_SCORE_ROWS = [
    {"case_id": 1, "criterion": "exact", "passed": True},
    {"case_id": 1, "criterion": "tone", "score": 2, "score_min": 1, "score_max": 5, "judge": "m"},
]
_CHECK = {"pass": False, "assertion": {"metric": "Tone"}, "metadata": {"graderError": True}}
_SET = {"pass": True, "metadata": {"assertionSet": {"metric": "s"}}, "componentResults": [_CHECK]}
_PROMPTFOO = [
    {
        "testIdx": index,
        "promptIdx": 0,
        "provider": {"id": "echo"},
        "testCase": {
            "vars": {"q": index},
            "assert": [{"metric": "Tone"}, {"metric": "{{q}}{{q|x}}"}],
        },
        "success": False,
        "score": 0.5,
        "namedScores": {"Tone": 0},
        "failureReason": index + 1,
        "response": {"output": "Hi"},
        "gradingResult": {"pass": False, "componentResults": [_SET, _CHECK]},
    }
    for index in range(2)
]
_INSPECT_HEADER = {
    "status": "error",
    "eval": {
        "dataset": {"sample_ids": [1, "b"]},
        "config": {"epochs": 2},
        "scorers": [{"name": "match", "options": {"model": "m"}, "metrics": ["accuracy"]}],
    },
}
_INSPECT_SAMPLE = {
    "id": 1,
    "epoch": 1,
    "input": [{"role": "user", "content": "attachment://x"}],
    "target": "Hi",
    "output": {"choices": [{"message": {"content": "Hi"}}]},
    "scores": {"match": {"value": "C"}, "parts": {"value": {"a": 0.5, "b": "P"}}},
    "attachments": {"x": "Hello"},
    "events": [{"event": "span_begin", "type": "scorer", "name": "match"}, {"event": "model"}],
}
_INSPECT_REDUCED = {
    "status": "success",
    "eval": {
        "config": {"epochs_reducer": ["max", "mean"]},
        "scorers": [{"name": "model_graded_qa", "score_name": "qa", "options": {"a": 1}}],
        "model_roles": {"grader": {"model": "m", "config": {"seed": 1}}},
    },
    "samples": [{"id": 1, "scores": {"qa": {"value": "C"}}}],
    "reductions": [
        {"scorer": "qa", "reducer": reducer, "samples": [{"sample_id": 1, "value": 1}]}
        for reducer in ("max", "mean")
    ],
}
_METRIC = {"name": "Bias", "success": True, "score": 0.1, "threshold": 0.5, "evaluationModel": "m"}
_DEEPEVAL = {
    "testCases": [{"name": "a", "input": "Hi", "success": True, "metricsData": [_METRIC]}],
    "conversationalTestCases": [
        {"turns": [{"role": "user", "content": "Hi"}], "metricsData": [_METRIC | {"error": "x"}]}
    ],
}


def _json(value: object) -> bytes:
    return json.dumps(value, indent=1).encode()


def _lines(rows: list[Any]) -> bytes:
    return "".join(f"{json.dumps(row)}\n" for row in rows).encode()


def _archive() -> bytes:
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, value in ("header", _INSPECT_HEADER), ("samples/1_epoch_1", _INSPECT_SAMPLE):
            archive.writestr(zipfile.ZipInfo(f"{name}.json"), _json(value), zipfile.ZIP_DEFLATED)
    return data.getvalue()


def _dataset(**block: Any) -> Callable[[Path], object]:
    def read(path: Path) -> object:
        source = DatasetSource(path=path.name, **block)
        return to_json([row for _, row in read_dataset(source, path.parent, lambda _: None)])

    return read


def _in_archive(part: str, others: dict[str, str]) -> Callable[[Path], object]:
    """Reads the input as one part of a workbook. A changed archive would fail its checksum."""

    def read(path: Path) -> object:
        parts = {part: path.read_bytes(), **others}
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in parts.items():
                archive.writestr(name, content)
        return _dataset()(path)

    return read


def _parquet() -> bytes:
    import pyarrow.parquet

    data = io.BytesIO()
    rows = {"id": [1.0, 2.0], "input": [{"q": "Café?"}, {"q": "Hi"}], "expected": [["a"], None]}
    pyarrow.parquet.write_table(pyarrow.table(rows), data, compression="none", store_schema=False)
    return data.getvalue()


def _scores(path: Path) -> object:
    return to_json(to_builtins(read_scores(path)))


READERS = {
    "yaml": Reader("settings.yaml", _YAML, lambda path: read_settings(path, _Settings)),
    "jsonl": Reader("cases.jsonl", _lines(_CASES), _dataset()),
    "mapped": Reader("cases.jsonl", _lines(_CASES), _dataset(metadata=["input.q", "extra"])),
    "json": Reader("cases.json", _json(_CASES), _dataset()),
    "csv": Reader("cases.csv", _TABLE, _dataset(types=_TYPES)),
    "headerless": Reader(
        "cases.csv",
        b"Hi,a; b\nYo,c\n",
        _dataset(columns=["input", "expected"], split={"expected": ";"}),
    ),
    "nested": Reader(
        "cases.json",
        _json(_NESTED),
        _dataset(rows="data.*.qas", input=["q", "context"], expected="answers.*.text"),
    ),
    "yaml-cases": Reader("cases.yaml", _YAML_CASES, _dataset(rows="cases")),
    "gzip": Reader("cases.jsonl.gz", gzip.compress(_lines(_CASES), mtime=0), _dataset()),
    "parquet": Reader("cases.parquet", _parquet(), _dataset()),
    "xlsx": Reader("cases.xlsx", _SHEET, _in_archive("xl/worksheets/a.xml", _XLSX_PARTS)),
    "ods": Reader("cases.ods", _ODS_CONTENT, _in_archive("content.xml", _ODS_PARTS)),
    "scores-csv": Reader("scores.csv", _SCORE_TABLE, _scores),
    "scores-jsonl": Reader("scores.jsonl", _lines(_SCORE_ROWS), _scores),
    "promptfoo": Reader(
        "out.json",
        _json(
            {"results": {"results": _PROMPTFOO}, "config": {"tests": [{"vars": {"q": ["a", "b"]}}]}}
        ),
        _scores,
    ),
    "promptfoo-jsonl": Reader("out.jsonl", _lines(_PROMPTFOO), _scores),
    "inspect": Reader("log.json", _json(_INSPECT_HEADER | {"samples": [_INSPECT_SAMPLE]}), _scores),
    "inspect-reduced": Reader("log.json", _json(_INSPECT_REDUCED), _scores),
    "inspect-eval": Reader("log.eval", _archive(), _scores),
    "deepeval": Reader("run.json", _json(_DEEPEVAL), _scores),
    "bundle": Reader("run.ndjson", _BUNDLE := fuzz_bundles.sample(), fuzz_bundles.read),
    "bundle-rechained": Reader("run.ndjson", _BUNDLE, fuzz_bundles.read_rechained),
    "otlp-json": Reader("traces.json", _json(fuzz_traces.REQUESTS[0]), fuzz_traces.read),
    "otlp-jsonl": Reader("traces.jsonl", _lines(fuzz_traces.REQUESTS), fuzz_traces.read),
    "otlp-protobuf": Reader("traces.pb", fuzz_traces.protobuf(), fuzz_traces.read),
    "otlp-framed": Reader("traces.pb", fuzz_traces.framed(), fuzz_traces.read),
    **{name: Reader(*fields) for name, fields in fuzz_wire.READERS.items()},
}

_TOKENS = [
    *(bytes([byte]) for byte in b"\0\t\n\r\x1b \"'\\,;:.-[]{}&*!|>#%?=\xff"),
    *(word.encode() for word in ("\ufeff", "\u2028", "\x85", "\xa0", "²", "٣", "😀", "sep=;\n")),
    *(b"null", b"true", b"NaN", b".inf", b"1e999", b"\\ud800", b"\\u001b", b"<<: ", b"---\n"),
    *(b"*first", b"&first ", b"!!binary ", b"9" * 400, b"9" * 5000, b"[" * 300, b'{"a":' * 2000),
]
_VALUES: list[Any] = [
    *(None, True, 0, -1, 1.5, 10**12, 10**400, float("nan"), float("inf")),
    *("", " ", "x", "\ud800", "\x1b[2J", "a.b", "score", [], {}, [[]], [None], {"a": {}}),
]


def mutate(data: bytes, rng: random.Random) -> bytes:
    """A few edits to the bytes or, for JSON, to its values, which reaches past the parser."""
    for _ in range(rng.randint(1, 3)):
        data = (rng.random() < 0.6 and _edit_json(data, rng)) or _edit_bytes(data, rng)
    return data


def _edit_bytes(data: bytes, rng: random.Random) -> bytes:
    start = rng.randint(0, len(data))
    end = start + rng.choice((0, 0, 1, 1, 2, 4, 8, 40))
    other = rng.randint(0, len(data))
    piece = rng.choice(
        (b"", rng.choice(_TOKENS), rng.randbytes(end - start), data[other : other + 30])
    )
    return data[:start] + piece + (data[end:] if rng.random() < 0.97 else b"")


def _edit_json(data: bytes, rng: random.Random) -> bytes | None:
    whole = data.startswith((b"{\n", b"[\n"))
    try:
        values = [json.loads(part) for part in ([data] if whole else data.splitlines())]
        places = list(_places(values))
        parent, key = rng.choice(places)
        other, other_key = rng.choice(places)
        if rng.random() < 0.2:
            del parent[key]
        elif isinstance(parent, dict) and rng.random() < 0.1:
            parent[str(rng.choice(_VALUES))] = parent.pop(key)
        else:
            value = other[other_key] if rng.random() < 0.3 else rng.choice(_VALUES)
            parent[key] = json.loads(json.dumps(value))
        return _json(values[0]) if whole else _lines(values)
    except (ValueError, RecursionError, IndexError):
        return None


def _places(value: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])


def fault(reader: Reader, data: bytes, folder: Path) -> str | None:
    """What is wrong with the reader's answer to `data`, if anything."""
    path = folder / reader.file
    path.write_bytes(data)
    started = time.process_time()
    try:
        reader.read(path)
    except ConfigError as error:
        message = str(error)
        if reader.file not in message or not message.isprintable() or len(message) > 2000:
            return f"unclear refusal\n{message[:300]!a}"
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        return (
            f"{type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}\n{error!a:.300}"
        )
    return "slow" if time.process_time() - started > SLOW_SECONDS else None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("readers", nargs="*", metavar="READER", help=", ".join(READERS))
    parser.add_argument("--seconds", type=float, default=10, help="for each reader")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if unknown := set(options.readers) - set(READERS):
        parser.error(f"no such reader: {', '.join(sorted(unknown))}")
    findings: set[tuple[str, str]] = set()
    for name in options.readers or READERS:
        reader, rng, tried = READERS[name], random.Random(options.seed), 0
        deadline = time.process_time() + options.seconds
        with tempfile.TemporaryDirectory() as folder:
            while time.process_time() < deadline:
                data, tried = mutate(reader.sample, rng), tried + 1
                found = fault(reader, data, Path(folder))
                if found and (kind := (name, found.partition("\n")[0])) not in findings:
                    findings.add(kind)
                    saved = Path(tempfile.mkdtemp(prefix="fuzz-")) / reader.file
                    saved.write_bytes(data)
                    print(f"{saved}: {found}", flush=True)
        print(f"{name}: {tried} inputs", flush=True)
    print(f"{len(findings)} findings")
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main())
