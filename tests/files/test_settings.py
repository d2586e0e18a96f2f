import enum
import re
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import pytest
from msgspec import Meta, Struct

from oloproof.datasets.reading import DatasetSource
from oloproof.errors import ConfigError
from oloproof.settings.loading import convert_settings, find_settings, read_settings


class State(enum.StrEnum):
    FAIL = "FAIL"
    MANUAL_REVIEW = "MANUAL_REVIEW"


class Floor(Struct, frozen=True, kw_only=True, tag="floor"):
    REFUSED: ClassVar[dict[str, str]] = {"hazard": "Hazards are not supported."}
    id: str
    min: Annotated[float, Meta(ge=0, le=1)] | None = None
    max: float | None = None

    def __post_init__(self):
        if self.min is not None and self.max is not None:
            raise ConfigError("min and max exclude each other.", "max")


class Count(Struct, frozen=True, tag="count"):
    limit: int = 0


class Policy(Struct, frozen=True, kw_only=True):
    REFUSED: ClassVar[dict[str, str]] = {"billing": "Billing is not supported."}
    name: str = ""
    strict: bool = True
    rules: tuple[Floor | Count, ...] = ()
    block_on: Annotated[list[State], Meta(min_length=1)] | None = None
    direction: Literal["min", "max"] = "min"
    band: tuple[float, float] = (0, 1)
    dataset: str | DatasetSource = ""
    schema: str | dict[str, Any] = ""
    positive: bool | int | str = True


@pytest.fixture
def read(tmp_path):
    def read(text):
        path = tmp_path / "release.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_settings(path, Policy)

    return read


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *((f"name: {name}", {"name": name}) for name in ("1.10", "2026-10-08", "no", "on", "007")),
        ("\ufeff---\r\nstrict: Off\r\n", {"strict": False}),
        ("rules: [{type: Floor, id: a, min: 1e-1}]", {"rules": (Floor(id="a", min=0.1),)}),
        ("rules:\n  # - type: count\n", {}),
        ("block_on: [fail]\ndirection: MAX", {"block_on": [State.FAIL], "direction": "max"}),
        ("dataset: {path: a, input: b}", {"dataset": DatasetSource(path="a", input="b")}),
        ("schema: a.json", {"schema": "a.json"}),
        ("positive: 2", {"positive": 2}),
        ("positive: '2'", {"positive": "2"}),
        ("positive: no", {"positive": "no"}),
        (
            "schema: {1: [no, on, 2026-10-08, 007, 1:30, true, ~, 1e3, '1', !!str 2, .nan]}",
            {
                "schema": {
                    "1": [
                        "no",
                        "on",
                        "2026-10-08",
                        "007",
                        "1:30",
                        True,
                        None,
                        1e3,
                        "1",
                        "2",
                        ".nan",
                    ]
                }
            },
        ),
        (
            "rules:\n- &a {type: floor, id: a, min: 0.5}\n- {id: b, <<: *a}",
            {"rules": (Floor(id="a", min=0.5), Floor(id="b", min=0.5))},
        ),
    ],
)
def test_settings_mean_what_was_typed(read, text, expected):
    assert repr(read(text).value) == repr(Policy(**expected))


