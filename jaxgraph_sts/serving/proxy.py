"""The caching proxy for OpenAI's chat completions. Every other request under /v1 only passes through."""

import asyncio
import json
import logging
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import NamedTuple, TypeVar
from urllib.parse import quote, unquote
from urllib.request import getproxies, proxy_bypass

import aiohttp
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send
from yarl import URL

from jaxgraph_sts.errors import InputError, StoreError
from jaxgraph_sts.search.answers import SHADOW, answer_id, answer_text, digest
from jaxgraph_sts.search.index import Match
from jaxgraph_sts.search.items import Hit
from jaxgraph_sts.search.ranking import Query
from jaxgraph_sts.serving.chat import (
    LAST_EVENT,
    ChatRequest,
    Completion,
    as_events,
    chat_request,
    completion_to_store,
    renewed,
)
from jaxgraph_sts.serving.service import Put, Service
from jaxgraph_sts.serving.sites import KEY_HEADER
from jaxgraph_sts.tasks import EQUIVALENT

logger = logging.getLogger(__name__)

PREFIX = "/v1"
CHAT = f"{PREFIX}/chat/completions"
DEFAULT_TTL, SHADOW_TTL = 3600.0, 30 * 86_400.0
PATIENCE_SECONDS = 3.0
"""How long a request waits for a lookup, and for its reply to be stored."""
# Once that has run out, requests wait only so briefly, for so long.
_BRIEFLY, _WARY_SECONDS = 0.2, 10
_SECONDS_BETWEEN_WARNINGS, _LONGEST_SHARED_WAIT = 60, 60
_LONGEST_STORED = 16_000_000
# A larger body is read on a thread, since checking its question takes milliseconds.
_READ_AT_ONCE = 4000
_OF_ONE_HOP = {"connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "proxy-connection"}
_NOT_SENT = _OF_ONE_HOP | {"host", "expect", "accept-encoding", "origin", "proxy-authorization", KEY_HEADER}
# The body arrives decompressed. A cookie would come back, and part the caller's requests from its earlier ones.
_NOT_RETURNED = _OF_ONE_HOP | {"content-length", "content-encoding", "date", "server", "set-cookie", "alt-svc"}
_NOT_RETURNED |= {"x-cache", "x-cache-item", "x-cache-score", "strict-transport-security"}
# Shorter than servers keep an idle connection, so that no request is sent on one that is being closed.
_KEEP_ALIVE_SECONDS, _CONNECT_SECONDS = 4, 10
Result = TypeVar("Result")
_Keeper = Callable[[bytes, bool], Awaitable[None]]
"""Takes a reply's body, and whether that is a stream."""


class _Call(NamedTuple):
    """A request as it would go upstream, and the way back to its caller."""

    method: str
    url: str
    headers: list[tuple[str, str]]
    body: bytes | AsyncIterator[bytes]
    send: Send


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
    async def reply(self, call: _Call) -> AsyncIterator[aiohttp.ClientResponse]:
        """The reply, from the moment that its headers have come. A failure is an `HTTPException`."""
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_ALIVE_SECONDS),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Accept", "Content-Type", "User-Agent"),
        )
        url, headers = URL(call.url, encoded=True), [*call.headers, ("accept-encoding", "identity")]
        try:
            async with self._session.request(
                call.method, url, headers=headers, data=call.body or None, allow_redirects=False, proxy=self._proxy
            ) as response:
                yield response
        except (aiohttp.ClientError, TimeoutError) as error:
            message = f"the upstream server did not answer: {type(error).__name__}"
            raise HTTPException(502, message, {"X-Cache": "bypass"}) from None

    async def close(self) -> None:
        if self._session:
            await self._session.close()


