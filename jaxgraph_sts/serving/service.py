"""What the routes ask of the model and the index, within the limits and in batches."""

import asyncio
from bisect import bisect_left
from collections.abc import Callable, Sequence
from itertools import chain, starmap
from typing import Any

import numpy as np
from jaxtyping import Float
from pydantic_core import PydanticSerializationError, to_json
from starlette.exceptions import HTTPException

from jaxgraph_sts.errors import InputError, error_location
from jaxgraph_sts.explain.explanation import Explanation
from jaxgraph_sts.features.deberta import cross_encoder
from jaxgraph_sts.inference.engine import best_first
from jaxgraph_sts.inference.matcher import Matcher
from jaxgraph_sts.runtime.batching import LENGTHS
from jaxgraph_sts.runtime.hardware import on_cpu
from jaxgraph_sts.search.changes import Item
from jaxgraph_sts.search.durable import DurableIndex
from jaxgraph_sts.search.index import RERANKED
from jaxgraph_sts.search.items import Hit, Id, checked_payloads, id_named
from jaxgraph_sts.search.thresholds import match_policy
from jaxgraph_sts.serving.batching import Batcher, Work
from jaxgraph_sts.serving.limits import Limits
from jaxgraph_sts.serving.metrics import Metrics
from jaxgraph_sts.serving.texts import Side, within_limit

# Sizes are in characters. A request counts as large from the first, and a batch is full at the second.
_LARGE_FROM, _BATCH_SIZE = 4_000, 16_000
# What an item costs however short it is, in characters.
_OVERHEAD = 30


