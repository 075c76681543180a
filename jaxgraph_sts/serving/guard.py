"""What every request passes (its site, the key, readiness, the limits on its body), and how each error is answered."""

import asyncio
import hmac
import json
import logging
import re
import time
import traceback
from contextlib import suppress

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from jaxgraph_sts.errors import InputError, StoreError
from jaxgraph_sts.serving.bodies import json_response
from jaxgraph_sts.serving.service import Service
from jaxgraph_sts.serving.sites import KEY_HEADER, Sites

logger = logging.getLogger(__name__)

BODY_SECONDS = 20
# Bodies over the first size are turned away while unfinished ones hold so many times the limit on one.
_SMALL_BODY, _MOST_ARRIVING = 16_000, 64
# Bytes that are not UTF-8 all decode to one character, and a route's pattern stops at a line break.
_AMBIGUOUS = re.compile("[\\ufffd\\n]")
_CLIENT_LEFT = 499
_MOST_FIELDS, _LISTS = 50, ("pairs", "input", "inputs", "texts", "documents")
_OPEN_PAGES, _READS = ("/", "/health"), ("GET", "HEAD")
_JSON = (b"content-type", b"application/json")
_LONGEST_PLACE = 100
_ERROR_TYPES = {
    401: "unauthorized",
    403: "forbidden",
    404: "not_found",
    429: "overloaded",
    500: "backend",
    503: "unhealthy",
}
_OPENAI_TYPES = {429: "rate_limit_error", 500: "server_error", 502: "server_error", 503: "server_error"}


class Guard:
    """ASGI middleware that refuses what it can before any work is done, and counts every answer."""

    def __init__(self, app: ASGIApp, service: Service, key: str | None, sites: Sites, proxy: ASGIApp | None) -> None:
        self._app, self._service, self._key, self._sites = app, service, key and key.encode(), sites
        self._proxy = proxy
        self._arriving = 0
        """The bytes that are held of unfinished bodies."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        began, statuses = time.perf_counter(), []
        proxy = self._proxy if scope["path"].startswith("/v1/") else None

        async def send_and_note(message: Message) -> None:
            if message["type"] == "http.response.start":
                statuses.append(message["status"])
            await send(message)

        try:
            headers = dict(scope["headers"])
            self._admit(scope, headers)
            if proxy:
                await _while_connected(proxy, scope, None, receive, send_and_note)
            else:
                self._check_route(scope)
                self._check_counts(body := await self._body(receive, headers))
                # Every body is JSON, whatever `curl -d` calls it.
                scope["headers"] = [_JSON, *(header for header in scope["headers"] if header[0] != _JSON[0])]
                await _while_connected(self._app, scope, body, receive, send_and_note)
        except ClientDisconnect:
            statuses.append(_CLIENT_LEFT)
        except Exception as error:
            refusal = error_response(scope["path"], error)
            if not statuses:
                await refusal(scope, receive, send_and_note)
        route, metrics = "proxy" if proxy else getattr(scope.get("route"), "path", "none"), self._service.metrics
        metrics.requests.labels(route, statuses[0]).inc()
        metrics.seconds.labels(route).observe(time.perf_counter() - began)

    def _admit(self, scope: Scope, headers: dict[bytes, bytes]) -> None:
        if cause := self._sites.refusal(headers, scope["server"][0], has_key=bool(self._key)):
            raise HTTPException(403, cause)
        if not self._key or (scope["method"] in _READS and scope["path"] in _OPEN_PAGES):
            return
        if hmac.compare_digest(headers.get(KEY_HEADER.encode(), b"").strip(), self._key):
            return
        if self._proxy:  # There, Authorization belongs to the upstream.
            raise HTTPException(401, "the key in the header X-Jaxgraph-Key is missing or wrong")
        scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
        if not (scheme.lower() == b"bearer" and hmac.compare_digest(given.strip(), self._key)):
            raise HTTPException(401, "the bearer key is missing or wrong", {"WWW-Authenticate": "Bearer"})

    def _check_route(self, scope: Scope) -> None:
        if _AMBIGUOUS.search(scope["path"]):
            raise HTTPException(422, "the path must be UTF-8, on one line")
        if not (scope["method"] in _READS or self._service.ready):
            raise HTTPException(503, "the server is not ready yet: try again shortly", {"Retry-After": "5"})

    async def _body(self, receive: Receive, headers: dict[bytes, bytes]) -> bytes:
        limit, body, has_more = self._service.limits.max_body, bytearray(), True
        announced = int(headers.get(b"content-length", 0))
        try:
            async with asyncio.timeout(BODY_SECONDS):
                while has_more and max(announced, len(body)) <= limit:
                    if (message := await receive())["type"] == "http.disconnect":
                        raise ClientDisconnect
                    body += message.get("body", b"")
                    self._arriving += len(message.get("body", b""))
                    has_more = message.get("more_body", False)
                    if len(body) > _SMALL_BODY and self._arriving > _MOST_ARRIVING * limit:
                        raise HTTPException(429, "too many large bodies are arriving", {"Retry-After": "1"})
        except TimeoutError:
            raise HTTPException(408, f"the body took over {BODY_SECONDS} s", {"Connection": "close"}) from None
        finally:
            self._arriving -= len(body)
        if max(announced, len(body)) > limit:
            raise HTTPException(413, f"the body is over the limit of {limit:,} bytes")
        return bytes(body)

    def _check_counts(self, body: bytes) -> None:
        """Refuses too many fields or items before pydantic goes through them, which would hold up other requests."""
        limit, fields = self._service.limits.max_batch, None
        if body.count(b",") >= min(limit, _MOST_FIELDS):
            with suppress(ValueError, RecursionError):  # The route names that fault.
                fields = json.loads(body)
        if not isinstance(fields, dict):
            return
        if len(fields) > _MOST_FIELDS:
            raise HTTPException(422, f"the body has {len(fields):,} fields, most of them unknown")
        for name in _LISTS:
            if isinstance(items := fields.get(name), list) and len(items) > limit:
                raise HTTPException(422, f"{name} has {len(items):,} items, and the limit is {limit:,}")


def error_response(path: str, error: Exception) -> Response:
    """An error as OpenAI's clients or Cohere's expect it on their paths, and elsewhere as TEI's do."""
    refusal = _as_refusal(error)
    status, message = refusal.status_code, refusal.detail
    content: dict[str, object]
    if path.startswith("/v1/"):
        status = 400 if status == 422 else status
        kind = _OPENAI_TYPES.get(status, "invalid_request_error")
        content = {"error": {"message": message, "type": kind, "param": None, "code": None}}
    elif path.startswith("/v2/"):
        content = {"message": message}
    else:
        content = {"error": message, "error_type": _ERROR_TYPES.get(status, "validation")}
    return json_response(content, status, refusal.headers)


