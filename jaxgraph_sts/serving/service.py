"""What the routes ask of the model, within the limits and in batches."""

import asyncio
from bisect import bisect_left
from collections.abc import Callable, Sequence
from itertools import chain, starmap
from typing import Any

import numpy as np
from jaxtyping import Float
from starlette.exceptions import HTTPException

from jaxgraph_sts.errors import error_location
from jaxgraph_sts.explain.explanation import Explanation
from jaxgraph_sts.features.deberta import cross_encoder
from jaxgraph_sts.inference.engine import best_first
from jaxgraph_sts.inference.matcher import Matcher
from jaxgraph_sts.runtime.batching import LENGTHS
from jaxgraph_sts.runtime.hardware import on_cpu
from jaxgraph_sts.search.index import Index
from jaxgraph_sts.search.items import Stats
from jaxgraph_sts.search.thresholds import match_policy
from jaxgraph_sts.serving.batching import Work
from jaxgraph_sts.serving.cache import Cache
from jaxgraph_sts.serving.limits import Limits
from jaxgraph_sts.serving.metrics import Metrics
from jaxgraph_sts.serving.queues import BATCH_SIZE, LARGE_FROM, Queues
from jaxgraph_sts.serving.texts import Side, within_limit


class Service:
    """The server's work."""

    def __init__(
        self, name: str, matcher: Matcher, limits: Limits, index: Index | None = None, task: str | None = None
    ) -> None:
        self.name, self.matcher, self.limits = name, matcher, limits
        self.task = matcher.default_task if task is None else match_policy(matcher, task, None).task.name
        """The task of a lookup that names none."""
        self.metrics, self.ready = Metrics(), False
        self._queues, self._cache = Queues(limits, self.metrics), None
        if index is not None:
            self._cache = Cache(index, self._queues, lambda x: self.metrics.lookups.labels(("miss", "hit")[x]).inc())
            self.metrics.watch(self.stats)

    @property
    def cache(self) -> Cache:
        if self._cache is None:
            raise HTTPException(404, "this server has no index: start it with --index DIR")
        return self._cache

    def stats(self) -> Stats:
        return self.cache.index.stats(task=self.task if self.task in self.matcher.tasks else None)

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
        self,
        query: str,
        texts: Sequence[str],
        name: str,
        task: str | None,
        cut: Side | None,
        longest: int | None = None,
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
        self, texts: Sequence[str], name: str, cut: Side | None = None
    ) -> tuple[list[Float[np.ndarray, " width"]], list[str]]:
        """Each text's unit vector, and the names of those that were cut. `name` and `cut` are as for `rank`."""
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
                return within_limit(text, limit, cut, self.matcher.engine.words)

        if sum(map(len, texts)) < LARGE_FROM:
            return [*starmap(fit, enumerate(texts))]
        return await asyncio.to_thread(list, starmap(fit, enumerate(texts)))


def _cut(name: str, texts: Sequence[str], fitted: Sequence[str]) -> list[str]:
    return [f"{name}[{place}]" for place, text in enumerate(fitted) if text is not texts[place]]
