import csv
import random

import pytest

from oloproof.datasets.cells import parse_number
from oloproof.datasets.tables import read_table, write_table


def test_no_written_cell_opens_as_a_formula(tmp_path):
    formulas = ["=1+1", "+1", "-1+2", "@SUM(A1)", "\t=1", "\u200b=1", " =1", "\r=1"]
    harmless = [-1.5, "-5", "a=b", "'tis"]
    write_table(tmp_path / "a.csv", ["=id"], [{"=id": cell} for cell in formulas + harmless])
    with open(tmp_path / "a.csv", encoding="utf-8-sig", newline="") as file:
        cells = [cell for (cell,) in csv.reader(file)]
    assert cells == [f"'{cell}" for cell in ["=id", *formulas]] + list(map(str, harmless))


@pytest.mark.parametrize("name", ["a.csv", "a.tsv"])
def test_any_text_comes_back_as_it_was_written(tmp_path, name):
    rng = random.Random(2)
    alphabet = "'=-+@5 \t\r\n\",;é\u200b\u2028"
    rows = [
        {"id": str(n), "text": "".join(rng.choices(alphabet, k=rng.randrange(6)))}
        for n in range(2000)
    ]
    write_table(tmp_path / name, ["id", "text"], rows)
    assert [row for _, row in read_table(tmp_path / name, ["id", "text"], unescape=True)] == rows


def test_apostrophes_stay_unless_unescaping_is_asked_for(tmp_path):
    (tmp_path / "a.csv").write_text("Title\n\nCase ID;Other\n'=1;x\n")
    table = read_table(tmp_path / "a.csv", ["case_id"])
    assert (table.line, table.columns) == (3, ["case_id", "Other"])
    assert list(table) == [(4, {"case_id": "'=1", "Other": "x"})]


@pytest.mark.parametrize(
    ("cell", "number"),
    [
        ("0,125", 0.125),
        ("1.234", 1.234),
        ("1,234.5", 1234.5),
        ("1.234,5", 1234.5),
        ("1\xa0234", 1234),
        ("1,234,567", 1234567),
        (" −1E-2 ", -0.01),
    ],
)
def test_numbers_as_spreadsheets_spell_them(cell, number):
    assert parse_number(cell) == number


@pytest.mark.parametrize(
    ("cell", "delimiter"),
    [("1,234", ","), ("1.234", ";"), ("50%", ","), ("nan", ","), ("1e999", ","), ("1,2,3", ",")],
)
def test_doubtful_numbers_are_refused(cell, delimiter):
    with pytest.raises(ValueError, match=r"ambiguous|not a number"):
        parse_number(cell, delimiter)
