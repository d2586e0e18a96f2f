"""Which proxy, if any, a request goes through.

httpx's own reading of the variables sends loopback calls to the proxy, and fails on an IPv6 range
in `NO_PROXY`.
"""

import os
import ssl
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import httpx

from oloproof.errors import ConfigError
from oloproof.network.access import is_loopback


class ProxyChoice:
    """The proxy for one address, if any. Making it reads the environment, and using it does not."""

    def __init__(self, url: str, *, use_proxies: bool = True) -> None:
        self.proxy_variable: str | None = None
        self._proxy: httpx.Proxy | None = None
        if use_proxies and (chosen := _choose_proxy(url)):
            self.proxy_variable, self._proxy = chosen[0], _checked_proxy(*chosen)

    def transport(self, tls: ssl.SSLContext) -> httpx.HTTPTransport:
        return httpx.HTTPTransport(verify=tls, proxy=self._proxy)


def transport(url: str, tls: ssl.SSLContext, use_proxies: bool = True) -> httpx.HTTPTransport:
    return ProxyChoice(url, use_proxies=use_proxies).transport(tls)


def _choose_proxy(url: str) -> tuple[str, str] | None:
    """The variable that applies, and its value."""
    parts, proxies = urlsplit(url), getproxies()
    kind = parts.scheme if parts.scheme in proxies else "all"
    if kind not in proxies or is_loopback(url):
        return None
    host, port = parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)
    exceptions = proxies.get("no", "").lower().replace(",", " ").split()
    if any(_covers(entry, host, port) for entry in exceptions) or proxy_bypass(host):
        return None
    variable = f"{kind}_proxy"
    is_lower_case = os.name != "nt" and os.environ.get(variable)
    return variable if is_lower_case else variable.upper(), proxies[kind]


def _covers(entry: str, host: str, port: int) -> bool:
    """Whether one entry of `NO_PROXY` names this host: by domain, address or range."""
    name = entry.rpartition("://")[2]
    if name.count(":") == 1 or name.startswith("["):
        name = name.removesuffix(f":{port}")
    try:
        return ip_address(host) in ip_network(name.replace("[", "").replace("]", ""), strict=False)
    except ValueError:
        return name == "*" or f".{host}".endswith(f".{name.lstrip('*.')}")


def _checked_proxy(variable: str, value: str) -> httpx.Proxy:
    address = value.strip() if "://" in value else f"http://{value.strip()}"
    try:
        # Desktop settings write a SOCKS 5 proxy as socks://.
        proxy = httpx.Proxy(address.replace("socks://", "socks5://", 1))
        if proxy.url.host:
            return proxy
    except (ValueError, httpx.InvalidURL):
        pass
    raise ConfigError(
        f"{variable} is not the address of an HTTP or SOCKS 5 proxy, such as http://proxy:3128. "
        "Correct it, unset it, or add the host to NO_PROXY."
    )
