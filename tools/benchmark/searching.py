"""The time that `dedupe` and `Index.lookup` take."""

import statistics
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from tools.benchmark.cold import in_fresh_process
from tools.benchmark.throughput import INT8, forget
from tools.benchmark.timing import checkouts, seconds_of, worker_process
from tools.benchmark.workloads import distinct_questions
from tools.peers import Int8MiniLm

_QUERIES = 300
_PEER_TAKES_EVERY = 10
_held: dict[str, Any] = {}


def dedupe(data_dir: Path | None, rows: int) -> dict[str, float]:
    """With nothing compiled."""
    texts = distinct_questions(data_dir, rows)
    figures = {f"{len(texts):,} rows, {name}": x for name, x in in_fresh_process("dedupe", texts, [], None).items()}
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
    texts = distinct_questions(data_dir, rows + _QUERIES * (rounds + 1))
    queries = texts[1 : 2 * _QUERIES * (rounds + 1) : 2]
    texts, peer = texts[: 2 * len(queries) : 2] + texts[2 * len(queries) :], Int8MiniLm()
    with ExitStack() as stack:
        processes = {f"lookup{x}": stack.enter_context(worker_process(path)) for x, path in checkouts(baseline).items()}
        for future in [process.submit(_build, texts) for process in processes.values()]:
            future.result()
        times = [
            {name: process.submit(_lookups, batch).result() for name, process in processes.items()}
            | {f"{INT8} only encoding it": statistics.median(seconds_of(partial(peer.encode, [x])) for x in batch)}
            for batch in (queries[start :: rounds + 1] for start in range(rounds + 1))
        ]
    return {f"{name}, ms": 1000 * statistics.median(timed[name] for timed in times[1:]) for name in times[0]}
