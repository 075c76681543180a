"""The time that `dedupe` and `Index.lookup` take."""

import csv
import os
import statistics
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tools.benchmark.throughput import INT8, forget
from tools.benchmark.timing import apart, checkouts, own_process, peak_megabytes, seconds_of
from tools.benchmark.workloads import questions
from tools.peers import Int8MiniLm

_FIRST_ROWS, _QUERIES = 3000, 300
_PEER_TAKES_EVERY = 10
_held: dict[str, Any] = {}


def _texts(data_dir: Path | None, count: int) -> list[str]:
    return [*dict.fromkeys(text for pair in questions(data_dir, count) for text in pair)][:count]


def _dedupe_command(texts: list[str], empty_cache: bool) -> dict[str, float]:
    """From a CSV file to another."""
    from jaxgraph_sts.cli.main import main

    with TemporaryDirectory() as folder:
        if empty_cache:
            os.environ["JAXGRAPH_STS_CACHE"] = folder
            os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)
        with (path := Path(folder, "rows.csv")).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([("id", "question"), *enumerate(texts)])
        start = time.perf_counter()
        if main(["dedupe", str(path), "--output", str(path)]):
            raise RuntimeError("dedupe failed")
        seconds = time.perf_counter() - start
    return {"s": seconds, "peak MB": peak_megabytes()}


def first_dedupe(data_dir: Path | None, baseline: Path | None) -> dict[str, float]:
    texts = _texts(data_dir, _FIRST_ROWS)
    return {
        f"first dedupe of {len(texts):,} rows{name}": apart(_dedupe_command, texts, True, checkout=folder)["s"]
        for name, folder in checkouts(baseline).items()
    }


def dedupe(data_dir: Path | None, rows: int) -> dict[str, float]:
    """With the programs for short texts already in the cache."""
    texts = _texts(data_dir, rows)
    apart(_dedupe_command, texts[:_FIRST_ROWS], False)
    figures = {f"{len(texts):,} rows, {name}": x for name, x in apart(_dedupe_command, texts, False).items()}
    seconds = _PEER_TAKES_EVERY * seconds_of(partial(Int8MiniLm().encode, texts[::_PEER_TAKES_EVERY]))
    return figures | {f"{INT8} only encoding them, s, extrapolated": seconds}


def _build(texts: list[str]) -> None:
    from jaxgraph_sts import Index

    _held["index"] = Index()
    _held["index"].add(texts)


def _lookups(queries: list[str]) -> float:
    forget(_held["index"].matcher, common_words=True)
    return statistics.median(seconds_of(partial(_held["index"].lookup, query)) for query in queries)


def lookup(data_dir: Path | None, rows: int, rounds: int, baseline: Path | None) -> dict[str, float]:
    """The median time of new queries, each of which has the other question of its pair in the index."""
    texts = _texts(data_dir, rows + _QUERIES * (rounds + 1))
    queries = texts[1 : 2 * _QUERIES * (rounds + 1) : 2]
    texts, peer = texts[: 2 * len(queries) : 2] + texts[2 * len(queries) :], Int8MiniLm()
    with ExitStack() as stack:
        processes = {f"lookup{x}": stack.enter_context(own_process(own)) for x, own in checkouts(baseline).items()}
        for future in [process.submit(_build, texts) for process in processes.values()]:
            future.result()
        times = [
            {name: process.submit(_lookups, own).result() for name, process in processes.items()}
            | {f"{INT8} only encoding it": statistics.median(seconds_of(partial(peer.encode, [x])) for x in own)}
            for own in (queries[start :: rounds + 1] for start in range(rounds + 1))
        ]
    return {f"{name}, ms": 1000 * statistics.median(own[name] for own in times[1:]) for name in times[0]}
