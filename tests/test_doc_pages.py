"""Runs the commands of each page in docs/, in order, in one scratch folder.

A `console` block holds `$ command` lines. Each line under a command must appear within a line of
its output; whitespace is ignored and `...` matches anything. A command must exit 0, or as its
`# exit N` says. One that ends in `&` is a server: the page goes on once it has printed the lines
under it, or anything if there are none. `cd`, `cp` and `export` work as in a POSIX shell.
A block whose info string is `LANG title=NAME` is written to that file.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import textwrap
from contextlib import ExitStack

import pytest

from harness import COMMAND, ROOT, quick_command, wait_until

FENCE = re.compile(r"^( *)(`{3,})([^\n`]*)\n(.*?)^\1\2 *$", re.MULTILINE | re.DOTALL)
TITLE = re.compile(r"""\btitle=["']?([^\s"']+)""")
EXIT = re.compile(r"\s+# exit (\d+)\b.*$")


def blocks(text):
    return [(info.strip(), textwrap.dedent(body)) for _, _, info, body in FENCE.findall(text)]


def unseen(lines, output):
    def squeezed(text):
        return re.sub(r"[^\S\n]+", "", text)

    def pattern(line):
        return ".*".join(re.escape(squeezed(part)) for part in line.split("..."))

    output = squeezed(output)
    return [line for line in lines if not re.search(pattern(line), output)]


class Reader(ExitStack):
    """Someone who follows a page."""

    def __init__(self, scratch, command=COMMAND):
        super().__init__()
        self.folder, self.scratch = scratch / "work", scratch
        self.folder.mkdir()
        path = os.pathsep.join(
            [*map(os.path.dirname, (command, sys.executable)), os.environ["PATH"]]
        )
        self.env = {**os.environ, "PATH": path}
        if command == COMMAND:
            self.env.update(PYTHONUNBUFFERED="1", PYTHONUTF8="1")

    def follow(self, text):
        for info, body in blocks(text):
            if title := TITLE.search(info):
                (self.folder / title[1]).parent.mkdir(parents=True, exist_ok=True)
                (self.folder / title[1]).write_text(body, "utf-8")
            elif info == "console":
                before, *steps = re.split(r"(?m)^\$ ", body)
                assert not before.strip(), f"a console block starts with a command:\n{body}"
                for step in steps:
                    command, *lines = step.replace("\\\n", " ").splitlines()
                    self.type(command, lines)

    def type(self, command, lines):
        code = int(found[1]) if (found := EXIT.search(command)) else 0
        command = EXIT.sub("", command)
        match shlex.split(command, comments=True):
            case [*words, "&"]:
                self.serve(words, lines)
            case ["cd", folder]:
                self.folder = (self.folder / folder).resolve(strict=True)
            case ["cp", source, target]:
                shutil.copy(self.folder / source, self.folder / target)
            case ["export", *pairs] if not re.search(r"[$`]", command):
                self.env.update(pair.split("=", 1) for pair in pairs)
            case _:
                self.run(command, lines, code)

    def options(self, stdout):
        streams = {"stdin": subprocess.DEVNULL, "stdout": stdout, "stderr": subprocess.STDOUT}
        return {"cwd": self.folder, "env": self.env, "encoding": "utf-8", **streams}

    def run(self, command, lines, code):
        done = subprocess.run(command, shell=True, timeout=120, **self.options(subprocess.PIPE))
        shown = f"$ {command}\n{done.stdout}"
        assert done.returncode == code, f"exit {done.returncode}, not {code}:\n{shown}"
        assert not (missing := unseen(lines, done.stdout)), f"{missing} not in:\n{shown}"

    def serve(self, words, lines):
        log = self.scratch / f"server-{len(list(self.scratch.iterdir()))}.log"
        program = shutil.which(words[0], path=self.env["PATH"])
        with log.open("w") as file:
            server = subprocess.Popen([program, *words[1:]], **self.options(file))
        self.callback(server.wait)
        self.callback(server.kill)

        def ready():
            output = log.read_text("utf-8")
            assert server.poll() is None and "Traceback" not in output, f"{words}:\n{output}"
            return output and not unseen(lines, output)

        wait_until(ready, 30)


PAGES = [
    page
    for page in sorted((ROOT / "docs").rglob("*.md"))
    if any(info == "console" for info, _ in blocks(page.read_text("utf-8")))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_page_works_as_written(page, tmp_path):
    depends_on_imports = page.stem in ("cache", "model-calls")
    with Reader(tmp_path, COMMAND if depends_on_imports else quick_command()) as reader:
        reader.follow(page.read_text("utf-8"))


@pytest.mark.parametrize(
    ("steps", "holds"),
    [
        ("$ python a/say.py  # exit 3\none ...  three\n", True),
        ("$ cd a\n$ cp say.py b.py\n$ python b.py  # exit 3\ntwo\n", True),
        ("$ python a/say.py\n", False),
        ("$ python a/say.py  # exit 3\nthree ... one\n", False),
        ("$ python a/say.py  # exit 3\none ... four\n", False),
    ],
)
def test_a_page_is_held_to_its_output_and_exit_codes(steps, holds, tmp_path):
    script = "```python title=a/say.py\nprint('one two three\\nfour')\nraise SystemExit(3)\n```\n"
    with Reader(tmp_path) as reader, ExitStack() if holds else pytest.raises(AssertionError):
        reader.follow(f"{script}\n```console\n{steps}```\n")
