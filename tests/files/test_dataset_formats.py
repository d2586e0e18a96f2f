"""Datasets as other tools save and publish them."""

import datetime
import gzip
import json
import random
import zipfile

import pytest
from msgspec import UNSET

from oloproof.datasets import json_array, workbook_checks
from oloproof.datasets.ids import identified
from oloproof.datasets.reading import DatasetSource, read_dataset
from oloproof.errors import ConfigError
from oloproof.values.json import MAX_BYTES
from oloproof_events.case import Case
from oloproof_events.keys import ProjectKey

NAN = float("nan")
GRID = [["id", "input.q", "expected"], [1, "Café?", "no"], ["007", 1921, None]]
CASES = [Case("1", {"q": "Café?"}, "no"), Case("007", {"q": "1921"})]
CSV = "id,input.q,expected\n1,Café?,no\n007,1921,\n"


@pytest.fixture
def read(tmp_path):
    def read(name, content=None, with_outputs=False, **block):
        if content is not None:
            (tmp_path / name).write_bytes(content if type(content) is bytes else content.encode())
        source = DatasetSource(path=name, **block)
        dataset = read_dataset(source, tmp_path, lambda _: None, with_outputs=with_outputs)
        return [case for _, case in dataset]

    return read


@pytest.fixture
def xlsx(tmp_path):
    from openpyxl import Workbook

    def xlsx(change=None, **sheets):
        book = Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        if change:
            change(sheet)
        book.save(tmp_path / "a.xlsx")
        return "a.xlsx"

    return xlsx


@pytest.fixture
def ods(tmp_path):
    def ods(rows):
        with zipfile.ZipFile(tmp_path / "a.ods", "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
            archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
            archive.writestr(
                "content.xml",
                f'<office:document-content><table:table table:name="a">{rows}</table:table>'
                "</office:document-content>",
            )
        return "a.ods"

    return ods


def ods_row(*texts, row="", cell=""):
    cells = "".join(
        f'<table:table-cell {cell} office:value-type="string"><text:p>{text}</text:p>'
        "</table:table-cell>"
        for text in texts
    )
    padding = '<table:table-cell table:number-columns-repeated="16000"/>'
    return f"<table:table-row {row}>{cells}{padding}</table:table-row>"


@pytest.fixture
def parquet(tmp_path):
    import pyarrow.parquet

    def parquet(columns):
        pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "a.parquet")
        return "a.parquet"

    return parquet


def test_every_format_gives_the_same_cases(read, xlsx, ods, parquet):
    assert read("a.csv.gz", gzip.compress(CSV.encode())) == CASES
    assert read(xlsx(notes=[["Read me"]], cases=[["Title"], [], *GRID])) == CASES
    assert read(xlsx(cases=[[], [], *([None, None, *row] for row in GRID)])) == CASES
    assert read(ods("".join(ods_row(*line.split(",")) for line in CSV.split()))) == CASES
    table = {"ID": ["1", "007"], "input.q": ["Café?", "1921"], "expected": ["no", None]}
    assert read(parquet(table | {"image": [b"\xff", b""]})) == CASES
    text = "- {id: 1, input: {q: 'Café?'}, expected: no}\n- {id: 007, input: {q: '1921'}}"
    assert read("a.yaml", text) == CASES
    lines = "\n".join(
        json.dumps({"id": c.id, "input": c.input, "expected": c.expected}) for c in CASES
    )
    assert read("a.jsonl.gz", gzip.compress(lines.encode())) == CASES


def test_a_workbook_cell_is_the_text_that_was_typed(read, xlsx):
    cells = [0.1 + 0.2, True, datetime.date(2026, 3, 4), 123456789012345, -7.0]
    cases = read(xlsx(a=[["input"], *([cell] for cell in cells)]))
    assert [c.input for c in cases] == ["0.3", "TRUE", "2026-03-04", "123456789012345", "-7"]
    assert read(xlsx(a=[["input"], [1.234]]), types={"input": "number"})[0].input == 1.234


def test_a_cell_merged_downwards_fills_its_rows(read, xlsx):
    rows = [["input", "expected"], ["a", "yes"], ["b"], ["c"]]
    cases = read(xlsx(lambda sheet: sheet.merge_cells("B2:B3"), a=rows))
    assert [case.expected for case in cases] == ["yes", "yes", None]


@pytest.mark.parametrize(
    ("cell", "cause"),
    [("#DIV/0!", ":2: .*#DIV/0!"), (12345678901234567, ":2: .*15 digits"), ("=1+1", "calculated")],
)
def test_a_cell_that_has_lost_its_value_is_refused(read, xlsx, cell, cause):
    with pytest.raises(ConfigError, match=cause):
        read(xlsx(a=[["input", "expected"], ["q", cell]]))


