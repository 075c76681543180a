"""The time that `serve --upstream` takes, beside a bare lookup and its upstream's own time."""

import http.client
import json
import re
import statistics
import subprocess
import sys
import threading
import time
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from jaxgraph_sts import Index
from jaxgraph_sts.serving.chat import as_events
from tools.benchmark.timing import seconds_of
from tools.cache.scale import fill, stored_and_asked

_MESSAGE = {"role": "assistant", "content": "An answer of some length. " * 30}
_REPLY = {"id": "1", "model": "m", "choices": [{"index": 0, "message": _MESSAGE, "finish_reason": "stop"}]}


class _Upstream(BaseHTTPRequestHandler):
    """It answers at once."""

    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        events = as_events(_REPLY, with_usage=False)
        head = f"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-length: {len(events)}\r\n\r\n"
        first, rest = events.split(b"\n\n", 1)
        self.wfile.write(head.encode() + first + b"\n\n")
        time.sleep(0.003)
        self.wfile.write(rest)


def _timed(connection: http.client.HTTPConnection, text: str) -> tuple[str | None, float, float]:
    """The result, and the seconds to the body's first byte and to its last."""
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": text}], "stream": True}).encode()
    start = time.perf_counter()
    connection.request("POST", "/v1/chat/completions", body)
    (response := connection.getresponse()).read(1)
    first = time.perf_counter() - start
    response.read()
    return response.headers["x-cache"], first, time.perf_counter() - start


def added_time(data: Path, count: int, work: Path) -> dict[str, float]:
    """Medians in milliseconds, with all the items in the callers' namespace. Each query is new, and takes turns."""
    (texts, queries), upstream = stored_and_asked(data, count), ThreadingHTTPServer(("127.0.0.1", 0), _Upstream)
    threading.Thread(target=upstream.serve_forever, daemon=True).start()
    command = [Path(sys.executable).with_name("jaxgraph-sts"), "serve", "--port", "0", "--index", work, "--upstream"]
    with subprocess.Popen([*command, f"http://127.0.0.1:{upstream.server_port}/v1"], stderr=subprocess.PIPE) as server:
        try:
            port = next(int(x[1]) for line in server.stderr if (x := re.search(rb"ready on .*:(\d+)", line)))
            proxied, direct = (http.client.HTTPConnection("127.0.0.1", x) for x in (port, upstream.server_port))
            _timed(proxied, "The first question.")
            (namespace,) = (index := Index.open(work)).namespaces()
            fill(index, texts, index.matcher.encode(texts), count, namespace, json.dumps(_REPLY))
            index = Index.open(work)  # Like the server's, it has not read the cells yet.
            times: dict[str, list[float]] = {}
            for query in [*queries, *(f"Please tell me: {text}" for text in texts[-200:])]:
                bare = seconds_of(partial(index.lookup, query, namespace=namespace))
                result, first, whole = _timed(proxied, query)
                ours = whole if result == "hit" else first - _timed(direct, query)[1]
                name = "a hit" if result == "hit" else "added to a miss's first byte"
                times.setdefault(name, []).append(ours)
                times.setdefault(f"{name}: a bare lookup", []).append(bare)
            times["a repeat, word for word"] = [_timed(proxied, text)[2] for text in texts[:200]]
        finally:
            server.terminate()
    return {f"{name} ({len(x)} requests)": round(1000 * statistics.median(x), 2) for name, x in times.items()}
