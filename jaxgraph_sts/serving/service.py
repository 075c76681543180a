"""What the routes ask of the model and the index, within the limits and in batches."""

import asyncio
from collections.abc import Callable, Sequence
from itertools import chain, starmap
from typing import Any, Literal

import numpy as np
from jaxtyping import Float
from starlette.exceptions import HTTPException

from jaxgraph_sts.errors import InputError, error_location
from jaxgraph_sts.explain.explanation import Explanation
from jaxgraph_sts.inference.engine import best_first
from jaxgraph_sts.inference.matcher import Matcher
from jaxgraph_sts.search.changes import Item
from jaxgraph_sts.search.durable import DurableIndex
from jaxgraph_sts.search.index import Hit
from jaxgraph_sts.search.items import Id
from jaxgraph_sts.serving.batching import Batcher, Work
from jaxgraph_sts.serving.limits import Limits
from jaxgraph_sts.serving.metrics import Metrics
from jaxgraph_sts.text.tokenizer import CHARACTERS_A_WORD, check_length, split_words, tokenize

Side = Literal["left", "right"]
# Sizes are in characters. A request counts as large from the first, and a batch is full at the second.
_LARGE_FROM, _BATCH_SIZE = 4_000, 16_000
# What an item costs however short it is, in characters.
_OVERHEAD = 30
_SEARCHED_AT_LEAST = 20


class Service:
    """The server's work. Small requests, large ones and writes each have a queue, and never wait for each other."""

    def __init__(self, name: str, matcher: Matcher, limits: Limits, store: DurableIndex | None = None) -> None:
        self.name, self.matcher, self.limits, self._store = name, matcher, limits, store
        self.metrics, self.ready = Metrics(), False
        self._small, self._large = (
            self._batcher("small", limits.max_queue),
            self._batcher("large", limits.max_large_queue),
        )
        self._writes = self._batcher("writes", limits.max_queue)
        self.metrics.items.set_function(lambda: len(store.index) if store else 0)

    def warmup(self) -> None:
        """Compiles everything that a request within the limits can need, and then turns `ready`."""
        engine, limit = self.matcher.engine, self.limits.max_words
        stored = [len(engine.words(x)) for _, x in self._store.index.texts() if len(x) > limit] if self._store else []
        engine.warmup(max([limit, *stored]), vectors=True)
        engine.warmup_explanations(self.limits.max_explained_words)
        self.ready = True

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

    async def lookup(self, query: str, threshold: float | None) -> Hit | None:
        """As `Index.lookup`."""
        hit = await self._ask(Work(self._lookup, (threshold,)), query, 1)
        self.metrics.lookups.labels("hit" if hit else "miss").inc()
        return hit

    async def search(self, query: str, top_k: int, task: str | None) -> list[Hit]:
        """As `Index.search`."""
        if top_k > self.limits.max_batch:
            raise InputError(f"top_k is {top_k:,}, and the limit is {self.limits.max_batch:,}")
        return await self._ask(Work(self._search, (top_k, self._task(task))), query, max(_SEARCHED_AT_LEAST, 2 * top_k))

    async def write(self, name: str, item: Item | None) -> tuple[Id, bool]:
        """Puts an item, or deletes one for None. Once that is on the disk, it gives the id and whether it existed."""
        store = self._durable()
        # A path cannot tell 7 from "7", and the command `index` numbers its rows.
        is_number = name.isascii() and name.removeprefix("-").isdecimal() and len(name) < 20 and str(int(name)) == name
        id = int(name) if is_number and name not in store.index and int(name) in store.index else name
        with self._writes.admitted():
            await self._fitted([item.text] if item else [], "text".format)
            size = _OVERHEAD + (len(item.text) if item else 0)
            return id, (await self._writes.run(Work(store.write), [(id, item)], [size]))[0]

    async def _ask(self, work: Work, query: str, candidates: int) -> Any:
        self._durable()
        batcher, sizes = self._queue([candidates * (2 * len(query) + _OVERHEAD)])
        with batcher.admitted():
            return (await batcher.run(work, await self._fitted([query], "query".format), sizes))[0]

    def _predict(self, pairs: Sequence[tuple[str, str]], task: str) -> list[Any]:
        return self.matcher.predict(pairs, task=task).tolist()

    def _explain(self, pairs: Sequence[tuple[str, str]], task: str) -> list[Explanation]:
        return [self.matcher.explain(a, b, task=task) for a, b in pairs]

    def _lookup(self, queries: Sequence[str], threshold: float | None) -> list[Hit | None]:
        return self._durable().index.lookup_many(queries, threshold=threshold)

    def _search(self, queries: Sequence[str], top_k: int, task: str) -> list[list[Hit]]:
        return [self._durable().index.search(query, top_k=top_k, task=task) for query in queries]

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
        if len(characters) > self.limits.max_batch:
            raise InputError(f"the request has {len(characters):,} items, and the limit is {self.limits.max_batch:,}")
        sizes = [count + _OVERHEAD for count in characters]
        return self._small if sum(sizes) < _LARGE_FROM else self._large, sizes

    async def _fitted(
        self, texts: Sequence[str], name_of: Callable[[int], str], cut: Side | None = None, longest: int | None = None
    ) -> Sequence[str]:
        """The texts, once each is within the limit on words. A longer one is an error, unless it may be `cut`."""
        limit = min(self.limits.max_words, self.limits.max_words if longest is None else longest)
        if max(map(len, texts), default=0) <= limit:
            return texts

        def fit(place: int, text: str) -> str:
            with error_location(name_of(place)):
                return text if len(text) <= limit else self._within(text, limit, cut)

        if sum(map(len, texts)) < _LARGE_FROM:
            return [*starmap(fit, enumerate(texts))]
        return await asyncio.to_thread(list, starmap(fit, enumerate(texts)))

    def _within(self, text: str, limit: int, cut: Side | None) -> str:
        """The text itself or, with `cut`, as much of it as the model reads as at most `limit` words."""
        words_read = self.matcher.engine.words  # Values in their one spelling can take more words than were typed.
        if not cut:
            tokenize(text, limit=limit)
            check_length(words_read(text), limit)
            return text
        most = CHARACTERS_A_WORD * limit
        words = split_words(text[:most] if cut == "right" else text[-most:])
        count = len(words)
        while excess := max(count - limit, len(words_read(text)) - limit, len(text) > most, 0):
            count = max(0, count - excess)
            text = " ".join(words[:count] if cut == "right" else words[len(words) - count :])
        return text
