"""Installed packages: their state, and what their native code may do unseen."""

import os
import re
from base64 import urlsafe_b64encode
from functools import lru_cache
from hashlib import sha256
from importlib.machinery import all_suffixes
from pathlib import Path

from oloproof.cache.tracking.places import SITE
from oloproof.cache.tracking.project_files import walk

_OPENS_NO_FILES = re.compile(
    r"numpy|scipy|pandas|sklearn|threadpoolctl|psutil|greenlet|wrapt|sqlalchemy|\w+__mypyc"
    r"|pydantic|pydantic_core|jiter|msgspec|orjson|ujson|simplejson|ijson|msgpack|ormsgpack|rpds"
    r"|yaml|_yaml|tomli|regex|markupsafe|charset_normalizer|tiktoken|rapidfuzz|cryptography"
    r"|aiohttp|multidict|yarl|frozenlist|propcache|websockets|tornado"
    r"|zstandard|backports|_brotli|xxhash|mmh3|uuid_utils"
)
"""Their native code is handed bytes, or files that Python opened."""
STANDARD_READERS = frozenset({"_dbm", "_gdbm"})
NATIVE_CLIENTS = frozenset(
    {"psycopg", "psycopg2", "MySQLdb", "pyodbc", "pymssql", "oracledb", "confluent_kafka"}
    | {"pycurl", "curl_cffi", "primp", "grpc._channel"}
)
"""Modules that reach the network without Python's sockets."""


def may_open_files(package: str) -> bool:
    return not _OPENS_NO_FILES.fullmatch(package)


def is_in_project(name: str, root: Path) -> bool:
    return os.path.isfile(root / f"{name}.py") or os.path.isfile(root / name / "__init__.py")


def package_contents(name: str) -> list[bytes]:
    """A line for each file under this import name, whichever distributions put it there."""
    lines = []
    for folder in dict.fromkeys(map(os.path.realpath, SITE)):
        tops = [Path(folder, name + suffix) for suffix in ("", *all_suffixes())]
        if present := [top for top in tops if top.exists()]:
            records = _records(folder, os.stat(folder).st_mtime_ns).get(os.fsencode(name))
            for record in records or ():
                lines += _recorded_files(record, name)
            if not records:
                files = [*present, *(Path(entry) for top in present for entry in walk(top))]
                lines += [_line(Path(folder), file) for file in files if file.is_file()]
    return sorted(lines)


@lru_cache(maxsize=8)
def _records(folder: str, _modified: int) -> dict[bytes, list[Path]]:
    """By import name, the installers' lists of files that mention it."""
    records: dict[bytes, list[Path]] = {}
    for record in Path(folder).glob("*-info/RECORD"):
        for name in set(re.findall(rb"\n(\w+)[/.]", b"\n" + record.read_bytes())):
            records.setdefault(name, []).append(record)
    return records


def _recorded_files(record: Path, name: str) -> list[bytes]:
    """The installer's digests are trusted, except for a module that was edited afterwards."""
    folder, installed = record.parents[1], record.stat().st_mtime_ns
    listed = re.compile(rb"\n(%b[/.][^,\n]*),sha256=([^,]+)" % re.escape(os.fsencode(name)))
    lines = []
    for file, digest in listed.findall(b"\n" + record.read_bytes()):
        path = os.path.join(folder, os.fsdecode(file))
        try:
            edited = file.endswith(b".py") and os.stat(path).st_mtime_ns > installed
        except OSError:
            continue
        if not file.endswith(b".pyc"):
            lines.append(_line(folder, Path(path)) if edited else b"%b %b" % (file, digest))
    return lines


def _line(folder: Path, file: Path) -> bytes:
    digest = urlsafe_b64encode(sha256(file.read_bytes()).digest()).rstrip(b"=")
    return b"%b %b" % (os.fsencode(file.relative_to(folder).as_posix()), digest)


def installed_names() -> set[str]:
    folders = filter(os.path.isdir, SITE)
    return {name.partition(".")[0] for folder in folders for name in os.listdir(folder)}
