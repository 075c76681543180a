"""The Host and Origin checks, which keep the web pages that a user opens away from their server."""

import ipaddress
from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import SplitResult, urlsplit

from jaxgraph_sts.errors import InputError

KEY_HEADER = "x-jaxgraph-key"
# The public DNS has no names with these endings, nor any without a dot, so no website can rebind one to this server.
_PRIVATE_ENDINGS = (".local", ".internal", ".home.arpa")


class Sites:
    """The host names that the server answers to, and the origins whose pages may call it, beside its own."""

    def __init__(self, hosts: Iterable[str] = (), origins: Iterable[str] = ()) -> None:
        self._hosts, self._origins = set(map(_checked_host, hosts)), set(map(_checked_origin, origins))

    def refusal(self, headers: dict[bytes, bytes], address: str, *, has_key: bool) -> str | None:
        """Why a request that arrived at the IP `address` is refused, if it is."""
        host, origin, site = (headers.get(x, b"").decode("latin-1") for x in (b"host", b"origin", b"sec-fetch-site"))
        name = _name(host)
        # A page that rebinds its name to this server still lacks the key.
        trusted = has_key or not host or name in self._hosts or _ignores_dns(name)
        if not (trusted or (name and "." not in name) or name.endswith(_PRIVATE_ENDINGS)):
            return f"the Host {host!r} is not allowed: if it is yours, start the server with --allow-host {name}"
        if not origin or origin in self._origins:
            return None
        # The browser's verdict holds behind a proxy that rewrites Host, but is only sent over HTTPS or to localhost.
        is_same_origin = site == "same-origin" if site else origin in (f"http://{host}", f"https://{host}")
        # Whoever shares the network can forge a private name, and must not reach the loopback address by it.
        if is_same_origin and (trusted or not ipaddress.ip_address(address).is_loopback):
            return None
        advice = "" if origin == "null" else f": if it is yours, start the server with --allow-origin {origin}"
        return f"the Origin {origin!r} is not allowed{advice}"


def _parts(url: str) -> SplitResult:
    try:
        return urlsplit(url)
    except ValueError:
        return urlsplit("")


def _name(host: str) -> str:
    """A Host header without its port, in lower case. A malformed one has no name."""
    return (_parts(f"//{host}").hostname or "").removesuffix(".")


@lru_cache(64)
def _ignores_dns(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return name == "localhost" or name.endswith(".localhost")
    return True


def _checked_host(host: str) -> str:
    if not (name := _name(host)) or name.startswith(".") or set(host) & set("/*, "):
        raise InputError(f"--allow-host takes one whole name, such as sts.example.com, not {host!r}")
    return name


def _checked_origin(origin: str) -> str:
    """The origin as a browser spells it."""
    scheme, host, path, *_ = _parts(origin.lower())
    if not (scheme and host) or path.strip("/") or set(host) & set("*, "):
        raise InputError(f"--allow-origin takes one whole origin, such as https://app.example.com, not {origin!r}")
    return f"{scheme}://{host.removesuffix({'http': ':80', 'https': ':443'}.get(scheme, ''))}"
