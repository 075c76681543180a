"""Loads the server with clients that each send one pair at a time.

Int8 MiniLM is measured behind the same server code. Every answer is compared with the model's x, worked out apart.
"""

import asyncio
import json
import os
import re
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import uvloop

from tools.benchmark.timing import apart
from tools.benchmark.workloads import Pairs
from tools.peers import Int8MiniLm

PEER = "int8 MiniLM"
# A batch's shape moves our scores very little, and the peer's by more, since it is quantised as a whole.
_TOLERANCE = 0.05
_ROUNDS = 10


class _Peer:
    """Int8 MiniLM, with as much of a `Matcher` as /score uses."""

    tasks, default_task = ("similarity",), "similarity"
    engine = SimpleNamespace(
        always_jitted=False, match_task="similarity", bundle=SimpleNamespace(word_table=None), words=str.split
    )

    def __init__(self, files: Sequence[str] = ()) -> None:
        self._model = Int8MiniLm(files)

    def predict(self, pairs: Pairs, task: str = "similarity") -> np.ndarray:
        return self._model.predict(pairs)


def _model(name: str) -> Any:
    from jaxgraph_sts import Matcher

    return _Peer() if name == PEER else Matcher.from_pretrained(name)


def _scores(name: str, pairs: Pairs) -> np.ndarray:
    return _model(name).predict(pairs)


def _serve(name: str, port: str, *files: str) -> None:
    from jaxgraph_sts.cli.main import main
    from jaxgraph_sts.cli.reporting import run_command
    from jaxgraph_sts.serving.limits import Limits
    from jaxgraph_sts.serving.server import listening_socket, run
    from jaxgraph_sts.serving.service import Service

    if name != PEER:
        main(["serve", "--model", name, "--port", port])
    else:
        run_command(lambda: run(Service(name, _Peer(files), Limits()), listening_socket("127.0.0.1", int(port)), None))


def _get(port: int, path: str) -> str | None:
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{port}{path}") as response:
            return response.read().decode()
    except urllib.error.URLError:
        return None


def _metric(port: int, name: str) -> float:
    return float(re.findall(rf"(?m)^{re.escape(name)} (.*)", _get(port, "/metrics") or "")[0])


@contextmanager
def _server(name: str, files: list[str]) -> Iterator[int]:
    """The port of a server that has answered, in a fresh process with nothing cached."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with TemporaryDirectory() as cache:
        command = [sys.executable, "-m", __spec__.name, name, str(port), *files]
        with subprocess.Popen(command, env=os.environ | {"JAXGRAPH_STS_CACHE": cache}) as process:
            try:
                while not _get(port, "/health") and process.poll() is None:
                    time.sleep(0.02)
                uvloop.run(_load(port, [("Is it open?", "Is it closed?")], 1))
                yield port
            finally:
                process.terminate()


async def _load(port: int, pairs: Pairs, clients: int) -> tuple[np.ndarray, np.ndarray]:
    """Each pair's score, or NaN for an error, and its seconds. An HTTP library would take a fifth of a shared core."""
    scores, seconds, rows = np.full(len(pairs), np.nan), np.zeros(len(pairs)), iter(range(len(pairs)))

    async def client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for row in rows:
            body, began = json.dumps({"pairs": [pairs[row]]}).encode(), time.perf_counter()
            writer.write(b"POST /score HTTP/1.1\r\nhost: localhost\r\ncontent-length: %d\r\n\r\n%s" % (len(body), body))
            head = await reader.readuntil(b"\r\n\r\n")
            answer = await reader.readexactly(int(re.findall(rb"content-length: (\d+)", head)[0]))
            seconds[row] = time.perf_counter() - began
            if head.startswith(b"HTTP/1.1 200"):
                (scores[row],) = json.loads(answer)["scores"]
        writer.close()

    await asyncio.gather(*(client() for _ in range(clients)))
    return scores, seconds


class _Round(NamedTuple):
    scores: np.ndarray
    latencies: np.ndarray
    seconds: float
    megabytes: int


def _round(port: int, pairs: Pairs, clients: int) -> _Round:
    began = time.monotonic()
    scores, latencies = uvloop.run(_load(port, pairs, clients))
    return _Round(
        scores, latencies, time.monotonic() - began, round(_metric(port, "process_resident_memory_bytes") / 1e6)
    )


def _figures(rounds: Sequence[_Round], expected: np.ndarray) -> dict[str, Any]:
    scores, latencies = (np.concatenate([x[field] for x in rounds]) for field in range(2))
    return {
        "requests": len(scores),
        "requests/s": round(len(scores) / sum(x.seconds for x in rounds)),
        "median ms": round(1000 * np.median(latencies), 1),
        "99th percentile ms": round(1000 * np.quantile(latencies, 0.99), 1),
        "errors": int(np.isnan(scores).sum()),
        "other answers": int((np.abs(scores - expected) > _TOLERANCE).sum()),
        "largest difference": round(float(np.nanmax(np.abs(scores - expected))), 4),
        "most MB": max(x.megabytes for x in rounds),
    }


def serving(names: Sequence[str], sets: dict[str, Pairs], clients: int = 32) -> dict[str, float]:
    """Each model's figures and MiniLM's, on each set of pairs. The servers take turns, a tenth of a set at a time."""
    figures, ports, files = {}, {}, Int8MiniLm.files()
    with ExitStack() as servers:
        for name in (names := [*names, PEER]):
            began = time.monotonic()
            ports[name] = servers.enter_context(_server(name, files))
            figures[f"{name}: seconds to the first answer"] = time.monotonic() - began
        for title, pairs in sets.items():
            parts = ([pairs[row] for row in rows] for rows in np.array_split(np.arange(len(pairs)), _ROUNDS))
            rounds = [{name: _round(port, part, clients) for name, port in ports.items()} for part in parts]
            for name in names:
                found = _figures([x[name] for x in rounds], apart(_scores, name, pairs))
                figures |= {f"{name}, {title}: {figure}": value for figure, value in found.items()}
    return figures


if __name__ == "__main__":
    _serve(*sys.argv[1:])