def _as_refusal(error: Exception) -> HTTPException:
    """What the client is told. The server's own failures are logged."""
    if isinstance(error, HTTPException):
        return error
    if isinstance(error, InputError):
        return HTTPException(422, str(error))
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        if first["type"] == "json_invalid":
            return HTTPException(422, f"the body is not JSON: {first['ctx']['error']}")
        name, *steps = first["loc"][1:] or ["the body"]
        place = (str(name) + "".join(f"[{step}]" for step in steps))[:_LONGEST_PLACE]
        return HTTPException(422, f"{place}: {first['msg'].removeprefix('Value error, ')}")
    if isinstance(error, StoreError):
        logger.error("error: %s", error)
        return HTTPException(503, "the index's database failed: see the log", {"Retry-After": "5"})
    # An error's message may quote a text, so only its kind and its place are logged.
    logger.error("%s in\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
    return HTTPException(500, "the server failed: see its log")


async def _while_connected(app: ASGIApp, scope: Scope, body: bytes | None, receive: Receive, send: Send) -> None:
    """Runs the application, and cancels it if the client leaves. It gets the `body`, if that has been read."""
    has_body, is_answered = asyncio.Event(), False

    async def receive_body() -> Message:
        if has_body.is_set():
            await asyncio.Future()  # Only the client's leaving could follow, and that cancels this.
        message: Message = await receive() if body is None else {"type": "http.request", "body": body}
        if not message.get("more_body"):
            has_body.set()
        return message

    async def send_and_note(message: Message) -> None:
        nonlocal is_answered
        is_answered = message["type"] == "http.response.body" and not message.get("more_body")
        await send(message)

    async def until_client_leaves() -> None:
        if body is None:
            await has_body.wait()
        await receive()

    answering, leaving = map(asyncio.ensure_future, (app(scope, receive_body, send_and_note), until_client_leaves()))
    try:
        await asyncio.wait([answering, leaving], return_when=asyncio.FIRST_COMPLETED)
        if not (answering.done() or is_answered):
            raise ClientDisconnect
        await answering
    finally:
        answering.cancel()
        leaving.cancel()
