"""Which failures are outages, whether our client met them or the app's own."""

import os
import socket
import threading
from struct import pack
from urllib.request import urlopen

import httpx
import pytest
from msgspec import json

from harness import loopback
from oloproof.calls.steps import CallTimeout, Failure
from oloproof.errors import TransientError
from oloproof.network.access import LOCAL
from oloproof.network.http import Connections


def with_our_client(url, timeout):
    connections = Connections(url, {}, timeout, [], LOCAL)
    call = connections.call("POST", url, b"1")
    try:
        call.function(*call.args).check()
    finally:
        connections.close()


def with_httpx(url, timeout):
    httpx.post(url, json=1, timeout=timeout, verify=False).raise_for_status()


def with_urllib(url, timeout):
    urlopen(url, b"1", timeout)


def is_outage(client, url, timeout=30):
    with pytest.raises(RuntimeError) as raised:
        try:
            client(url, timeout)
        except Exception as error:
            raise RuntimeError("the app's own words") from error
    return Failure.of(raised.value).outage


@pytest.mark.parametrize("client", [with_our_client, with_httpx, with_urllib])
def test_only_a_service_that_was_not_to_be_had_is_an_outage(client):
    over = threading.Event()

    def respond(request):
        way = request.path[1:]
        if way.isdigit():
            request.reply({}, int(way))
        elif way == "hang":
            over.wait(30)
        elif way == "reset":
            request.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, pack("ii", 1, 0))
            os.close(request.connection.detach())
        request.close_connection = True

    with loopback(respond) as server, socket.socket() as closed:
        statuses = 400, 401, 403, 404, 408, 429, 500, 502, 503, 504, 529
        outages = [status for status in statuses if is_outage(client, f"{server.url}/{status}")]
        assert outages == [401, 403, 429, 502, 503, 504, 529]
        assert not is_outage(client, f"{server.url}/crash")
        assert os.name != "posix" or not is_outage(client, f"{server.url}/reset")
        assert not is_outage(client, f"{server.url}/hang", timeout=0.3)
        over.set()
        closed.bind(("127.0.0.1", 0))
        assert is_outage(client, f"http://127.0.0.1:{closed.getsockname()[1]}")


def test_a_model_clients_errors_are_known_by_status_and_name():
    no_connection = type("APIConnectionError", (Exception,), {})
    timed_out = type("APITimeoutError", (no_connection,), {})
    bad_request = type("BadRequestError", (Exception,), {"status_code": 400})
    outages = no_connection(), bad_request("Your credit balance is too low"), ConnectionError()
    for error in (*outages, TransientError("busy"), ExceptionGroup("tasks", outages)):
        assert Failure.of(error).outage
    mixed = ExceptionGroup("tasks", [ConnectionError(), KeyError()])
    for error in (timed_out(), bad_request("too long"), CallTimeout(1), ValueError("429"), mixed):
        assert not Failure.of(error).outage


def test_another_failure_is_stored_as_it_always_was():
    assert json.encode(Failure.of(ValueError("x"))) == b'{"type":"ValueError","message":"x"}'
