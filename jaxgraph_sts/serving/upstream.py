"""The server behind the proxy."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from urllib.parse import unquote
from urllib.request import getproxies, proxy_bypass

import aiohttp
from starlette.exceptions import HTTPException
from starlette.types import Scope
from yarl import URL

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.serving.chat_requests import Headers
from jaxgraph_sts.serving.sites import KEY_HEADER

PREFIX = "/v1"
_OF_ONE_HOP = {"connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "proxy-connection"}
_NOT_SENT = _OF_ONE_HOP | {"host", "expect", "accept-encoding", "origin", "proxy-authorization", KEY_HEADER}
# The body arrives decompressed. A cookie would come back, and part the caller's requests from its earlier ones.
_NOT_RETURNED = _OF_ONE_HOP | {"content-length", "content-encoding", "date", "server", "set-cookie", "alt-svc"}
_NOT_RETURNED |= {"x-cache", "x-cache-item", "x-cache-score", "strict-transport-security"}
# Shorter than servers keep an idle connection, so that no request is sent on one that is being closed.
_KEEP_ALIVE_SECONDS, _CONNECT_SECONDS = 4, 10


class Upstream:
    """Sends requests on to a base URL. It keeps no cookie, follows no redirect, and sets no limit on a reply's time."""

    def __init__(self, base_url: str) -> None:
        try:
            url = URL(base_url)
        except ValueError:
            url = URL()
        if url.scheme not in ("http", "https") or not url.host or url.user or url.password or url.query or url.fragment:
            raise InputError("--upstream takes a base URL with no credentials or query, such as https://host/v1")
        self._base = str(url).rstrip("/")
        self._proxy = None if proxy_bypass(url.host) else getproxies().get(url.scheme)
        self._session: aiohttp.ClientSession | None = None

    def url_for(self, scope: Scope) -> str:
        """Where a request under `PREFIX` goes."""
        path, query = scope["raw_path"].decode("latin-1"), scope["query_string"].decode("latin-1")
        if not path.startswith(PREFIX) or ".." in unquote(path).replace("\\", "/").replace(";", "/").split("/"):
            raise HTTPException(400, "the path must stay under /v1")
        return f"{self._base}{path.removeprefix(PREFIX)}{'?' * bool(query)}{query}"

    @asynccontextmanager
    async def reply(
        self, method: str, url: str, headers: Headers, body: bytes | AsyncIterator[bytes]
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """The reply, from the moment that its headers have come. A failure is an `HTTPException`."""
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_ALIVE_SECONDS),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Accept", "Content-Type", "User-Agent"),
        )
        sent = [*headers, ("accept-encoding", "identity")]
        try:
            async with self._session.request(
                method,
                URL(url, encoded=True),
                headers=sent,
                data=body or None,
                allow_redirects=False,
                proxy=self._proxy,
            ) as response:
                yield response
        except (aiohttp.ClientError, TimeoutError) as error:
            raise HTTPException(
                502, f"the upstream server did not answer: {type(error).__name__}", {"X-Cache": "bypass"}
            ) from None

    async def close(self) -> None:
        if self._session:
            await self._session.close()


def sent_headers(scope: Scope) -> Headers:
    """Those of a request's headers that go upstream."""
    given = [(name.decode("latin-1"), value.decode("latin-1")) for name, value in scope["headers"]]
    return [header for header in given if header[0] not in _NOT_SENT]


def returned_headers(received: Iterable[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
    """Those of a reply's headers that go to the caller."""
    return [(name.lower(), value) for name, value in received if name.decode("latin-1").lower() not in _NOT_RETURNED]
