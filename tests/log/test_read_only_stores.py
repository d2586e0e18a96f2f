"""An auditor reads a store that they cannot write."""

import os
import shutil
import subprocess
import sys

import apsw
import pytest

from harness import posix_only
from oloproof.cli import app

pytestmark = posix_only

READING = (
    ["verify"],
    ["replay", "latest"],
    ["inspect", "latest"],
    ["runs"],
    ["log"],
    ["export", "latest", "--output", "run.jsonl"],
    ["report", "latest", "--html", "run.html"],
)
IN_ONE_PROCESS = f"""
from {app.__name__} import execute
print("exits", [execute(command) for command in {(*READING, ["run"])!r}])
"""


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def read_only(folder):
    """The words to put before a command, so that it cannot write there."""
    if os.getuid():
        for path in *folder.iterdir(), folder:
            path.chmod(0o500)
        return []
    mount = 'mount --bind -o ro "$0" "$0" && exec "$@"'
    words = ["unshare", "--mount", "sh", "-c", mount, str(folder)]
    if not shutil.which("unshare") or subprocess.run([*words, "true"]).returncode:
        pytest.skip("root may not mount here")
    return words


@pytest.mark.parametrize("beside", [(), ("wal",), ("wal", "shm")], ids=str)
def test_reading_commands_see_every_run_and_write_nothing(project, tmp_path, beside):
    project.set_up().cli("run", expect=0)
    store, copy = project.path / ".oloproof", tmp_path / "audit? 100%"
    if beside:  # while another connection is open, the second run stays in the write-ahead log
        holder = apsw.Connection(str(store / "store.sqlite"))
        holder.pragma("user_version")
    project.cli("run", "--no-cache", expect=0)
    copy.mkdir()
    for name in "store.sqlite", *(f"store.sqlite-{end}" for end in beside):
        shutil.copy(store / name, copy)
    before = contents(copy)
    project.env["OLOPROOF_HOME"] = str(copy)

    program, *words = *read_only(copy), sys.executable, "-c", IN_ONE_PROCESS
    done = project.cli(*words, program=program)
    assert f"exits {[0] * len(READING) + [2]}" in done.out, done
    assert "Verified 2 run(s)" in done.out
    assert "is read-only" in " ".join(done.err.split())
    assert contents(copy) == before
