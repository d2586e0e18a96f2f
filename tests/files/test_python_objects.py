import enum
import json
import random
import sqlite3
from collections import deque, namedtuple
from contextlib import closing
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from ipaddress import ip_address
from pathlib import Path
from types import MappingProxyType
from uuid import UUID

import pytest

from oloproof.values.json import NotJson, to_json


class Status(enum.Enum):
    SENT = date(2026, 3, 4)


def test_single_values_are_written_as_pydantic_writes_them():
    pydantic, rng = pytest.importorskip("pydantic"), random.Random(0)
    values = [
        date(2026, 3, 4),
        *(datetime(2026, 3, 4, 5, 6, 7, 80, zone) for zone in (None, UTC)),
        datetime(2026, 3, 4, tzinfo=timezone(timedelta(hours=-3.5))),
        time(1, 2, tzinfo=UTC),
        *(Decimal("9.50"), Decimal("1E+3"), UUID(int=5), Path("a/b"), ip_address("::1")),
        *(Status.SENT, deque([1]), pydantic.AnyUrl("http://localhost")),
        namedtuple("Row", "id day")(7, date(2026, 3, 4)),
        {1: 0, date(2026, 3, 4): 0, Status.SENT.name: 0, 2.5: 0, False: 0},
        *(
            timedelta(*(rng.choice((0, rng.randint(-9999, 9999))) for _ in "dsu"))
            for _ in range(99)
        ),
    ]
    for value in values:
        assert to_json([value])[0] == pydantic.TypeAdapter(list).dump_json([value])


def test_a_pydantic_output_is_written_by_its_own_rules():
    pydantic = pytest.importorskip("pydantic")

    class Order(pydantic.BaseModel):
        day: date
        total: Decimal
        key: pydantic.SecretStr

    order = Order(day="2026-03-04", total="9.50", key="hunter2")
    assert to_json(order)[1] == json.loads(order.model_dump_json())
    assert b"hunter2" not in to_json(order)[0]


def test_database_rows_keep_their_column_names():
    with closing(sqlite3.connect(":memory:")) as database:
        database.row_factory = sqlite3.Row
        row = database.execute("select 7 as id, '9.50' as total").fetchone()
        joined = database.execute("select 1 as id, 2 as id").fetchone()
    columns = {"id": 7, "total": Decimal("9.50")}
    rows = [row, type("Row", (), {"_asdict": lambda _: columns})(), MappingProxyType(columns)]
    assert to_json(rows)[1] == [{"id": 7, "total": "9.50"}] * 3
    with pytest.raises(NotJson, match="two of its columns have one name"):
        to_json(joined)