RULE = "rules:\n  - type: floor\n    id: a\n"


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (RULE + "    min: 0.9\n    min: 0", 5, "'min' is set twice, on lines 4 and 5"),
        *((f"{RULE}    min: {bad}", 4, "finite number") for bad in ("no", "true", "nan", ".inf")),
        (RULE + "    min: 80", 4, "min is 80, but must be at least 0 and at most 1"),
        (RULE + "    min: 80%", 4, "Did you mean 0.8?"),
        (RULE + "    mn: 1", 4, "Did you mean 'min'?"),
        (RULE + "    min: 1\n    max: 1", 5, "exclude each other"),
        ("\nrules:\n  - type: floor", 3, "rules.0.id is missing"),
        ("rules:\n  - type: flor", 2, "Did you mean 'floor'?"),
        ("rules:\n  - typ: floor", 2, "Did you mean 'type'?"),
        ("rules:\n  - type: hazard", 2, "Hazards are not supported."),
        ("rules: [{type: count, limit: 1.5}]", 1, "whole number"),
        ("\nbilling: {}", 2, "Billing is not supported."),
        ("block_on:\n  - FAIL\n  - MANUAL-REVIEW", 3, "Did you mean 'MANUAL_REVIEW'?"),
        ("block_on: []", 1, "is empty"),
        ("block_on: FAIL", 1, "must be a list"),
        ("band: [1]", 1, "exactly 2"),
        ("schema: {a: 1e999}", 1, "finite"),
        ("dataset: [a]", 1, "a single value or a mapping"),
        ("dataset:\n\tpath: a", 2, "not tabs"),
        ("name: !!python/object:os.system x", 1, "tag"),
        ("name: a\n---\nname: b", 2, "second YAML document"),
        ("schema: &a {b: *a}", 1, "names no anchor"),
        ("# nothing\n", 1, "empty"),
        ("\nname: \x1b", 2, "'\\x1b'"),
        ("\nname: café".encode("cp1252"), 2, "UTF-8"),
        ("name: a".encode("utf-16"), 1, "UTF-8"),
    ],
)
def test_a_mistake_is_refused_with_its_line_and_cause(read, text, line, cause):
    with pytest.raises(
        ConfigError, match=rf"^release\.yaml:{line}: .*{re.escape(cause)}"
    ) as caught:
        read(text)
    assert caught.value.field == ()


def test_files_past_the_limits_are_refused(read):
    doubling = "".join(f"  a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
    for text in (f"name: {'x' * 5 * 2**20}", f"schema:\n  a0: &a0 [x]\n{doubling}"):
        with pytest.raises(ConfigError, match="limit of 5 MB"):
            read(text)
    deepening = "".join(f"  a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200))
    for text in ("[" * 100_000, "- " * 100_000, f"schema:\n  a0: &a0 [x]\n{deepening}"):
        with pytest.raises(ConfigError, match="limit of 200 levels"):
            read(text)
    assert read(f"schema: {{a: {'[' * 198}{']' * 198}}}").value.schema.keys() == {"a"}


@pytest.mark.parametrize(
    ("field", "message"),
    [
        (("rules", 0, "id"), "release.yaml:4: late"),
        (("rules", 0, "min"), "release.yaml:3: late"),
        (("absent",), "release.yaml:1: late"),
        ((), "late"),
    ],
)
def test_a_later_error_is_placed_at_the_nearest_line(read, field, message):
    settings = read("name: a\n" + RULE)
    with pytest.raises(ConfigError) as caught, settings.locating():
        raise ConfigError("late", *field)
    assert (str(caught.value), caught.value.field) == (message, ())


def test_python_values_get_the_same_checks():
    given = {"rules": [Floor(id="a", min=1), {"type": "count"}], "dataset": Path("a.csv")}
    expected = Policy(rules=(Floor(id="a", min=1.0), Count()), dataset="a.csv")
    assert convert_settings(given, Policy) == expected
    for bad in (80, True, float("nan")):
        with pytest.raises(ConfigError, match=r"^rules\.0\.min is") as caught:
            convert_settings(Policy(rules=[Floor(id="a", min=bad)]), Policy)
        assert caught.value.field == ("rules", 0, "min")
    with pytest.raises(ConfigError, match=r"schema\.enum is a Python bytes"):
        convert_settings({"schema": {"enum": b"1"}}, Policy)


def test_either_yaml_suffix_is_found_but_not_both(tmp_path):
    path, twin = tmp_path / "release.yaml", tmp_path / "release.yml"
    assert find_settings(path) is None
    twin.touch()
    assert find_settings(path) == twin
    path.touch()
    with pytest.raises(ConfigError, match="Keep one"):
        find_settings(path)
