import csv
import json
import random
import re
import tracemalloc
from pathlib import Path

import pytest

from oloproof.datasets.reading import DatasetSource, read_dataset
from oloproof.errors import ConfigError
from oloproof.values.json import MAX_BYTES
from oloproof_events.case import Case

BANKING = Path(__file__).parents[3] / "shared" / "data" / "banking77-test.csv"

RECORDS = [
    {"id": 1, "input": {"q": "Café\u2028?"}, "expected": {"label": "no"}, "metadata": {"a.b": "x"}},
    {"id": "b", "input": {"q": "007"}},
]
ROWS = [Case("1", {"q": "Café\u2028?"}, {"label": "no"}, {"a.b": "x"}), Case("b", {"q": "007"})]
JSONL = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
CSV = "id,input.q,expected.label,metadata.a.b\n1,Café\u2028?,no,x\nb,007,,\n"


def rows_of(source, root=Path(), warn=lambda _: None):
    return [row for _, row in read_dataset(source, root, warn)]


@pytest.fixture
def read(tmp_path):
    def read(suffix, text, **block):
        (tmp_path / f"cases.{suffix}").write_bytes(text if type(text) is bytes else text.encode())
        return rows_of(DatasetSource(path=f"cases.{suffix}", **block), tmp_path)

    return read


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        ("jsonl", JSONL),
        ("jsonl", "\ufeff\n" + JSONL.replace("\n", "\r\n \r\n\ufeff")),
        ("jsonl", JSONL.replace('"id"', '"source": 1, "id"').strip()),
        ("jsonl", json.dumps(RECORDS)),
        ("jsonl", "\n".join(json.dumps(record, indent=2) for record in RECORDS)),
        ("json", "\ufeff" + json.dumps(RECORDS, indent=2)),
        ("json", JSONL),
        ("csv", CSV),
        ("CSV", "\ufeff" + CSV.replace("\n", "\r\n")),
        ("csv", CSV.replace("\n", "\r")),
        ("csv", CSV.replace(",", ";")),
        ("csv", CSV.replace(",", ", ")),
        ("csv", "sep=:\n" + CSV.replace(",", ":")),
        ("csv", "Input\nExported by Sam, in May\n,,,\n" + CSV.replace("\nb", "\n\n,,,\nb")),
        ("csv", CSV.replace("id,input.q,expected.label", " ID ,Input.Q,EXPECTED.LABEL")),
        ("csv", CSV.replace("\n", ",,\n").replace(",no,", ", no ,")),
        ("csv", CSV.replace("\nb", "\n" + CSV.partition("\n")[0] + "\nb")),
        ("tsv", CSV.replace(",", "\t")),
    ],
)
def test_every_way_of_saving_gives_the_same_cases(read, suffix, text):
    assert read(suffix, text) == ROWS


A = '{"id": "a", "input": 0}\n'


