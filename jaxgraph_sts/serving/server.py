"""The server's life: it listens, answers, and drains when it is told to stop."""

import gc
import ipaddress
import logging
import os
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import uvicorn

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.inference.matcher import Matcher
from jaxgraph_sts.search.index import Index
from jaxgraph_sts.serving.app import create_app
from jaxgraph_sts.serving.limits import Limits
from jaxgraph_sts.serving.service import Service
from jaxgraph_sts.serving.sites import Sites

if TYPE_CHECKING:
    from jaxgraph_sts.serving.proxy import Proxy

logger = logging.getLogger(__name__)

DRAIN_SECONDS = 60
_ITEMS_IN_MEMORY = 100_000
# Commands collect garbage rarely, which in a server would look like a leak: each batch leaves a few cycles.
_OBJECTS_BETWEEN_COLLECTIONS = 2000
# Longer than clients and proxies keep an idle connection, so that none sends on one that is being closed.
_KEEP_ALIVE_SECONDS = 120
# NumPy gives up the interpreter's lock at most of its operations, and would wait 5 ms for it each time.
_SWITCH_SECONDS = 5e-5


@dataclass(frozen=True)
class CacheOptions:
    """The flags of `serve` that make it a cache."""

    index: str | None = None
    task: str | None = None
    upstream: str | None = None
    ttl: float | None = None
    max_items: int | None = None
    max_error: float | None = None
    shadow: bool = False


def serve(
    model: str | None, cache: CacheOptions, host: str, port: int, limits: Limits, key: str | None, sites: Sites
) -> None:
    """Serves a model, or an index with its own, until SIGTERM or SIGINT."""
    with listening_socket(host, port) as listener, ExitStack() as stack:
        if not (key or ipaddress.ip_address(listener.getsockname()[0]).is_loopback):
            logger.warning("warning: anyone who can reach %s can use this server, since it has no key", host)
        matcher, upstream, proxy = Matcher.from_pretrained(model) if model else None, None, None
        if cache.upstream:
            from jaxgraph_sts.serving.proxy import Proxy, Upstream

            upstream = Upstream(cache.upstream)
            _check_for_proxy(matcher)  # Before a new index is made with it.
        if (index := _index(cache, matcher)) is not None:
            matcher = stack.enter_context(index).matcher
        if upstream:
            _check_for_proxy(matcher)
        matcher = matcher or Matcher.from_pretrained()
        name = Path(model).name if model else matcher.bundled_name or "index"
        service = Service(name, matcher, limits, index, "equivalent" if upstream else cache.task)
        if upstream:
            proxy = Proxy(service, upstream, cache.ttl, shadow=cache.shadow, near_misses=bool(cache.max_error))
        run(service, listener, key, sites, proxy)


def _check_for_proxy(matcher: Matcher | None) -> None:
    if matcher and "equivalent" not in matcher.tasks:
        raise InputError("--upstream needs a model with the task 'equivalent', such as fast")


def _index(cache: CacheOptions, matcher: Matcher | None) -> Index | None:
    options: dict[str, Any] = {"ttl": cache.ttl, "max_items": cache.max_items, "max_error": cache.max_error}
    if cache.index:
        return Index.open(cache.index, matcher, **options)
    in_memory = {"max_items": _ITEMS_IN_MEMORY} if cache.max_items is None else {}
    return Index(matcher, **options | in_memory) if cache.upstream else None


def listening_socket(host: str, port: int) -> socket.socket:
    """A socket on that address. It is opened first, so that a port in use is reported at once."""
    if not host:
        raise InputError("--host is empty: for all addresses, give 0.0.0.0")
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError, TypeError) as error:
        raise InputError(f"cannot listen on {host}, port {port}: {error}") from None


def run(
    service: Service, listener: socket.socket, key: str | None, sites: Sites | None = None, proxy: "Proxy | None" = None
) -> None:
    """Answers on the socket, with 503 until the service is ready. It returns once it has drained."""
    config = uvicorn.Config(
        create_app(service, key, sites, proxy),
        lifespan="on",
        ws="none",
        log_level="warning",
        access_log=False,  # A path can hold a text, as an item's id.
        proxy_headers=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=DRAIN_SECONDS,
    )
    server, (host, port, *_) = uvicorn.Server(config), listener.getsockname()
    address = f"http://{f'[{host}]' if ':' in host else host}:{port}"

    def stop(*_: object) -> None:
        server.should_exit = True

    def announce() -> None:
        gc.freeze()  # A full collection would otherwise walk all that starting made, while requests wait.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        logger.info("ready on %s", address)

    def prepare() -> None:
        try:
            service.warmup(announce)
        except BaseException:
            stop()
            raise

    # Once it has drained, uvicorn passes the signal on to these, where the default would end the process as killed.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, stop)
    logger.info("listening on %s", address)
    sys.setswitchinterval(_SWITCH_SECONDS)
    prepared = ThreadPoolExecutor(1).submit(prepare)
    server.run([listener])
    if not prepared.done():
        os._exit(0)  # All that was accepted has been answered, and a compilation cannot be interrupted.
    prepared.result()