class Service:
    """The server's work. Small requests, large ones and writes each have a queue, and never wait for each other."""

    def __init__(
        self, name: str, matcher: Matcher, limits: Limits, store: DurableIndex | None = None, task: str | None = None
    ) -> None:
        self.name, self.matcher, self.limits, self._store = name, matcher, limits, store
        self.task = matcher.default_task if task is None else match_policy(matcher, task, None).task.name
        """The task of a lookup that names none."""
        self.metrics, self.ready = Metrics(), False
        self._small, self._large = (
            self._batcher("small", limits.max_queue),
            self._batcher("large", limits.max_large_queue),
        )
        self._writes = self._batcher("writes", limits.max_queue)
        self.metrics.items.set_function(lambda: len(store.index) if store else 0)

    def warmup(self, on_ready: Callable[[], None] = lambda: None) -> None:
        """Turns `ready` once no request within the limits can wait for the compiler. Then it prepares for speed."""
        engine, limit = self.matcher.engine, self.limits.max_words
        if engine.always_jitted:
            stored = self._store.index.texts() if self._store else []
            engine.warmup(max([limit, *(len(engine.words(x)) for _, x in stored if len(x) > limit)]), vectors=True)
            for length in LENGTHS[: bisect_left(LENGTHS, self.limits.max_explained_words) + 1]:
                engine.attention(("dog",) * length, ("cat",) * length)
        else:
            # This loads what is read on first use.
            for task in {engine.match_task, self.matcher.tasks[0]}:
                self.matcher.predict([("Is it ready?", "Is it redy?")], task=task)
            if self._store and self.task == "equivalent" and (name := engine.bundle.calibration.cross_encoder):
                cross_encoder(name)([("Is it ready?", "Is it ready?")])
        self.ready = True
        on_ready()
        if not engine.always_jitted and (table := engine.bundle.word_table) is not None:
            table.warmup()
            if not on_cpu():
                engine.warmup(limit, vectors=True)

    async def score(self, pairs: Sequence[tuple[str, str]], task: str | None) -> list[Any]:
        """Each pair's score, as `Matcher.predict` gives it."""
        work = Work(self._predict, (self._task(task),))
        batcher, sizes = self._queue([len(a) + len(b) for a, b in pairs])
        with batcher.admitted():
            await self._fitted([*chain.from_iterable(pairs)], lambda place: f"pairs[{place // 2}][{place % 2}]")
            return await batcher.run(work, pairs, sizes)

    async def rank(
        self,
        query: str,
        texts: Sequence[str],
        name: str,
        task: str | None,
        cut: Side | None,
        longest: int | None = None,
    ) -> tuple[list[tuple[int, float]], list[int]]:
        """The texts' places and scores, best first, and the places of those that were cut.

        `name` is that of the texts' field. With `cut`, a text may lose words on that side, down to `longest`.
        """
        work = Work(self._predict, (self._task(task),))
        batcher, sizes = self._queue([len(query) + len(text) for text in texts])
        with batcher.admitted():
            (query,) = await self._fitted([query], "query".format, None if longest else cut)
            fitted = await self._fitted(texts, f"{name}[{{}}]".format, cut, longest)
            scores = await batcher.run(work, [(query, text) for text in fitted], sizes)
        return best_first(np.array(scores), None), [place for place, x in enumerate(fitted) if x is not texts[place]]

    async def encode(
        self, texts: Sequence[str], name: str, cut: Side | None = None
    ) -> list[Float[np.ndarray, " width"]]:
        """Each text's unit vector. `name` and `cut` are as for `rank`."""
        batcher, sizes = self._queue([len(text) for text in texts])
        with batcher.admitted():
            fitted = await self._fitted(texts, f"{name}[{{}}]".format, cut)
            return await batcher.run(Work(self.matcher.encode), fitted, sizes)

    async def explain(self, a: str, b: str, task: str | None) -> Explanation:
        """The pair's explanation. It always counts as a large request, and fills a batch."""
        work = Work(self._explain, (self._task(task),))
        with self._large.admitted():
            await self._fitted([a, b], "ab".__getitem__, longest=self.limits.max_explained_words)
            return (await self._large.run(work, [(a, b)], [_BATCH_SIZE]))[0]

    async def lookup(self, query: str, threshold: float | None, task: str | None = None) -> Hit | None:
        """As `Index.lookup`."""
        hit = await self._ask(Work(self._lookup, (threshold, self.task if task is None else task)), query, 1)
        self.metrics.lookups.labels("hit" if hit else "miss").inc()
        return hit

    async def search(self, query: str, top_k: int, task: str | None) -> list[Hit]:
        """As `Index.search`."""
        if top_k > self.limits.max_batch:
            raise InputError(f"top_k is {top_k:,}, and the limit is {self.limits.max_batch:,}")
        return await self._ask(Work(self._search, (top_k, self._task(task))), query, max(RERANKED, 2 * top_k))

    async def write(self, name: str, item: Item | None) -> tuple[Id, bool]:
        """Puts an item, or deletes one for None. Once that is on the disk, it gives the id and whether it existed."""
        self._durable()
        with self._writes.admitted():
            size = len(_payload_json(item.payload)) + len(item.text) if item else 0
            await self._fitted([item.text] if item else [], "text".format)
            return (await self._writes.run(Work(self._write), [(name, item)], [size + _OVERHEAD]))[0]

    async def _ask(self, work: Work, query: str, candidates: int) -> Any:
        self._durable()
        batcher, sizes = self._queue([candidates * (len(query) + _OVERHEAD)])
        with batcher.admitted():
            return (await batcher.run(work, await self._fitted([query], "query".format), sizes))[0]

    def _predict(self, pairs: Sequence[tuple[str, str]], task: str) -> list[Any]:
        return self.matcher.predict(pairs, task=task).tolist()

    def _explain(self, pairs: Sequence[tuple[str, str]], task: str) -> list[Explanation]:
        return [self.matcher.explain(a, b, task=task) for a, b in pairs]

    def _lookup(self, queries: Sequence[str], threshold: float | None, task: str) -> list[Hit | None]:
        return self._durable().index.lookup_many(queries, threshold=threshold, task=task)

    def _search(self, queries: Sequence[str], top_k: int, task: str) -> list[list[Hit]]:
        return [self._durable().index.search(query, top_k=top_k, task=task) for query in queries]

    def _write(self, changes: Sequence[tuple[str, Item | None]]) -> list[tuple[Id, bool]]:
        """The ids are looked for on the writing thread, since others can see an id vanish while it is replaced."""
        store = self._durable()
        ids = [id_named(name, store.index) for name, _ in changes]
        existed = store.write([(id, item) for id, (_, item) in zip(ids, changes, strict=True)])
        return [*zip(ids, existed, strict=True)]

    def _durable(self) -> DurableIndex:
        if self._store is None:
            raise HTTPException(404, "this server has no index: start it with --index DIR")
        return self._store

    def _task(self, name: str | None) -> str:
        return self.matcher.tasks[0] if name is None else self.matcher.engine.task(name).name

    def _batcher(self, name: str, capacity: int) -> Batcher:
        batcher = Batcher(capacity, _BATCH_SIZE, self.metrics.batch_items.labels(name).observe)
        self.metrics.queued.labels(name).set_function(lambda: batcher.requests)
        return batcher

    def _queue(self, characters: list[int]) -> tuple[Batcher, list[int]]:
        """The queue for a request whose items have these lengths, and their sizes."""
        sizes = [count + _OVERHEAD for count in characters]
        return self._small if sum(sizes) < _LARGE_FROM else self._large, sizes

    async def _fitted(
        self, texts: Sequence[str], name_of: Callable[[int], str], cut: Side | None = None, longest: int | None = None
    ) -> Sequence[str]:
        """The texts, once each is within the limit on words. A longer one is an error, unless it may be `cut`."""
        limit = min(self.limits.max_words, self.limits.max_words if longest is None else longest)

        def fit(place: int, text: str) -> str:
            if len(text) <= limit and text.isascii():
                return text
            with error_location(name_of(place)):
                return within_limit(text, limit, cut, self.matcher.engine.words)

        if sum(map(len, texts)) < _LARGE_FROM:
            return [*starmap(fit, enumerate(texts))]
        return await asyncio.to_thread(list, starmap(fit, enumerate(texts)))


def _payload_json(payload: Any) -> bytes:
    """Pydantic's encoder refuses what is nested so deeply that Python could fail to read it back."""
    try:
        encoded = to_json(payload)
    except PydanticSerializationError:
        raise InputError("payload: it is nested too deeply, or is not valid Unicode") from None
    checked_payloads([payload], 1)
    return encoded
