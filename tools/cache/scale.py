"""How an index's time, memory and recall go with its size."""

import statistics
import time
from functools import partial
from pathlib import Path

import numpy as np

from jaxgraph_sts import Index, Matcher
from jaxgraph_sts.search.rows import NewRow
from tools.benchmark.timing import apart, peak_megabytes, seconds_of
from tools.benchmark.workloads import questions
from tools.cache.postgres import Postgres, has_postgres

QUERIES = 600
_REAL, _ADDED_AT_ONCE = 100_000, 100_000


def stored_and_asked(data: Path, count: int) -> tuple[list[str], list[str]]:
    """Distinct Quora questions, and queries whose pair's other question is among the first of them."""
    pairs = questions(data, count + QUERIES)
    asked = dict.fromkeys(b for _, b in pairs[:QUERIES])
    texts = [*(a for a, _ in pairs[:QUERIES]), *(text for pair in pairs[QUERIES:] for text in pair)]
    return [text for text in dict.fromkeys(texts) if text not in asked][:count], [*asked]


def fill(
    index: Index, texts: list[str], vectors: np.ndarray, count: int, namespace: str = "", payload: str = "0"
) -> None:
    """Adds the texts and then, up to `count`, copies whose vectors are each a blend with another's."""
    rng = np.random.default_rng(0)
    for start in range(0, count, _ADDED_AT_ONCE):
        numbers = np.arange(start, min(count, start + _ADDED_AT_ONCE))
        places, others = numbers % len(texts), rng.integers(len(texts), size=len(numbers))
        blends = vectors[places] + 0.8 * (numbers >= len(texts))[:, None] * vectors[others]
        blends = (blends / np.linalg.norm(blends, axis=1, keepdims=True)).astype(np.float16)
        rows = [NewRow(namespace, None, texts[place], payload) for place in places]
        index._store.add(rows, blends, replace=False, max_items=None)


def median_ms(calls: list) -> float:
    return round(1000 * statistics.median(map(seconds_of, calls)), 2)


def _opened(location: Path | str, queries: list[str], namespaces: list[str]) -> dict[str, float]:
    """In a new process, with the model loaded beforehand."""
    (matcher := Matcher.from_pretrained()).predict([("Is it ready?", "Is it redy?")], task="equivalent")
    start = time.perf_counter()
    (index := Index.open(location, matcher)).lookup(queries[0], namespace=namespaces[0])
    opening = time.perf_counter() - start
    lookups = [partial(index.lookup, query, namespace=x) for query, x in zip(queries, namespaces, strict=True)]
    adds = [partial(index.add, [query], namespace=x) for query, x in zip(queries[:50], namespaces, strict=False)]
    times = {"lookup, ms": median_ms(lookups[1:]), "add, ms": median_ms(adds)}
    return {"opening and answering, ms": round(1000 * opening, 1), **times, "peak MB": round(peak_megabytes())}


def scale(data: Path, largest: int, work: Path) -> dict[str, dict[str, float]]:
    """Indexes of a hundredth of `largest` and of all of it, and one with a tenth as many namespaces of one item."""
    (texts, queries), matcher = stored_and_asked(data, min(largest, _REAL)), Matcher.from_pretrained()
    vectors, figures = matcher.encode(texts), {}

    def measure(name: str, location: Path | str, count: int) -> None:
        with Index.open(location, matcher) as index:
            seconds = seconds_of(partial(fill, index, texts, vectors, count))
        figures[name] = apart(_opened, location, queries, [""] * len(queries)) | {"filling, s": round(seconds, 1)}

    for count in (largest // 100, largest // 10, largest):
        measure(f"{count:,} items", work / str(count), count)
        figures[f"{count:,} items"]["disk MB"] = round((work / str(count) / "index.sqlite").stat().st_size / 1e6)
    for count in (len(queries), largest // 10):
        with Index.open(folder := work / f"namespaces-{count}", matcher) as index:
            rows = [NewRow(f"conversation {n}", None, texts[n % len(texts)], "0") for n in range(count)]
            index._store.add(rows, vectors[np.arange(count) % len(texts)].astype("f2"), replace=False, max_items=None)
        figures[f"{count:,} namespaces"] = apart(_opened, folder, queries, [x.namespace for x in rows[: len(queries)]])
    if has_postgres():
        with Postgres() as server:
            for count in (largest // 100, largest // 10):
                measure(f"{count:,} items in PostgreSQL", server.new_database(), count)
    return figures


def recall(data: Path, count: int) -> dict[str, float]:
    """Of the hits of an exact search, the percentage that the cells find, in an index that grew by 200 at a time."""
    from jaxgraph_sts.search import neighbours

    texts, queries = stored_and_asked(data, count + 4000)
    texts, queries, index = texts[:count], queries + texts[count:], Index()
    for start in range(0, count, 200):
        index.add(texts[start : start + 200])
    found = [(index.lookup_many(queries), [index.search(x, top_k=1) for x in queries[:500]])]
    neighbours.PROBES = count
    found.append((index.lookup_many(queries), [index.search(x, top_k=1) for x in queries[:500]]))
    figures = {}
    for name, ours, exact in zip(("lookup", "search"), *found, strict=True):
        same = [bool(a) if name == "lookup" else a[0].id == b[0].id for a, b in zip(ours, exact, strict=True) if b]
        figures[f"{name}, % of {len(same)}"] = round(100 * np.mean(same), 1)
    return figures
