"""What the routes and the proxy ask of the model and the index, within the limits and in batches."""

import asyncio
import re
from bisect import bisect_left
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain, starmap
from typing import Any, Literal, NamedTuple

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
from jaxgraph_sts.search.index import RERANKED, Index, Match
from jaxgraph_sts.search.items import Hit, Id, checked_payloads
from jaxgraph_sts.search.ranking import Query
from jaxgraph_sts.search.thresholds import match_policy
from jaxgraph_sts.serving.batching import BATCH_SIZE, LARGE_FROM, OVERHEAD, Queues, Work
from jaxgraph_sts.serving.limits import Limits
from jaxgraph_sts.serving.metrics import IndexCollector, Metrics
from jaxgraph_sts.text.tokenizer import CHARACTERS_A_WORD, Words, check_length, check_unicode, split_words, tokenize

Side = Literal["left", "right"]
_INDEX_THREADS = 8
_NUMBER = re.compile("0|-?[1-9][0-9]{0,99}")


class Put(NamedTuple):
    """An item to store, under its id as a URL spells it."""

    namespace: str
    name: str
    text: str
    payload: Any
    ttl: float | None


class Cache:
    """An index behind the server's queues. Its callers have held the texts to the limit on words."""

    def __init__(self, index: Index, queues: Queues, metrics: Metrics, task: str) -> None:
        self.index, self._queues, self._lookups = index, queues, metrics.lookups
        self.stats = partial(index.stats, task=task if task in index.matcher.tasks else None)
        metrics.registry.register(IndexCollector(self.stats))
        # Its own, so that a database which stalls holds up nothing else.
        self._threads = ThreadPoolExecutor(_INDEX_THREADS, "index")

    async def match(self, query: Query, task: str, near_misses: bool, threshold: float | None = None) -> Match:
        """As `Index.best_matches`, or without `near_misses` as `lookup`."""
        found = await self._ask(Work(self._match, (task, near_misses, threshold)), query, 1)
        self._lookups.labels("hit" if found.is_served else "miss").inc()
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
        """The id that a URL's path stands for: the string, unless only the number it spells is stored."""
        stored = partial(self.index.get, namespace=namespace)
        return int(name) if _NUMBER.fullmatch(name) and not stored(name) and stored(int(name)) else name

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


