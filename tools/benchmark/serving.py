"""Loads the server with clients that each send one pair at a time: python -m tools.benchmark.serving --data-dir DATA

Int8 MiniLM is measured behind the same server code. Every answer is compared with the model's own, worked out apart.
"""

import argparse
import asyncio
import json
import re
import socket
import time
import urllib.error
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from multiprocessing import get_context
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import uvloop

from jaxgraph_sts.cli.process import compile_quickly
from tools.benchmark.timing import apart, machine
from tools.benchmark.workloads import SETS, Pairs, workload

PEER = "int8 MiniLM"
# A batch's shape moves our scores by up to 0.01 in bfloat16, and the peer's by more, since it is quantised as a whole.
_TOLERANCE = 0.05
_ROUNDS = 10


class _Peer:
    """Int8 MiniLM, with as much of a `Matcher` as /score uses."""

    tasks = ("similarity",)
    engine = SimpleNamespace(warmup=lambda *_, **__: None, warmup_explanations=lambda _: None, words=str.split)

    def __init__(self) -> None:
        from tools.peers import Int8MiniLm

        self._model = Int8MiniLm()

    def predict(self, pairs: Pairs, task: str = "similarity") -> np.ndarray:
        return self._model.predict(pairs)


def _model(name: str) -> Any:
    from jaxgraph_sts import Matcher

    return _Peer() if name == PEER else Matcher.from_pretrained(name)


def _scores(name: str, pairs: Pairs) -> np.ndarray:
    return _model(name).predict(pairs)


def _serve(name: str, listener: socket.socket) -> None:
    from jaxgraph_sts.cli.reporting import run_command
    from jaxgraph_sts.serving.limits import Limits
    from jaxgraph_sts.serving.server import run
    from jaxgraph_sts.serving.service import Service

    run_command(lambda: run(Service(name, _model(name), Limits()), listener, None))


def _get(port: int, path: str) -> str | None:
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{port}{path}") as response:
            return response.read().decode()
    except urllib.error.HTTPError:
        return None


def _metric(port: int, name: str) -> float:
    return float(re.findall(rf"(?m)^{re.escape(name)} (.*)", _get(port, "/metrics") or "")[0])


@contextmanager
def _server(name: str) -> Iterator[int]:
    """The port of a server that is ready, in a process of its own."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        (process := get_context("spawn").Process(target=_serve, args=(name, listener))).start()
        port = listener.getsockname()[1]
    try:
        while not _get(port, "/health"):
            time.sleep(0.5)
        yield port
    finally:
        process.terminate()
        process.join()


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
    scores, latencies = (np.concatenate([own[field] for own in rounds]) for field in range(2))
    return {
        "requests": len(scores),
        "requests/s": round(len(scores) / sum(own.seconds for own in rounds)),
        "median ms": round(1000 * np.median(latencies), 1),
        "99th percentile ms": round(1000 * np.quantile(latencies, 0.99), 1),
        "errors": int(np.isnan(scores).sum()),
        "other answers": int((np.abs(scores - expected) > _TOLERANCE).sum()),
        "largest difference": round(float(np.nanmax(np.abs(scores - expected))), 4),
        "MB after each round": [own.megabytes for own in rounds],
    }


def measure(names: Sequence[str], sets: dict[str, Pairs], clients: int) -> Iterator[tuple[str, Any]]:
    """Each model's figures on each set of pairs. The servers take turns, a tenth of a set at a time."""
    with ExitStack() as servers:
        ports = {}
        for name in names:
            began = time.monotonic()
            ports[name] = servers.enter_context(_server(name))
            yield f"{name}, seconds until ready", round(time.monotonic() - began)
        for own, pairs in sets.items():
            parts = ([pairs[row] for row in rows] for rows in np.array_split(np.arange(len(pairs)), _ROUNDS))
            rounds = [{name: _round(port, part, clients) for name, port in ports.items()} for part in parts]
            for name in names:
                yield f"{name}, {own}", _figures([x[name] for x in rounds], apart(_scores, name, pairs))


def main(argv: Sequence[str] | None = None) -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--data-dir", type=Path, help="the data sets; without it, the package's own pairs are sent")
    arguments.add_argument("--sets", nargs="+", choices=SETS, help="default: stsb, paws and qqp")
    arguments.add_argument("--requests", type=int, default=5000, help="from each set")
    arguments.add_argument("--clients", type=int, default=32)
    arguments.add_argument("--models", nargs="+", default=["fast", PEER])
    options = arguments.parse_args(argv)
    names = options.sets or (["stsb", "paws", "qqp"] if options.data_dir else ["written"])
    sets = {name: workload(name, options.data_dir, options.requests).pairs for name in names}
    compile_quickly()  # As the command does, for the processes that start from here.
    print(apart(machine))
    for name, figures in measure(options.models, sets, options.clients):
        print(f"{name}: {json.dumps(figures)}", flush=True)


if __name__ == "__main__":
    main()