@pytest.mark.parametrize(
    ("suffix", "text", "line", "cause"),
    [
        ("jsonl", '{"id": 1, "input": 0}\n\n{"id": "1", "input": 1}', 3, "also at cases.jsonl:1"),
        ("jsonl", '{"input": 0}\n{"input": 0}', 2, "repeats cases.jsonl:1"),
        ("jsonl", A + '{"input": 1, "group_id": 1}', 1, "no group_id, but cases.jsonl:2"),
        ("jsonl", '{"input": 1, "time_order": 1}\n' + A, 2, "no time_order"),
        *(
            ("jsonl", A + json.dumps({"input": 1, key: 1}), 2, "Did you mean 'expected'?")
            for key in ("expectd", "Expected", "expected_output", "expected.label")
        ),
        ("jsonl", '{"input": 1, "groupId": 1}', 1, "Did you mean 'group_id'?"),
        ("jsonl", '{"input": 1, "initial_state": {}}', 1, "'initial_state' is refused"),
        ("jsonl", '{"input": null}', 1, "null"),
        ("jsonl", '{"question": 1}', 1, "no 'input' (it has 'question')"),
        ("jsonl", '{"input": 1, "metadata": []}', 1, "metadata is a list"),
        *(("jsonl", f'{{"input": 1, "id": {bad}}}', 1, "id is") for bad in ("true", '""', "1.5")),
        ("jsonl", A + '{"input": [Infinity]}', 2, "input.0 is Infinity"),
        ("jsonl", A + '{"input": "\\udc00"}', 2, "surrogate"),
        ("jsonl", A + '{"input": ', 2, "malformed"),
        ("jsonl", A + "3", 2, "Write an object"),
        ("jsonl", f'{{"input": {"[" * 300}{"]" * 300}}}', 1, "200 levels"),
        ("jsonl", "\n", 1, "no cases"),
        ("jsonl", JSONL.encode("utf-16"), 1, "UTF-8"),
        ("jsonl", (A + '{"input": "é"}').encode("cp1252"), 2, "UTF-8"),
        ("json", f"[\n{A},\n{A}]", 4, "also at cases.json:2"),
        ("json", f"[\n{A}{A}]", 3, "','"),
        ("json", f"[\n{A},", 3, "cut short"),
        ("json", f'[{A},{{"input": Infinity}}]', 2, "Infinity"),
        ("json", "[" * 5000, 1, "200 levels"),
        ("json", f'{{"cases": [{A.strip()}]}}', 1, "rows: KEY"),
        ("csv", "input\na\né".encode("cp1252"), 3, "CSV UTF-8"),
        ("csv", "text,category\na,b", 1, "no column 'input' among 'text', 'category'"),
        ("csv", "Title\ninput,expectd.label\na,b", 2, "Did you mean 'expected'?"),
        ("csv", "input,Input\na,b", 1, "both named 'input'"),
        ("csv", "input,input.q\na,b", 1, "both fill"),
        ("csv", 'input,expected\n"a\nb",c\nHi, there,d', 4, "this row has 3"),
        ("csv", "input,expected\na,b\nTotal: 1", 3, "this row has 1"),
        ("csv", 'input,expected\n"a,b\nc,d\n', 2, "closing quote"),
        ("csv", "input,expected\n,b", 2, "input is empty"),
        ("csv", "input\n", 1, "no cases"),
        ("xlsx", b"PK", 1, "not a workbook"),
        ("xls", b"PK", 1, "Save it as .xlsx"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_faulty_file_is_refused_with_its_line_and_cause(read, suffix, text, line, cause):
    with pytest.raises(ConfigError, match=rf"^cases\.{suffix}:{line}: .*{re.escape(cause)}"):
        read(suffix, text)


@pytest.mark.parametrize(
    ("suffix", "start"), [("jsonl", b'{"input":"'), ("json", b'[{"input":"'), ("csv", b'input,"')]
)
def test_a_row_past_64_mb_is_refused(read, suffix, start):
    with pytest.raises(ConfigError, match=r":1: the row is larger than the limit of 64 MB"):
        read(suffix, start + b"x" * MAX_BYTES)


def test_the_block_maps_columns_and_declares_types(read):
    text = "Ref;Question;Note;Amount;OK;Tools;Topic\n7; Hi ;;1.234,5;Yes;[1]; a \n"
    rows = read(
        "csv",
        text,
        id="ref",
        input=["question", "note"],
        expected={"sum": "amount", "ok": "ok", "tools": "tools"},
        metadata="topic",
        types={"amount": "number", "ok": "boolean", "tools": "json", "topic": "text"},
    )
    expected = {"sum": 1234.5, "ok": True, "tools": [1]}
    assert rows == [Case("7", {"question": " Hi ", "note": ""}, expected, {"topic": " a "})]
    with pytest.raises(ConfigError, match=r"cases.csv:2: in column 'input', 'n/a' is not a number"):
        read("csv", "input\nn/a", types={"input": "number"})
    with pytest.raises(ConfigError, match="Did you mean 'input'"):
        read("csv", "input\n1", types={"inpt": "number"})


def test_the_block_maps_json_keys_and_notices_wrong_names(read):
    text = '{"id": "a", "q": "Hi", "gold": {"answers": ["x"]}}\n{"id": "b", "q": "Yo"}\n'
    rows = read("jsonl", text, input="q", expected="gold.answers.0")
    assert rows == [Case("a", "Hi", "x"), Case("b", "Yo")]
    with pytest.raises(ConfigError, match="no row has 'truth'"):
        read("jsonl", text, input="q", expected="truth")
    with pytest.raises(ConfigError, match=r":3: .*Did you mean 'gold'"):
        read("jsonl", text + '{"q": 1, "Gold": 2}', input="q", expected="gold")


def test_generated_ids_follow_content_and_warn_once():
    warnings = []
    first = rows_of([{"input": {"a": 1, "b": 2}}, {"input": 0}], warn=warnings.append)
    second = rows_of([{"input": 0, "expected": None}, {"input": {"b": 2, "a": 1}}])
    assert [row.id for row in first] == [row.id for row in reversed(second)]
    assert re.fullmatch("[0-9a-f]{16}", first[0].id)
    assert len(warnings) == 1


def test_rows_from_python_are_checked_like_a_file():
    assert rows_of(record | {"unused": {1}} for record in RECORDS) == ROWS
    with pytest.raises(ConfigError, match=r"^dataset row 2: row\.input\.0 is a Python bytes"):
        rows_of([{"input": 1}, {"input": [b"x"]}])
    with pytest.raises(ConfigError, match="Did you mean 'expected'"):
        rows_of([{"input": 1, "expectd": 2}])
    with pytest.raises(ConfigError, match="a list of dicts"):
        rows_of({"input": [1, 2]})


def test_a_dataframe_is_read_with_its_gaps_absent():
    class Frame:
        columns = ("id", "input.q", "expected.label", "metadata.a.b")

        def __init__(self, rows):
            self.rows = rows

        def __iter__(self):
            return iter(self.columns)

        def itertuples(self, index, name):
            return iter(self.rows)

        def isna(self):
            return Frame([[cell != cell for cell in row] for row in self.rows])

    nan = float("nan")
    assert rows_of(Frame([(1, "Café\u2028?", "no", "x"), ("b", "007", nan, nan)])) == ROWS


def test_an_array_is_read_alike_wherever_its_chunks_end(tmp_path):
    rng = random.Random(3)
    sizes = [rng.randrange(3000) for _ in range(300)] + [300_000, 1]
    records = [{"id": n, "input": ["é😀\\", 1.5e-7, None] * (s // 30)} for n, s in enumerate(sizes)]
    (tmp_path / "a.json").write_text("[\n" + ",\n".join(map(json.dumps, records)) + "]")
    found = list(read_dataset("a.json", tmp_path, print))
    assert found == [(r["id"] + 2, Case(str(r["id"]), r["input"])) for r in records]


@pytest.mark.parametrize("suffix", ["jsonl", "json", "csv"])
def test_rows_are_not_held_in_memory(tmp_path, suffix):
    rows = [json.dumps({"id": n, "input": "x" * 20_000}) for n in range(600)]
    text = {
        "jsonl": "\n".join(rows),
        "json": f"[{','.join(rows)}]",
        "csv": "id,input\n" + "".join(f"{n},{'x' * 20_000}\n" for n in range(600)),
    }
    (tmp_path / f"a.{suffix}").write_text(text[suffix])
    tracemalloc.start()
    count = sum(1 for _ in read_dataset(f"a.{suffix}", tmp_path, print))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 600
    assert peak < 4_000_000


@pytest.mark.skipif(not BANKING.exists(), reason="the public data is not beside the checkout")
def test_banking77_as_published_equals_its_jsonl_form(read):
    with BANKING.open(encoding="utf-8", newline="") as file:
        records = [{"input": r["text"], "expected": r["category"]} for r in csv.DictReader(file)]
    rows = rows_of(DatasetSource(path=str(BANKING), input="text", expected="category"))
    assert len(rows) == 3080
    assert rows == read("jsonl", "\n".join(map(json.dumps, records)))