class Proxy:
    """An ASGI application. Whatever goes wrong in the cache, the request still goes upstream.

    Args:
        service: It must have an index, and a model with the task "equivalent".
        upstream: Where misses go.
        ttl: The seconds for which a reply is kept.
        shadow: Serve nothing, and record what would have been served.
        near_misses: Name a miss's best item too, so that it can be given feedback.
    """

    def __init__(
        self, service: Service, upstream: Upstream, ttl: float | None, *, shadow: bool, near_misses: bool
    ) -> None:
        self._service, self.upstream, self._ttl = service, upstream, ttl or DEFAULT_TTL
        self._shadow, self._near_misses = shadow, shadow or near_misses
        self._in_flight: dict[Query, asyncio.Future[Hit | None]] = {}
        self._warned_at = self._wary_until = -math.inf

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        url, request, chat = self.upstream.url_for(scope), Request(scope, receive), None
        headers = [(name, value) for name, value in request.headers.items() if name not in _NOT_SENT]
        body = await _body(request, self._service.limits.max_body)
        if (scope["method"], scope["path"]) == ("POST", CHAT) and isinstance(body, bytes) and self._service.ready:
            read = partial(chat_request, body, headers, url, self._service.limits.max_words)
            chat = read() if len(body) < _READ_AT_ONCE else await asyncio.to_thread(read)
        call = _Call(scope["method"], url, headers, body, send)
        if chat is None:
            await self._relay(call, "bypass", {})
        elif not chat.reads:
            await self._fetch(call, chat, "bypass")
        elif hit := await self._hit_or_fetch(call, chat):
            self._service.metrics.proxied.labels("hit").inc()
            await _replay(hit, chat)(scope, receive, send)

    async def _hit_or_fetch(self, call: _Call, chat: ChatRequest) -> Hit | None:
        """The hit to replay, or None once the caller has had a fresh reply. Identical requests share one lookup."""
        while leader := self._in_flight.get(chat.query):
            if not (await asyncio.wait([leader], timeout=_LONGEST_SHARED_WAIT))[0]:
                return await self._look_up(call, chat, asyncio.Future())
            if not leader.cancelled():  # Else its caller has left, and the first of those who wait takes its place.
                return leader.result() or await self._look_up(call, chat, asyncio.Future())
        shared = asyncio.Future[Hit | None]()
        if self._shadow or not chat.stores:
            return await self._look_up(call, chat, shared)
        self._in_flight[chat.query] = shared
        try:
            return await self._look_up(call, chat, shared)
        except Exception:
            if not shared.done():
                shared.set_result(None)
            raise
        finally:
            del self._in_flight[chat.query]
            shared.cancel()

    async def _look_up(self, call: _Call, chat: ChatRequest, shared: asyncio.Future[Hit | None]) -> Hit | None:
        match = await self._tried(self._service.cache.match(chat.query, EQUIVALENT.name, self._near_misses))
        if match and match.is_served and not self._shadow and _is_reply(match.hit):
            shared.set_result(match.hit)
            return match.hit
        reply = await self._fetch(call, chat, "miss" if match else "bypass", match)
        shared.set_result(Hit(answer_id(chat.query), chat.query.text, 1.0, reply) if reply else None)
        return None

    async def _fetch(
        self, call: _Call, chat: ChatRequest, result: str, match: Match | None = None
    ) -> Completion | None:
        """Relays the request, and stores its reply if that may be. It returns what it stored."""
        stored: list[Completion] = []

        async def store(body: bytes, is_stream: bool) -> None:
            if reply := completion_to_store(body, is_stream=is_stream, choices=chat.choices):
                stored.append(reply)
                await asyncio.gather(*(self._tried(self._service.cache.put(x)) for x in self._puts(chat, match, reply)))

        near = _item_headers(match.hit, "nearest") if match and match.hit else {}
        await self._relay(call, result, near, store if chat.stores else None)
        return stored[0] if stored else None

    def _puts(self, chat: ChatRequest, match: Match | None, reply: Completion) -> list[Put]:
        """The reply, unless the cache would have answered in its place, and in shadow mode a record of that."""
        puts, hit = [], match.hit if match and _is_reply(match.hit) else None
        if not (hit and match and match.is_served):
            puts.append(Put(chat.query.namespace, answer_id(chat.query), chat.query.text, reply, self._ttl))
        if self._shadow and hit and match:
            record = {"served": match.is_served, "hit": vars(hit), "fresh": answer_text(reply)}
            puts.append(Put(SHADOW, f"r{digest([chat.query.text, hit.id])[:16]}", chat.query.text, record, SHADOW_TTL))
        return puts

    async def _relay(self, call: _Call, result: str, more: dict[str, str], store: _Keeper | None = None) -> None:
        """Passes the reply on as it arrives. Only its end waits for `store`, so that the next request finds it."""
        self._service.metrics.proxied.labels(result).inc()
        ours = [(name.encode(), value.encode()) for name, value in ({"x-cache": result} | more).items()]
        async with self.upstream.reply(call) as response:
            theirs = [(name.lower(), value) for name, value in response.raw_headers]
            headers = [header for header in theirs if header[0].decode("latin-1") not in _NOT_RETURNED] + ours
            await call.send({"type": "http.response.start", "status": response.status, "headers": headers})
            is_stream, kept, held = response.content_type == "text/event-stream", bytearray(), b""
            async for chunk in response.content.iter_any():
                store = store if response.status == 200 and len(kept) < _LONGEST_STORED else None
                kept += chunk if store else b""
                if store and is_stream and LAST_EVENT.search(kept[-32:]):
                    held += chunk
                    if kept.endswith((b"\n\n", b"\r\n\r\n")):
                        break
                else:
                    await call.send({"type": "http.response.body", "body": held + chunk, "more_body": True})
                    held = b""
            if store and response.status == 200:
                await store(bytes(kept), is_stream)
        await call.send({"type": "http.response.body", "body": held})

    async def _tried(self, work: Awaitable[Result]) -> Result | None:
        """The result, or None if the matcher or the store fails, is overloaded or is slow."""
        is_wary = time.monotonic() < self._wary_until
        try:
            return await asyncio.wait_for(work, _BRIEFLY if is_wary else PATIENCE_SECONDS)
        except Exception as error:
            if isinstance(error, TimeoutError) and not is_wary:
                self._wary_until = time.monotonic() + _WARY_SECONDS
            self._service.metrics.cache_failures.inc()
            if time.monotonic() - self._warned_at >= _SECONDS_BETWEEN_WARNINGS:
                self._warned_at = time.monotonic()
                cause = error if isinstance(error, StoreError) else type(error).__name__
                logger.warning("warning: the cache failed, so requests go upstream: %s", cause)
            return None


async def _body(request: Request, limit: int) -> bytes | AsyncIterator[bytes]:
    """The whole body or, past the limit, a stream of it."""
    start, chunks = bytearray(), request.stream()

    async def everything() -> AsyncIterator[bytes]:
        yield bytes(start)
        async for chunk in chunks:
            yield chunk

    async for chunk in chunks:
        start += chunk
        if len(start) > limit:
            return everything()
    return bytes(start)


def _is_reply(hit: Hit | None) -> bool:
    """Whether its payload is a completion, as one that was put there by hand may not be."""
    try:
        return bool(hit and answer_text(hit.payload))
    except (LookupError, TypeError, AttributeError):
        return False


def _item_headers(hit: Hit, name: str) -> dict[str, str]:
    return {f"x-cache-{name}": quote(str(hit.id), ":"), "x-cache-score": f"{hit.score:.4f}"}


def _replay(hit: Hit, chat: ChatRequest) -> Response:
    reply, headers = renewed(hit.payload), {"x-cache": "hit"} | _item_headers(hit, "item")
    if chat.streams:
        return Response(as_events(reply, with_usage=chat.wants_usage), 200, headers, "text/event-stream")
    return Response(json.dumps(reply), 200, headers, "application/json")
