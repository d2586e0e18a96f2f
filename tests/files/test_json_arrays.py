import json
import random

import pytest

from oloproof.datasets import json_array
from oloproof.datasets.json_rows import read_json_rows
from oloproof.errors import ConfigError


@pytest.fixture
def rows_of(tmp_path):
    def rows_of(text):
        (tmp_path / "a.json").write_bytes(text.encode())
        return list(read_json_rows(tmp_path / "a.json"))

    return rows_of


def test_values_are_exactly_those_of_the_standard_parser(rows_of, monkeypatch):
    rng = random.Random(0)
    leaves = [None, True, -0.0, 1e300, 0.1, 15.0, 2**200, -(2**63) - 1, '\\ud800"😀\0é', ""]

    def value(depth):
        items = [value(depth - 1) for _ in range(rng.randrange(4) if depth else 0)]
        return rng.choice([rng.choice(leaves), items, {f"k{i}": v for i, v in enumerate(items)}])

    for _ in range(100):
        monkeypatch.setattr(json_array, "_CHUNK", rng.randint(1, 60))
        rows = [value(3) for _ in range(4)]
        text = json.dumps(rows, indent=rng.choice([None, 1]), ensure_ascii=rng.random() < 0.5)
        assert repr([row for _, row in rows_of(text)]) == repr(rows)


def test_each_row_has_the_line_where_it_starts(rows_of):
    assert rows_of('[{\r\n"a": 1.5e1}, {\n},\n\n{},\n]') == [(1, {"a": 15.0}), (2, {}), (5, {})]
    assert rows_of('{\n"a": 1\n}\n{\n"a": 2\n}') == [(1, {"a": 1}), (4, {"a": 2})]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ('"\\ud800x"', "surrogate"),
        ('"\\uDC00"', "surrogate"),
        ("9" * 5000, "too many digits"),
        ("1e" + "9" * 30, "too many digits"),
        ("1e999", "Infinity"),
        ("-Infinity", "Infinity"),
        ("'private'", "malformed"),
        ("[" * 200 + "]" * 200, "200 levels"),
        ("1}] [", "more after"),
        (f'"{"x" * 5000}"', "larger than the limit"),
    ],
    ids=lambda text: text[:12],
)
def test_a_bad_row_is_refused_with_its_line(rows_of, monkeypatch, row, cause):
    if cause == "larger than the limit":
        monkeypatch.setattr(json_array, "MAX_BYTES", 1000)
        monkeypatch.setattr(json_array, "_CHUNK", 100)
    with pytest.raises(ConfigError, match=rf"^a\.json:3: .*{cause}") as raised:
        rows_of(f'[\n{{}},\n{{"a": {row}}}\n]')
    assert "private" not in str(raised.value)
