"""Starts the `oloproof` command by forking a process that has already done the imports.

Importing NumPy, SciPy and our own modules is most of what a short command costs. `serving` writes
a small program that stands in for the command: it hands its arguments, folder, environment and
streams to the server, which runs the real entry point with them in a new process.
"""

import atexit
import gc
import marshal
import os
import select
import signal
import socket
import subprocess
import sys
import traceback
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

PRELOADED = (
    "oloproof.cli.app",
    "oloproof.config.policy",
    "oloproof.config.project",
    "oloproof.engine.running",
    "oloproof_projections.metrics.measuring",
    "ctypes",
    "scipy.special",
)
READ_AT_START = ("PYTHON", "LANG", "LC_", "TZ", "OPENBLAS", "OMP_", "COVERAGE")
"""Prefixes of the variables that a forked process would not notice."""

STAND_IN = """\
#!{python} -IS
import _socket, marshal, os, sys

if {{n: v for n, v in os.environ.items() if n.startswith({prefixes!r})}} != {variables!r}:
    os.execv({command!r}, [{command!r}, *sys.argv[1:]])
server = _socket.socket(_socket.AF_UNIX)
server.connect({address!r})
streams = b"".join(fd.to_bytes(4, sys.byteorder) for fd in range(3))
server.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, streams)])
server.sendall(marshal.dumps(([{command!r}, *sys.argv[1:]], os.getcwd(), dict(os.environ))))
os._exit(server.recv(1)[0])
"""


@contextmanager
def serving(command):
    """Gives the path of a program that does what `command` does. Linux only."""
    with TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        address, stand_in = f"{folder}/socket", Path(folder, "oloproof")
        listener.bind(address)
        listener.listen()
        stand_in.write_text(
            STAND_IN.format(
                python=sys.executable,
                prefixes=READ_AT_START,
                variables={n: v for n, v in os.environ.items() if n.startswith(READ_AT_START)},
                command=command,
                address=address,
            ),
            "utf-8",
        )
        stand_in.chmod(0o700)
        program = (
            f"from runpy import run_path; run_path({__file__!r})['serve']({listener.fileno()})"
        )
        with subprocess.Popen(
            [sys.executable, "-P", "-c", program],
            stdin=subprocess.PIPE,
            pass_fds=[listener.fileno()],
            cwd=folder,
        ):
            listener.close()
            yield str(stand_in)


def serve(descriptor):
    """Until standard input closes, which it does however the tests end."""
    if 0 in select.select([0, descriptor], [], [])[0]:
        return  # no test needed it
    for module in PRELOADED:
        import_module(module)
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(fileno=descriptor) as listener:
        while 0 not in select.select([0, listener], [], [])[0]:
            with listener.accept()[0] as client:
                if not os.fork():
                    try:
                        listener.close()
                        attend(client)
                    except BaseException:
                        traceback.print_exc()
                    os._exit(0)


def attend(client):
    """Run one command and report how it ended. Kill it if its stand-in is killed."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    streams = socket.recv_fds(client, 1, 3)[1]
    with client.makefile("rb") as request:
        arguments, folder, environment = marshal.load(request)
    if not (pid := os.fork()):
        client.close()
        become_command(streams, arguments, folder, environment)
    with client:
        signal.signal(signal.SIGCHLD, lambda *_: client.shutdown(socket.SHUT_RD))
        if not os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            client.recv(1)
            os.kill(pid, signal.SIGKILL)
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        with suppress(BrokenPipeError):
            client.send(bytes([128 - code if code < 0 else code]))


def become_command(streams, arguments, folder, environment):
    from oloproof.cli.entry import main

    for number, (name, stream) in enumerate(
        zip(("stdin", "stdout", "stderr"), streams, strict=True)
    ):
        os.dup2(stream, number)
        os.close(stream)
        like = getattr(sys, name)
        mode, buffering = ("w", 1) if number else ("r", -1)
        new = os.fdopen(number, mode, buffering, like.encoding, like.errors, closefd=False)
        setattr(sys, name, new)
        setattr(sys, f"__{name}__", new)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = arguments
    if generator := sys.modules.get("numpy.random"):
        generator.seed()  # or every command would draw the same numbers
    code = 0
    try:
        main()
    except SystemExit as done:
        code = done.code or 0
    except BaseException:
        traceback.print_exc()
        code = 1
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)