def test_a_sheet_is_never_guessed(read, xlsx):
    name = xlsx(dev=GRID[:2], test=GRID)
    with pytest.raises(ConfigError, match="'dev' and 'test' could both"):
        read(name)
    with pytest.raises(ConfigError, match="Name one of 'dev', 'test'"):
        read(name, sheet="train")
    assert read(name, sheet="Test") == CASES


def test_limits_hold_after_unpacking(read, xlsx, ods, parquet, monkeypatch):
    with pytest.raises(ConfigError, match="64 MB"):
        read("a.jsonl.gz", gzip.compress(b'{"input":"' + b"x" * MAX_BYTES, 1))
    with pytest.raises(ConfigError, match="64 MB"):
        read(parquet({"input": ["x" * (MAX_BYTES + 1)]}))
    with pytest.raises(ConfigError, match="20,000,000 cells"):
        read(xlsx(lambda sheet: sheet.cell(1_000_000, 16_000, "stray"), a=GRID))
    wide, long = 'table:number-columns-repeated="9000"', 'table:number-rows-repeated="9000"'
    with pytest.raises(ConfigError, match="256 MB"):
        read(ods(ods_row("input") + ods_row("x", row=long, cell=wide)))
    monkeypatch.setattr(workbook_checks, "_MAX_BYTES", 10_000)
    with pytest.raises(ConfigError, match="unpacked"):
        read(xlsx(a=[["input"], ["x" * 20_000]]))


@pytest.mark.parametrize("name", ["a.csv.gz", "a.parquet", "a.xlsx", "a.ods"])
def test_a_damaged_file_is_refused_by_name(read, name):
    with pytest.raises(ConfigError, match=rf"^{name}:1: "):
        read(name, gzip.compress(CSV.encode())[:-12])


def test_parquet_keeps_its_types_and_nesting(read, parquet):
    import pyarrow

    table = {
        "id": [1.0, 2.0],
        "q": [[{"role": "user", "content": "Hi"}], [{"role": "user", "content": "Yo"}]],
        "answers": [{"text": ["a", "b"]}, None],
        "at": pyarrow.array([10**18 + 1, None], pyarrow.timestamp("ns", "UTC")),
        "weight": pyarrow.array([0.1, NAN], pyarrow.float32()),
        "big": [2**63 - 1, None],
    }
    one, two = read(
        parquet(table), input="q", expected="answers.text", metadata=["at", "weight", "big"]
    )
    metadata = {"at": "2001-09-09T01:46:40Z", "weight": 0.1, "big": 2**63 - 1}
    assert one == Case("1", table["q"][0], ["a", "b"], metadata)
    assert two == Case("2", table["q"][1])


@pytest.mark.parametrize("indent", [None, 1, "lines"])
def test_nan_is_a_gap_and_a_whole_float_is_an_id(read, indent):
    rows = [
        {"id": 1.0, "input": {"q": 'NaN \\" NaN', "n": NAN}, "expected": {"a": NAN, "b": 2**70}},
        {"id": 2.0, "input": "x", "expected": NAN, "metadata": NAN},
    ]
    text = (
        "\n".join(map(json.dumps, rows)) if indent == "lines" else json.dumps(rows, indent=indent)
    )
    cases = [Case("1", {"q": 'NaN \\" NaN', "n": None}, {"b": 2**70}), Case("2", "x")]
    assert read("a.json", text) == read("a.json", expected="expected") == cases


def test_nan_is_told_from_text_wherever_a_block_ends(read, monkeypatch):
    rng = random.Random(1)
    for _ in range(100):
        monkeypatch.setattr(json_array, "_CHUNK", rng.randint(1, 40))
        values = rng.choices([NAN, "NaN", '" NaN', "\\", '\\"', ", NaN,"], k=6)
        text = json.dumps([{"input": values}], indent=rng.choice([None, 0]))
        assert read("a.json", text)[0].input == [None if v is NAN else v for v in values]


def test_what_pandas_makes_is_read(read):
    import pandas

    frame = pandas.DataFrame(
        {
            "id": [1.0, 2.0],
            "input": pandas.to_datetime(["2026-03-04", "2026-03-05"]),
            "expected": [12, None],
            "metadata": [{"at": pandas.NaT, "n": pandas.NA}, None],
        }
    )
    cases = [Case("1", "2026-03-04T00:00:00", 12), Case("2", "2026-03-05T00:00:00")]
    for rows in (frame, frame.to_dict("records")):
        assert [case for _, case in read_dataset(rows, None, print)] == cases
    text = "input,expected\na,12345678901234567890123.0\nb,NaN\n"
    cases = read("a.csv", text, types={"expected": "integer"})
    assert [case.expected for case in cases] == [12345678901234567890123, None]
    with pytest.raises(ConfigError, match="lost digits"):
        read("a.jsonl", '{"id": 1e17, "input": 1}')


