import gzip
import socket
import time
from collections import Counter
from email.utils import formatdate

import pytest

from harness import loopback
from oloproof.network.http import retry_after


def rows(*ways):
    return [{"id": way, "input": way, "expected": "fine"} for way in ways]


def test_each_kind_of_reply_is_retried_or_explained(project):
    asked = Counter()

    def respond(request):
        way = request.json
        asked[way] += 1
        first = asked[way] == 1
        if way == "seconds" and first:
            request.reply({}, 429, Retry_After=1)
        elif way == "date" and first:
            request.reply({}, 429, Retry_After=formatdate(time.time() + 2, usegmt=True))
        elif way == "tomorrow":
            request.reply({}, 429, Retry_After=86400)
        elif way in ("500", "400"):
            request.reply({"detail": "question is required"}, int(way))
        elif way == "302":
            request.reply({"answer": "fine"}, 302, Location="/v2?key=hush")
        elif way == "html":
            request.reply(b"<html>Sign in</html>", Content_Type="text/html")
        elif way == "keyless":
            request.reply({"result": 1, "debug": 2})
        elif way == "bomb":
            request.reply(gzip.compress(b" " * (65 << 20), 1), Content_Encoding="gzip")
        elif way == "drip" and first:
            request.wfile.write(b"HTTP/1.1 200 OK\r\n")
            for _ in range(100):
                request.wfile.write(b"X-Wait: 1\r\n")
                time.sleep(0.2)
        else:
            request.reply({"answer": "fine"})

    ways = ["seconds", "date", "drip", "tomorrow", "500", "400", "302", "html", "keyless", "bomb"]
    with loopback(respond) as server:
        http = {"url": server.url, "output_path": "answer", "timeout_s": 3}
        project.set_up(rows=rows(*ways), system={"http": http}).cli("run", expect=3)
    assert asked == {**dict.fromkeys(ways, 1), "seconds": 2, "date": 2, "drip": 2, "500": 4}
    waited = project.inspect("latest", "--case", "seconds")["replicates"][0]["execution"]
    assert waited["attempts"] == 2
    failures = project.inspect("latest", "--failures")["failures"]
    errors = {f["scenario"]["id"]: f["execution"]["error"]["message"] for f in failures}
    wanted = {
        "tomorrow": "past the limit of 120 s",
        "500": "HTTP 500",
        "400": 'HTTP 400: {"detail": "question is required"}',
        "302": "Use the address /v2?key=***",
        "html": "(text/html) is not JSON: <html>Sign in",
        "keyless": "the reply has no answer; its keys are: result, debug",
        "bomb": "past the limit of 64 MB",
    }
    assert errors.keys() == wanted.keys()
    assert all(wanted[way] in errors[way] for way in wanted), errors


def test_no_credential_is_stored_or_shown_even_when_echoed(project):
    def echo(request):
        seen = f"{request.headers['X-Key']} {request.path}"
        if request.json == "refused":
            return request.reply({"error": seen}, 401)
        return request.reply({"you sent": request.headers["X-Key"]})

    project.env["BOT"] = "CANARY-header"
    with loopback(echo) as server:
        url = server.url.replace("//", "//me:CANARY-password@") + "/?key=CANARY-query"
        http = {"url": url, "method": "GET", "headers": {"X-Key": "key ${BOT}"}}
        done = project.set_up(rows=rows("refused", "ok"), system={"http": http}).cli("run")
    [(method, _, headers, body), _] = server.requests
    assert (method, headers["X-Key"]) == ("GET", "key CANARY-header")
    assert body in (b'"refused"', b'"ok"')
    assert "HTTP 401" in done.out
    assert "CANARY" not in done.text
    assert b"CANARY" not in project.store_bytes()


def test_only_a_versioned_server_is_reused_and_the_report_says_on_what_ground(project):
    with loopback(lambda request: request.reply(request.json)) as server:
        project.set_up(system={"http": {"url": server.url}}).cli("run", expect=0)
        assert "30 miss: no version declared" in project.cli("run", expect=0).out
        project.set_up(system={"version": "1", "http": {"url": server.url}}).cli("run", expect=0)
        assert "Reuse rests on the declared version, 1" in project.cli("run", expect=0).out
        assert len(server.requests) == 90
        project.set_up(system={"version": "1", "http": {"url": server.url + "?model=b"}})
        assert "30 miss: the system's declaration changed" in project.cli("run", expect=0).out


def test_a_server_that_is_not_there_is_named_at_once(project):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        project.set_up(rows=300, system={"http": {"url": url}})
        with project.start("run") as process:
            assert f"Nothing answers at {url}" in process.stderr.readline()
            assert process.poll() is None
            process.terminate()


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        ("7", 7),
        ("Sun, 06 Nov 1994 08:49:37 GMT", 0),
        ("Sunday, 06-Nov-94 08:49:37 GMT", 0),
        ("Sun Nov  6 08:49:37 1994", 0),
        *((junk, None) for junk in ("-1", "nan", "inf", "soon", "")),
    ],
)
def test_retry_after_is_read_in_every_form(header, seconds):
    assert retry_after({"retry-after": header}) == seconds
