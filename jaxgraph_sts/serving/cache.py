"""What the routes and the proxy ask of the index, in batches."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

from pydantic_core import PydanticSerializationError, to_json

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.search.index import RERANKED, Index, Match
from jaxgraph_sts.search.items import Hit, Id, checked_payloads, id_named
from jaxgraph_sts.search.ranking import Query
from jaxgraph_sts.serving.batching import Work
from jaxgraph_sts.serving.queues import OVERHEAD, Queues

_THREADS = 8


class Put(NamedTuple):
    """An item to store, under its id as a URL spells it."""

    namespace: str
    name: str
    text: str
    payload: Any
    ttl: float | None


class Cache:
    """An index behind the server's queues. Its callers have held the texts to the limit on words."""

    def __init__(self, index: Index, queues: Queues, on_lookup: Callable[[bool], None]) -> None:
        self.index, self._queues, self._on_lookup = index, queues, on_lookup
        # Its own, so that a database which stalls holds up nothing else.
        self._threads = ThreadPoolExecutor(_THREADS, "index")

    async def match(self, query: Query, task: str, near_misses: bool, threshold: float | None = None) -> Match:
        """As `Index.best_matches`, or without `near_misses` as `lookup`."""
        found = await self._ask(Work(self._match, (task, near_misses, threshold)), query, 1)
        self._on_lookup(found.is_served)
        return found

    async def search(self, query: Query, top_k: int, task: str) -> list[Hit]:
        """As `Index.search`."""
        return await self._ask(Work(self._search, (top_k, task)), query, max(RERANKED, 2 * top_k))

    async def put(self, item: Put) -> tuple[Id, bool]:
        """Stores an item. Once that is on the disk, it gives the id and whether it existed."""
        with self._queues.writes.admitted():
            size = len(_payload_json(item.payload)) + len(item.text) + OVERHEAD
            return (await self._queues.writes.run(Work(self._put), [item], [size]))[0]

    async def call(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """Any other work on the index, on a thread. It takes a place in the queue of writes."""
        with self._queues.writes.admitted():
            return await asyncio.wrap_future(self._threads.submit(function, *arguments, **options))

    def id_named(self, name: str, namespace: str) -> Id:
        return id_named(name, partial(self.index.get, namespace=namespace))

    async def _ask(self, work: Work, query: Query, candidates: int) -> Any:
        with self._queues.admitted([candidates * (len(query.text) + OVERHEAD)]) as run:
            return (await run(work, [query]))[0]

    def _match(self, queries: Sequence[Query], task: str, near_misses: bool, threshold: float | None) -> list[Match]:
        texts, namespaces = zip(*queries, strict=True)
        if near_misses:
            return self.index.best_matches(texts, task=task, namespace=namespaces)
        hits = self.index.lookup_many(texts, threshold=threshold, task=task, namespace=namespaces)
        return [Match(hit, hit is not None) for hit in hits]

    def _search(self, queries: Sequence[Query], top_k: int, task: str) -> list[list[Hit]]:
        return [self.index.search(text, top_k=top_k, task=task, namespace=namespace) for text, namespace in queries]

    def _put(self, puts: Sequence[Put]) -> list[tuple[Id, bool]]:
        """One transaction. Of several with one id, the last stays."""
        latest, results = dict[tuple[str, Id], Put](), []
        for put in puts:
            id = self.id_named(put.name, put.namespace)
            results.append((id, (put.namespace, id) in latest or bool(self.index.get(id, namespace=put.namespace))))
            latest[put.namespace, id] = put
        namespaces, _, texts, payloads, ttls = zip(*latest.values(), strict=True)
        ids = [id for _, id in latest]
        self.index.add(texts, ids=ids, payloads=payloads, replace=True, namespace=namespaces, ttl=ttls)
        return results


def _payload_json(payload: Any) -> bytes:
    """Pydantic's encoder refuses what is nested so deeply that Python could fail to read it back."""
    try:
        encoded = to_json(payload)
    except PydanticSerializationError:
        raise InputError("payload: it is nested too deeply, or is not valid Unicode") from None
    checked_payloads([payload], 1)
    return encoded
