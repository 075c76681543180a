"""The server's life: it listens, answers, and drains when it is told to stop."""

import gc
import ipaddress
import logging
import os
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import uvicorn

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.inference.matcher import Matcher
from jaxgraph_sts.search.durable import open_durable
from jaxgraph_sts.serving.app import create_app
from jaxgraph_sts.serving.limits import Limits
from jaxgraph_sts.serving.service import Service
from jaxgraph_sts.serving.sites import Sites

logger = logging.getLogger(__name__)

DRAIN_SECONDS = 60
# Commands collect garbage rarely, which in a server would look like a leak: each batch leaves a few cycles.
_OBJECTS_BETWEEN_COLLECTIONS = 2000
# Longer than clients and proxies keep an idle connection, so that none sends on one that is being closed.
_KEEP_ALIVE_SECONDS = 120
# NumPy gives up the interpreter's lock at most of its operations, and would wait 5 ms for it each time.
_SWITCH_SECONDS = 5e-5


def serve(
    model: str | None,
    index: Path | None,
    host: str,
    port: int,
    limits: Limits,
    key: str | None,
    sites: Sites,
    task: str | None,
) -> None:
    """Serves a model, or an index with its own, until SIGTERM or SIGINT."""
    with listening_socket(host, port) as listener:
        if not (key or ipaddress.ip_address(listener.getsockname()[0]).is_loopback):
            logger.warning("warning: anyone who can reach %s can use this server, since it has no key", host)
        matcher = Matcher.from_pretrained(model) if model else None
        with open_durable(index, matcher) if index else nullcontext() as store:
            matcher = store.index.matcher if store else matcher or Matcher.from_pretrained()
            run(Service(Path(model or index or "fast").name, matcher, limits, store, task), listener, key, sites)


def listening_socket(host: str, port: int) -> socket.socket:
    """A socket on that address. It is opened first, so that a port in use is reported at once."""
    if not host:
        raise InputError("--host is empty: for all addresses, give 0.0.0.0")
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError, TypeError) as error:
        raise InputError(f"cannot listen on {host}, port {port}: {error}") from None


def run(service: Service, listener: socket.socket, key: str | None, sites: Sites | None = None) -> None:
    """Answers on the socket, with 503 until the service is ready. It returns once it has drained."""
    config = uvicorn.Config(
        create_app(service, key, sites),
        lifespan="off",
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
