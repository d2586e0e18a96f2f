import dataclasses
import enum
import json
import random

import msgspec
import numpy as np
import pytest

from oloproof.values.json import MAX_BYTES, NotJson, from_json, to_json
from oloproof.values.paths import ABSENT, lookup


class Colour(enum.Enum):
    RED = "red"


@dataclasses.dataclass
class Point:
    x: object


class Reply(msgspec.Struct, rename="camel"):
    top_label: object


class Model:
    def model_dump(self):
        return {"items": (1, 2)}


def nested(depth):
    value = []
    for _ in range(depth - 1):
        value = [value]
    return value


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({"b": (1, None), "a": 2**70}, b'{"b":[1,null],"a":1180591620717411303424}'),
        ([np.float64(0.5), np.int8(3), np.True_, np.str_("x")], b'[0.5,3,true,"x"]'),
        (np.array([[1, 2]]), b"[[1,2]]"),
        (Point(Colour.RED), b'{"x":"red"}'),
        (Reply(Model()), b'{"topLabel":{"items":[1,2]}}'),
    ],
)
def test_python_values_become_plain_json(value, expected):
    data, copy = to_json(value)
    assert data == expected
    assert repr(copy) == repr(json.loads(expected))


@pytest.mark.parametrize(
    "bad",
    [
        {1},
        b"x",
        {(1, 2): 0},
        np.datetime64(1, "ns"),
        float("nan"),
        np.float32("inf"),
        {1: "a", "1": "b"},
        "\udc00",
        {"\udc00": 1},
        object(),
        Point,
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_json_cannot_hold_is_refused_with_its_place(bad):
    with pytest.raises(NotJson, match=r"^output\.items\.1\.x "):
        to_json({"items": [0, Point(bad)]})


def test_a_cycle_is_refused_but_a_value_used_twice_is_not():
    shared = ()
    assert to_json([shared, shared])[0] == b"[[],[]]"
    loop = {}
    loop["next"] = [loop]
    with pytest.raises(NotJson, match=r"verdict\.next\.0 contains itself"):
        to_json(loop, "verdict")


def test_the_copy_is_independent_of_the_original():
    value = {"items": [1]}
    copy = to_json(value)[1]
    value["items"].append(2)
    assert copy == {"items": [1]}


def test_two_hundred_levels_are_allowed_and_no_more():
    assert from_json(to_json(nested(200))[0]) == nested(200)
    assert from_json(json.dumps(["[" * 500]).encode()) == ["[" * 500]
    for depth in (201, 5000):
        with pytest.raises(NotJson, match="200 levels"):
            to_json(nested(depth))
        with pytest.raises(NotJson, match="200 levels"):
            from_json(b"[" * depth + b"]" * depth)


def test_values_past_64_mb_are_refused():
    with pytest.raises(NotJson, match="64 MB"):
        to_json("x" * MAX_BYTES)
    with pytest.raises(NotJson, match="64 MB"):
        from_json(bytes(MAX_BYTES + 1))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b'{"a": [NaN]}', "a.0 is NaN"),
        (b"1e999", "Infinity"),
        (b'"\\udc00"', "surrogate"),
        (b'"\xff"', "UTF-8"),
        (b"{'a': 1}", "double quotes"),
        (b"", "malformed"),
    ],
)
def test_bad_json_is_explained(data, cause):
    with pytest.raises(NotJson, match=cause):
        from_json(data)


def test_the_fast_and_the_slow_conversion_agree():
    rng = random.Random(1)

    def value(depth):
        leaf = rng.choice([None, True, -0.0, 1e300, rng.getrandbits(80), "é\u2028😀", ""])
        size = range(rng.randrange(4) if depth else 0)
        items = [value(depth - 1) for _ in size]
        return rng.choice([leaf, items, {f"k{-i}": item for i, item in enumerate(items)}])

    for _ in range(200):
        plain = value(3)
        assert repr(to_json((plain,))) == repr(to_json([plain]))


@pytest.mark.parametrize(
    ("path", "found"),
    [
        ("null", None),
        ("items.1.text", "b"),
        ("0", "zero"),
        *((path, ABSENT) for path in ("x", "items.2", "items.-1", "items.²", "null.x", "0.0", "")),
    ],
)
def test_dotted_paths(path, found):
    value = {"null": None, "0": "zero", "items": [{}, {"text": "b"}]}
    assert lookup(value, path) == found
    assert lookup(value, None) is value
