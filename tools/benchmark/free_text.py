"""Each dataset format and text evaluator, by the CPU time of a whole run."""

import csv
import gzip
import json
import random
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import NamedTuple

from features import WORDS
from timing import free_port, serving, timed

APP = """
import json
def text(given): return given
def words(given): return given.split()
def fields(given): return dict(zip("abcdefghijklmnop", given.split()))
def fenced(given): return f"```json\\n{json.dumps(fields(given))}\\n```"
def choice(given): return f"{given}. The answer is (B)."
"""
PAIRS = (
    "import json\npairs = [(r['input'], r['expected']) for r in map(json.loads, open('a.jsonl'))]\n"
)
WORKBOOK = "import python_calamine as c\nc.load_workbook({!r}).get_sheet_by_index(0).to_python()"
MODEL = {"provider": "openai_compatible", "model": "m", "base_url": "http://ADDRESS/v1"}


class Subject(NamedTuple):
    dataset: object = "a.jsonl"
    evaluator: dict = {"type": "exact_match"}
    system: str = "text"
    library: str | None = None
    """A program that does the same work with the library alone."""
    share: float = 1
    """Of the usual number of cases."""


def _each_pair(setup, call):
    return f"{PAIRS}{setup}\nfor a, b in pairs: {call}"


SUBJECTS = {
    "JSONL, `exact_match`": Subject(),
    "gzip": Subject("a.jsonl.gz"),
    "Two files": Subject(["first.jsonl", "second.jsonl"]),
    "Indented JSON": Subject("a.json"),
    "`rows`": Subject({"path": "nested.json", "rows": "data.*.rows"}),
    "CSV with `columns`, `split`": Subject(
        {"path": "a.csv", "columns": ["id", "input", "expected"], "split": {"expected": " of "}},
        {"type": "exact_match", "match": "any"},
    ),
    "YAML": Subject("a.yaml", library="import yaml\nyaml.load(open('a.yaml'), yaml.CSafeLoader)"),
    "Parquet": Subject(
        "a.parquet", library="import pyarrow.parquet as p\np.read_table('a.parquet').to_pylist()"
    ),
    "xlsx": Subject("a.xlsx", library=WORKBOOK.format("a.xlsx")),
    "ods": Subject("a.ods", library=WORKBOOK.format("a.ods")),
    "`normalize`, all five": Subject(
        evaluator={
            "type": "exact_match",
            "normalize": ["case", "space", "punctuation", "articles", "accents"],
        }
    ),
    "`last_number`, both sides": Subject(
        evaluator={
            "type": "numeric_match",
            "extract": "last_number",
            "expected_extract": "last_number",
        }
    ),
    "`choice`": Subject(
        evaluator={"type": "exact_match", "extract": "choice", "value": "B"}, system="choice"
    ),
    "`length`": Subject(evaluator={"type": "length", "unit": "words", "max": 20}),
    "`token_f1`": Subject(evaluator={"type": "token_f1"}),
    "`edit_similarity`": Subject(
        evaluator={"type": "edit_similarity"},
        library=_each_pair("from rapidfuzz.distance import Levenshtein as L", "L.distance(a, b)"),
    ),
    "`rouge_l`": Subject(
        evaluator={"type": "rouge_l"},
        library=_each_pair(
            "from rouge_score.rouge_scorer import RougeScorer\nr = RougeScorer(['rougeL'])",
            "r.score(b, a)",
        ),
    ),
    "`chrf`": Subject(
        evaluator={"type": "chrf"},
        library=_each_pair("import sacrebleu\nc = sacrebleu.CHRF()", "c.sentence_score(a, [b])"),
    ),
    "`set_f1`": Subject(evaluator={"type": "set_f1", "value": WORDS[:5]}, system="words"),
    "`json_fields`, `extract: json`": Subject(
        evaluator={"type": "json_fields", "extract": "json", "value": {"a": "late", "b": "card"}},
        system="fenced",
    ),
    "`embedding_similarity`, a tenth of the cases": Subject(
        evaluator={"type": "embedding_similarity", **MODEL},
        library=_each_pair(
            "import httpx\nc = httpx.Client(trust_env=False)",
            "c.post('http://ADDRESS/v1/embeddings', json={'input': [a, b]}).json()",
        ),
        share=0.1,
    ),
}


def _rows(cases):
    rng = random.Random()
    for n in range(cases):
        said = f"{' '.join(rng.choices(WORDS, k=10))} of ${n:,}.50."
        yield {"id": f"c{n}", "input": said, "expected": said if n % 3 else f"The late {said}"}


def _write_ods(path, table):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = (f"<table:table-row>{''.join(map(cell.format, row))}</table:table-row>" for row in table)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr(
            "content.xml", f'<table:table table:name="a">{"".join(rows)}</table:table>'
        )


def _write_files(folder, cases):
    import openpyxl
    import pyarrow.parquet

    rows = list(_rows(cases))
    lines, table = [json.dumps(row) + "\n" for row in rows], [list(row.values()) for row in rows]
    texts = {
        "app.py": APP,
        "a.jsonl": "".join(lines),
        "first.jsonl": "".join(lines[::2]),
        "second.jsonl": "".join(lines[1::2]),
        "a.json": json.dumps(rows, indent=2),
        "nested.json": json.dumps(
            {"data": [{"rows": rows[n : n + 5]} for n in range(0, cases, 5)]}
        ),
        "a.yaml": "".join("- id: {}\n  input: {}\n  expected: {}\n".format(*row) for row in table),
    }
    for name, text in texts.items():
        (folder / name).write_text(text)
    (folder / "a.jsonl.gz").write_bytes(gzip.compress(texts["a.jsonl"].encode(), 6))
    with open(folder / "a.csv", "w", newline="") as file:
        csv.writer(file).writerows(table)
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), folder / "a.parquet")
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in (list(rows[0]), *table):
        sheet.append(row)
    book.save(folder / "a.xlsx")
    _write_ods(folder / "a.ods", [list(rows[0]), *table])


def _run_seconds(subject, folder, address):
    config = {
        "project": "bench",
        "dataset": subject.dataset,
        "system": {"name": "bench", "callable": f"app:{subject.system}"},
        "evaluators": [{"criterion": "ok", **subject.evaluator}],
    }
    (folder / "oloproof.yaml").write_text(json.dumps(config).replace("ADDRESS", address))
    shutil.rmtree(folder / ".oloproof", ignore_errors=True)
    return timed(folder, "run").cpu_seconds


def text_rows(sizes):
    """A table's rows. The plain run is repeated for each, since load changes even CPU time."""
    port, endpoint = free_port(), Path(__file__).with_name("endpoint.py")
    with (
        tempfile.TemporaryDirectory() as scratch,
        serving(port, sys.executable, endpoint, port) as address,
    ):
        for name, subject in SUBJECTS.items():
            seconds = []
            for cases in (int(size * subject.share) for size in sizes):
                folder = Path(scratch, str(cases))
                if not folder.exists():
                    folder.mkdir()
                    _write_files(folder, cases)
                seconds.append(_run_seconds(subject, folder, address))
            plain, against_library = _run_seconds(Subject(), folder, address), ""
            if subject.library:
                program = subject.library.replace("ADDRESS", address)
                alone = timed(folder, "-c", program, program=sys.executable).cpu_seconds
                against_library = f"{seconds[-1] / alone:.1f}×"
            against_plain = f"{seconds[-1] / plain:.1f}×" if subject.share == 1 else ""
            growth = f"{seconds[-1] / seconds[0]:.1f}×"
            yield name, *(f"{s:.2f}" for s in seconds), growth, against_plain, against_library
