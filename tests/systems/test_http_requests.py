"""An HTTP system's body, its streamed replies and the server that it starts."""

import json
import socket
import sys
import time

import pytest

from harness import loopback

SSE, LINES = "text/event-stream; charset=utf-8", "application/x-ndjson"
ROW = {"id": "a", "input": 1, "expected": "We open"}
SERVER = """
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

class Echo(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body)
    do_GET = do_POST

HTTPServer(("127.0.0.1", int(sys.argv[1])), Echo).serve_forever()
"""


def test_values_in_a_body_stay_json_values(project):
    given = {"q": 'a", "admin": true, "{{ 1 }}\n', "n": 3, "tags": [None]}
    body = {
        "q": "{{ input.q }}",
        "n": "{{ input.n }}",
        "rest": ["{{ input.tags }}", "{{ input.n }} of {{ params.k }}", False],
    }
    with loopback(lambda request: request.reply(1)) as server:
        system = {"http": {"url": server.url, "body": body}, "params": {"k": 5}}
        project.set_up(rows=[ROW | {"input": given}], system=system).call("run")
        assert json.loads(server.requests[0][3]) == {
            "q": given["q"],
            "n": 3,
            "rest": [[None], "3 of 5", False],
        }
        project.set_up(
            rows=[ROW | {"input": given}, {**ROW, "id": "b", "input": {}}], system=system
        )
        assert "cases.jsonl:2" in project.call("run", expect=2).text
        assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("kind", "path", "body", "is_read"),
    [
        (SSE, "t", ': hi\r\n\r\ndata: {"t":\r\ndata: "We "}\r\n\r\ndata:{"t":"open"}', True),
        (
            SSE,
            "t",
            'data: {"t":null}\n\ndata: ping\n\ndata: {"t":"We open"}\n\ndata: [DONE]\n\n',
            True,
        ),
        (SSE, None, "data: We\n\ndata:  open\n\nevent: done\ndata: {}\n\n", True),
        (SSE, None, 'data: "We "\n\ndata: "open"\n\n', True),
        (LINES, "m.t", '{"m":{"t":"We "}}\n{"m":{"t":"open"}}\n{"done":true}\n', True),
        (SSE, "t", 'data: {"t":"We open"}\n\nevent: error\ndata: overloaded\n\n', False),
        (LINES, "t", '{"t":"We open"}\n{"error":"out of memory"}\n', False),
        (SSE, "t", 'data: {"t":"We open"}\n\ndata: {"t":"nev', False),
        (SSE, "t", 'data: {"u":"We open"}\n\n', False),
        (SSE, None, 'data: {"t":"We open"}\n\n', False),
        (SSE, "t", "", False),
    ],
)
def test_a_stream_is_joined_unless_it_broke(project, kind, path, body, is_read):
    with loopback(lambda request: request.reply(body.encode(), Content_Type=kind)) as server:
        project.set_up(rows=[ROW], system={"http": {"url": server.url, "output_path": path}})
        project.call("run")
    metric = project.metric()
    assert (metric["estimate"], metric["n_missing"]) == ((1, 0) if is_read else (None, 1))


def test_the_first_token_is_the_first_piece_of_the_output(project):
    def respond(request):
        pieces = [f'data: {{"t": "{text}"}}\n\n'.encode() for text in ("", "We", " open")]
        request.reply(pieces[0], Content_Type=SSE, Content_Length=sum(map(len, pieces)))
        for piece in pieces[1:]:
            time.sleep(0.1)
            request.wfile.write(piece)

    sources = "first_token_ms", "latency_ms"
    metrics = [{"id": s, "type": "quantile", "source": s, "quantile": 0.5} for s in sources]
    with loopback(respond) as server:
        system = {"version": "1", "http": {"url": server.url, "output_path": "t"}}
        project.set_up(rows=[ROW], system=system, metrics=metrics)
        for _ in ("live", "cached"):
            project.call("run")
            first, whole = (project.metric(source)["estimate"] for source in sources)
            assert 100 <= first < whole
    project.call("verify", "latest", expect=0)
    project.set_up(metrics=metrics)
    assert "no first_token_ms" in project.cli("run", expect=2).text


def started(project, script, **more):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    project.write("server.py", script)
    http = {"url": f"http://127.0.0.1:{port}", "start": [sys.executable, "server.py", str(port)]}
    project.set_up(rows=4, rules=[{"metric": "ok", "min": 0.1}], system={"http": http | more})
    return port


def test_a_server_is_started_and_stopped(project):
    port = started(project, SERVER, ready="/health")
    project.call("run", expect=0)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))
    project.write("server.py", f"{SERVER}# edited")
    stale = project.call("gate")
    assert stale.code and "server.py" in stale.text


def test_a_server_that_cannot_start_says_why(project):
    port = started(project, "raise SystemExit('no database')")
    assert "no database" in project.call("run", expect=2).text
    with socket.create_server(("127.0.0.1", port)):
        assert "listens" in project.call("run", expect=2).text
    started(project, "import time; time.sleep(60)", start_timeout_s=0.1)
    assert "not ready" in " ".join(project.call("run", expect=2).text.split())