def test_columns_name_a_table_without_a_header(read, xlsx):
    block = {"columns": ["q", "a"], "input": "q", "expected": "a"}
    for name, text in [
        ("a.csv", "Is it?;input\nOr, is it?;B"),
        ("a.csv", "Q,A\nIs it?,input\nx,B"),
    ]:
        assert [case.expected for case in read(name, text, **block)] == ["input", "B"]
    assert [c.expected for c in read(xlsx(a=[["x", "A"], ["y", "B"]]), **block)] == ["A", "B"]
    with pytest.raises(ConfigError, match=r"a\.csv:1: .*this row has 3"):
        read("a.csv", "x,y,z", **block)
    for text, margin in [("Report,\nx,y", "1: the first row"), ("x,y\nTotal,", "2: the last row")]:
        with pytest.raises(ConfigError, match=margin):
            read("a.csv", text, **block)


def test_split_and_types_work_in_any_format(read):
    block = {"input": "q", "expected": "a", "split": {"a": ";"}, "types": {"a": "integer"}}
    for name, text in [
        ("a.csv", "q,a\nx,1; 2;\ny,;"),
        ("a.jsonl", '{"q":"x","a":"1;2"}\n{"q":"y"}'),
    ]:
        assert [case.expected for case in read(name, text, **block)] == [[1, 2], None]


def test_rows_reach_into_nested_json_and_see_what_is_around_them(read):
    question = {"id": "q", "question": "When?", "answers": [{"text": "May"}, {"text": "in May"}]}
    text = json.dumps(
        {"data": [{"title": "T", "paragraphs": [{"context": "C", "qas": [question]}]}]}
    )
    block = {"input": ["question", "context"], "expected": "answers.*.text", "metadata": "title"}
    assert read("a.json", text, rows="data.*.paragraphs.*.qas", **block) == [
        Case("q", {"question": "When?", "context": "C"}, ["May", "in May"], {"title": "T"})
    ]
    with pytest.raises(ConfigError, match=r"has no 'paragraph'\. Did you mean 'paragraphs'"):
        read("a.json", rows="data.*.paragraph.*.qas", **block)
    with pytest.raises(ConfigError, match=r"a\.json:3: the JSON is malformed"):
        read("a.json", '{\n"data": [],\n}', rows="data")
    with pytest.raises(ConfigError, match="`sheet` is not for this format"):
        read("a.json", sheet="a")


def test_several_files_are_one_suite(project):
    for name in ("b", "a"):
        (project.path / f"{name}.csv").write_text(f"id,input,expected\n{name},x{name},x{name}\n")
    (project.path / "app.py").write_text("def answer(q):\n    return q\n")
    (project.path / "oloproof.yaml").write_text(
        "project: p\ndataset: ['*.csv']\nsystem: {name: s, callable: 'app:answer'}\n"
        "evaluators: [{type: exact_match, criterion: ok}]\n"
    )
    (project.path / "release.yaml").write_text("rules: [{id: r, metric: ok, max_failures: 0}]\n")
    project.cli("run", expect=0)
    project.call("gate", expect=0)
    (project.path / "b.csv").write_text("id,input,expected\nb,xb,other\n")
    stale = project.call("gate")
    assert stale.code != 0 and "the dataset" in " ".join((stale.out + stale.err).split())
    (project.path / "c.csv").write_text("id,input\n\na,y\n")
    assert "c.csv:3: the id 'a' is also at a.csv:2" in project.cli("run", expect=2).err


def test_a_recorded_output_is_no_part_of_a_case(read):
    text = "input,answer\na, x \nb,\n"
    plain, recorded = (
        read("a.csv", text, output="answer"),
        read("a.csv", None, True, output="answer"),
    )
    assert [case.output for case in plain + recorded] == [UNSET, UNSET, " x ", UNSET]
    key = ProjectKey("k" * 32)
    (one, fingerprint), (other, same) = identified(plain[0], key), identified(recorded[0], key)
    assert (one.id, fingerprint) == (other.id, same)
    assert read("a.jsonl", '{"input": 1, "output": null}', True)[0].output is None
    with pytest.raises(ConfigError, match="both the output and what is expected"):
        read("a.jsonl", None, True, expected="output")
    with pytest.raises(ConfigError, match="no row has an 'output'"):
        read("a.csv", None, True)
