"""Which calls go through a proxy. Only loopback servers are ever contacted."""

import os
import socket

import pytest

from harness import loopback
from oloproof.errors import ConfigError
from oloproof.network.access import LOCAL
from oloproof.network.http import Connections, Unreachable
from oloproof.network.proxies import ProxyChoice


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


def post(url):
    connections = Connections(url, {}, 30, [], LOCAL)
    call = connections.call("POST", url, b"1")
    try:
        return call.function(*call.args).json()
    finally:
        connections.close()


def test_only_calls_to_other_machines_go_through_the_proxy(monkeypatch):
    with (
        loopback(lambda request: request.reply("proxy")) as proxy,
        loopback(lambda request: request.reply("server")) as server,
    ):
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        monkeypatch.setenv("ALL_PROXY", "socks4://127.0.0.1:1")
        monkeypatch.setenv("NO_PROXY", "fd00::/8,::1")
        assert post(server.url) == "server"
        assert ProxyChoice("http://bot.invalid/").proxy_variable == "HTTP_PROXY"
        assert post("http://bot.invalid/") == "proxy"


def test_no_proxy_takes_domains_ports_and_ranges(monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks5://127.0.0.1:1")
    monkeypatch.setenv("NO_PROXY", "2001:db8::/32, 192.0.2.0/24,*.corp.test,api.test:8443")
    for host in ("[2001:db8::7]", "192.0.2.9", "bot.corp.test", "api.test:8443", "localhost"):
        assert ProxyChoice(f"https://{host}/").proxy_variable is None
    for host in ("198.51.100.1", "notcorp.test", "api.test"):
        assert ProxyChoice(f"https://{host}/").proxy_variable == "ALL_PROXY"


def test_a_proxy_that_cannot_be_used_is_named_by_its_variable(monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "ftp://me:CANARY@127.0.0.1:1")
    with pytest.raises(ConfigError, match="ALL_PROXY is not the address") as refused:
        ProxyChoice("http://bot.invalid/")
    assert "CANARY" not in str(refused.value)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(Unreachable, match="through the proxy in ALL_PROXY"):
            post("http://bot.invalid/")
