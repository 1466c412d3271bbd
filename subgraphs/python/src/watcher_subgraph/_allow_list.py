"""Which origins may be called back.

A callback URL comes from a request, so without a list anyone who reaches the subgraph could aim
POSTs at the inside of the network.
"""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import httpx

from ._refusal import Refusal

_LOOPBACK = ["localhost", "127.0.0.0/8", "[::1]"]
_DEFAULT_PORTS = {"http": 80, "https": 443}
_MAX_PORT = 65535


class AllowList:
    """Origins, written as for the watcher's --allow-callback. None means loopback only."""

    def __init__(self, patterns: Iterable[str] = ()) -> None:
        if isinstance(patterns, str):
            # Read letter by letter, its "*" would allow everything.
            raise TypeError("give the callback patterns as a list")
        self._patterns = []
        for pattern in list(patterns) or _LOOPBACK:
            try:
                self._patterns.append(_origin_matcher(pattern))
            except ValueError as error:
                hint = "write an origin such as http://*.routers.svc:4001 or 10.0.0.0/8"
                raise ValueError(f"callback pattern {pattern!r}: {error}; {hint}") from None

    def check(self, callback_url: str) -> httpx.URL:
        """Parses a callback URL as the HTTP client will, or raises a `Refusal`."""
        url = _parse(callback_url)
        if url is None:
            message = "the callback URL is not an http or https URL without credentials"
            raise Refusal(400, "CALLBACK_INVALID", message)
        if any(matches(url) for matches in self._patterns):
            return url
        message = f"the callback origin {origin(url)} is not on the allow-list"
        raise Refusal(403, "CALLBACK_NOT_ALLOWED", f"{message} (see allow_callbacks)")


def origin(url: httpx.URL) -> str:
    return f"{url.scheme}://{url.netloc.decode()}"


def _parse(text: str) -> httpx.URL | None:
    with suppress(httpx.InvalidURL, ValueError):
        url = httpx.URL(text)
        has_address = re.fullmatch(rb"[\w.:-]+", url.raw_host) and 0 <= _port(url) <= _MAX_PORT
        if url.scheme in _DEFAULT_PORTS and has_address and not url.userinfo:
            return url
    return None


def _port(url: httpx.URL) -> int:
    return _DEFAULT_PORTS.get(url.scheme, 0) if url.port is None else url.port


def _origin_matcher(pattern: str) -> Callable[[httpx.URL], bool]:
    scheme, _, rest = pattern.strip().rstrip("/").lower().rpartition("://")
    if scheme and scheme not in _DEFAULT_PORTS:
        raise ValueError("the scheme must be http or https")
    with_port = re.fullmatch(r"(.*\]|[^:]*):([^:]*)", rest)
    host, port = with_port.groups() if with_port else (rest, str(_DEFAULT_PORTS.get(scheme, "*")))
    if port != "*" and not (port.isdecimal() and int(port) <= _MAX_PORT):
        raise ValueError("it must end in a port, with no path")
    matches_host = _host_matcher(host.strip("[]").rstrip("."))
    return lambda url: (
        scheme in ("", url.scheme)
        and (port == "*" or int(port) == _port(url))
        and matches_host(url.raw_host.decode().rstrip("."))
    )


def _host_matcher(pattern: str) -> Callable[[str], bool]:
    if pattern == "*":
        return lambda _: True
    with suppress(ValueError):
        block = ip_network(pattern, strict=False)
        return lambda host: (address := _address(host)) is not None and address in block
    if not re.fullmatch(r"[a-z0-9_*.-]+", pattern):
        raise ValueError("it must name a host, with no path")
    # This keeps 10.0.*.* from matching the name 10.0.example.com.
    is_numeric = re.fullmatch(r"[\d*.]+", pattern) is not None
    if is_numeric and pattern.count(".") != 3:
        raise ValueError("an address has four parts")
    labels = "[^.]*".join(map(re.escape, pattern.split("*")))
    whole = re.compile((r"(?:.*\.)?" if pattern.startswith("*.") else "") + labels)
    return lambda host: is_numeric == (_address(host) is not None) and bool(whole.fullmatch(host))


def _address(host: str) -> IPv4Address | IPv6Address | None:
    with suppress(ValueError):
        return ip_address(host)
    return None