class Service:
    """The server's work."""

    def __init__(
        self, name: str, matcher: Matcher, limits: Limits, index: Index | None = None, task: str | None = None
    ) -> None:
        self.name, self.matcher, self.limits = name, matcher, limits
        self.task = matcher.default_task if task is None else match_policy(matcher, task, None).task.name
        """The task of a lookup that names none."""
        self.metrics, self.ready = Metrics(), False
        self._queues = Queues(limits, self.metrics)
        self._cache = None if index is None else Cache(index, self._queues, self.metrics, self.task)

    @property
    def cache(self) -> Cache:
        if self._cache is None:
            raise HTTPException(404, "this server has no index: start it with --index DIR")
        return self._cache

    def warmup(self, on_ready: Callable[[], None] = lambda: None) -> None:
        """Turns `ready` once no request within the limits can wait for the compiler. Then it prepares for speed."""
        engine, limit = self.matcher.engine, self.limits.max_words
        if engine.always_jitted:
            stored = self._cache.index.texts() if self._cache else []
            engine.warmup(max([limit, *(len(engine.words(x)) for _, x in stored if len(x) > limit)]), vectors=True)
            for length in LENGTHS[: bisect_left(LENGTHS, self.limits.max_explained_words) + 1]:
                engine.attention(("dog",) * length, ("cat",) * length)
        else:
            # This loads what is read on first use.
            for task in {engine.match_task, self.matcher.tasks[0]}:
                self.matcher.predict([("Is it ready?", "Is it redy?")], task=task)
            if self._cache and self.task == "equivalent" and (name := engine.bundle.calibration.cross_encoder):
                cross_encoder(name)([("Is it ready?", "Is it ready?")])
        self.ready = True
        on_ready()
        if not engine.always_jitted and (table := engine.bundle.word_table) is not None:
            table.warmup()
            if not on_cpu():
                engine.warmup(limit, vectors=True)

    async def score(self, pairs: Sequence[tuple[str, str]], task: str | None) -> list[Any]:
        """Each pair's score, as `Matcher.predict` gives it."""
        work = Work(self._predict, (self.task_named(task),))
        with self._queues.admitted([len(a) + len(b) for a, b in pairs]) as run:
            await self._fitted([*chain.from_iterable(pairs)], lambda place: f"pairs[{place // 2}][{place % 2}]")
            return await run(work, pairs)

    async def rank(
        self, query: str, texts: Sequence[str], name: str, task: str | None, cut: Side | None, longest: int | None
    ) -> tuple[list[tuple[int, float]], list[str]]:
        """The texts' places and scores, best first, and the names of those that were cut.

        `name` is that of the texts' field. With `cut`, a text may lose words on that side, down to `longest`.
        """
        work = Work(self._predict, (self.task_named(task),))
        with self._queues.admitted([len(query) + len(text) for text in texts]) as run:
            (asked,) = await self._fitted([query], "query".format, None if longest else cut)
            fitted = await self._fitted(texts, f"{name}[{{}}]".format, cut, longest)
            scores = await run(work, [(asked, text) for text in fitted])
        return best_first(np.array(scores), None), ["query"] * (asked is not query) + _cut(name, texts, fitted)

    async def encode(
        self, texts: Sequence[str], name: str, dimensions: int | None, cut: Side | None = None
    ) -> tuple[list[Float[np.ndarray, " width"]], list[str]]:
        """Each text's unit vector, and the names of those that were cut. `name` and `cut` are as for `rank`."""
        if dimensions not in (None, width := self.matcher.engine.width):
            raise InputError(f"dimensions: this model's vectors have {width}, and cannot be shortened")
        with self._queues.admitted([len(text) for text in texts]) as run:
            fitted = await self._fitted(texts, f"{name}[{{}}]".format, cut)
            return await run(Work(self.matcher.encode), fitted), _cut(name, texts, fitted)

    async def explain(self, a: str, b: str, task: str | None) -> Explanation:
        """The pair's explanation. It counts as one of the largest requests, and fills a batch."""
        work = Work(self._explain, (self.task_named(task),))
        with self._queues.admitted([BATCH_SIZE], as_largest=True) as run:
            await self._fitted([a, b], "ab".__getitem__, longest=self.limits.max_explained_words)
            return (await run(work, [(a, b)]))[0]

    async def checked(self, text: str, name: str) -> str:
        """The text, once it is known to be within the limit on words."""
        return (await self._fitted([text], name.format))[0]

    def task_named(self, name: str | None) -> str:
        """The task of a score, which by default is the model's first."""
        return self.matcher.tasks[0] if name is None else self.matcher.engine.task(name).name

    def _predict(self, pairs: Sequence[tuple[str, str]], task: str) -> list[Any]:
        return self.matcher.predict(pairs, task=task).tolist()

    def _explain(self, pairs: Sequence[tuple[str, str]], task: str) -> list[Explanation]:
        return [self.matcher.explain(a, b, task=task) for a, b in pairs]

    async def _fitted(
        self, texts: Sequence[str], name_of: Callable[[int], str], cut: Side | None = None, longest: int | None = None
    ) -> Sequence[str]:
        """The texts, once each is within the limit on words. A longer one is an error, unless it may be `cut`."""
        limit = min(self.limits.max_words, self.limits.max_words if longest is None else longest)

        def fit(place: int, text: str) -> str:
            if len(text) <= limit and text.isascii():
                return text
            with error_location(name_of(place)):
                return _within_limit(text, limit, cut, self.matcher.engine.words)

        if sum(map(len, texts)) < LARGE_FROM:
            return [*starmap(fit, enumerate(texts))]
        return await asyncio.to_thread(list, starmap(fit, enumerate(texts)))


def _within_limit(text: str, limit: int, cut: Side | None, words_read: Callable[[str], Words]) -> str:
    """The text itself if it has at most `limit` words. A longer one is an error, or loses words on the side `cut`.

    `words_read` gives a text as the model reads it, in which a value can take more words than were typed.
    """
    check_unicode(text)
    if len(text) <= limit:
        return text
    if not cut:
        tokenize(text, limit=limit)
        check_length(words_read(text), limit)
        return text
    most = CHARACTERS_A_WORD * limit
    words = split_words(text[:most] if cut == "right" else text[-most:])
    if len(text) <= most and max(len(words), len(words_read(text))) <= limit:
        return text
    count = min(len(words), limit)
    while True:
        text = " ".join(words[:count] if cut == "right" else words[len(words) - count :])
        if len(text) <= most and len(words_read(text)) <= limit:
            return text
        count -= 1 + count // 20


def _payload_json(payload: Any) -> bytes:
    """Pydantic's encoder refuses what is nested so deeply that Python could fail to read it back."""
    try:
        encoded = to_json(payload)
    except PydanticSerializationError:
        raise InputError("payload: it is nested too deeply, or is not valid Unicode") from None
    checked_payloads([payload], 1)
    return encoded


def _cut(name: str, texts: Sequence[str], fitted: Sequence[str]) -> list[str]:
    return [f"{name}[{place}]" for place, text in enumerate(fitted) if text is not texts[place]]
