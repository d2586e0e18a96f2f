"""A project in a scratch folder, driven through the real command."""

import atexit
import json
import os
import subprocess
import sys
import textwrap
import threading
import time
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import StringIO
from pathlib import Path

import pytest
import yaml

import fork_server

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
COMMAND = str(Path(sys.executable).with_name("oloproof"))

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the shared folder is absent")
posix_only = pytest.mark.skipif(os.name != "posix", reason="it sends POSIX signals")


@cache
def quick_command():
    """A program that does what COMMAND does. On Linux, it has the imports already done."""
    if sys.platform != "linux":
        return COMMAND
    until_exit = ExitStack()
    atexit.register(until_exit.close)
    return until_exit.enter_context(fork_server.serving(COMMAND))


class Done:
    def __init__(self, code, out, err):
        self.code, self.out, self.err = code, out, err
        self.text = out + err

    @property
    def json(self):
        return json.loads(self.out)

    def __repr__(self):
        return f"exit {self.code}\n{self.text}"


class Project:
    """Three ways to run a command:

    - `call` runs it in this process. It is for commands that run none of the project's code.
    - `cli` runs it in a new process, forked from one that has done the imports. In a test marked
      `fresh_processes` it starts a new interpreter, as it must where what is imported matters.
    - `start` always starts a new interpreter, and returns the process.
    """

    fresh_processes = False

    def __init__(self, path):
        self.path = Path(path)
        self.path.mkdir(parents=True, exist_ok=True)
        self.env = {}

    def write(self, name, content):
        """Text is dedented; a list becomes JSON lines, and a dict YAML."""
        if isinstance(content, list):
            content = "".join(json.dumps(row) + "\n" for row in content)
        elif isinstance(content, dict):
            content = yaml.safe_dump(content, sort_keys=False)
        else:
            content = textwrap.dedent(content).lstrip("\n")
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content, "utf-8")
        return path

    def edit(self, name, old, new):
        text = (self.path / name).read_text("utf-8")
        assert old in text
        (self.path / name).write_text(text.replace(old, new), "utf-8")

    def set_up(self, app="def answer(n): return n", rows=30, rules=None, system=None, **config):
        """By default, case `cN` has input N and expects N, and the metric `ok` must reach 70%."""
        if isinstance(rows, int):
            rows = [{"id": f"c{n}", "input": n, "expected": n} for n in range(rows)]
        self.write("app.py", app)
        self.write("cases.jsonl", rows)
        target = (
            {}
            if {"http", "rag", "prompt", "command", "recorded"} & set(system or ())
            else {"callable": "app:answer"}
        )
        self.write(
            "oloproof.yaml",
            {
                "project": "test",
                "dataset": "cases.jsonl",
                "system": {"name": "bot", **target, **(system or {})},
                "evaluators": [{"type": "exact_match", "criterion": "ok"}],
                **config,
            },
        )
        if rules != []:
            self.policy(*rules or [{"metric": "ok", "min": 0.7}])
        return self

    def policy(self, *rules, file="release.yaml", **settings):
        rules = [{"id": f"rule{at}", **rule} for at, rule in enumerate(rules)]
        return self.write(file, {"rules": rules, **settings})

    def start(self, *args, program=COMMAND, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(
            [program, *map(str, args)],
            cwd=self.path,
            env={**os.environ, **self.env},
            encoding="utf-8",
            **{**pipes, **options},
        )

    def cli(self, *args, expect=None, input="", **options):
        if not (options or self.fresh_processes):
            options["program"] = quick_command()
        with self.start(*args, **options) as process:
            try:
                out, err = process.communicate(input, timeout=120)
            finally:
                process.kill()
        return _checked(Done(process.returncode, out, err), expect)

    def call(self, *args, expect=None):
        from oloproof.cli import app, shell

        out, err = StringIO(), StringIO()
        with pytest.MonkeyPatch.context() as patch, redirect_stdout(out), redirect_stderr(err):
            patch.chdir(self.path)
            for name, value in self.env.items():
                patch.setenv(name, value)
            shell.out.cache_clear()
            shell.err.cache_clear()
            code = app.execute(list(map(str, args)))
        return _checked(Done(code, out.getvalue(), err.getvalue()), expect)

    def inspect(self, run="latest", *more):
        return self.call("inspect", run, "--json", *more, expect=0).json

    def metric(self, name="ok", run="latest", scope="global"):
        found = self.inspect(run)["metrics"]
        return next(m for m in found if (m["metric"], m["scope"]) == (name, scope))

    def store_bytes(self):
        return b"".join(p.read_bytes() for p in (self.path / ".oloproof").rglob("*") if p.is_file())


def _checked(done, expect):
    assert "Traceback" not in done.text, done
    assert expect is None or done.code == expect, done
    return done


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


class Request(BaseHTTPRequestHandler):
    """What a loopback server's function is given: `.body`, `.json`, `.headers`, `.path`."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.command, self.path, self.headers, self.body))
        self.server.respond(self)

    do_GET = do_PUT = do_POST

    @property
    def json(self):
        return json.loads(self.body)

    def reply(self, body, status=200, **headers):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content_Length": len(data), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, *_):
        pass


@contextmanager
def loopback(respond):
    """A server of the test's own, with `.url` and the `.requests` that it got."""
    with _Server(("127.0.0.1", 0), Request) as server:
        server.respond, server.requests = respond, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
