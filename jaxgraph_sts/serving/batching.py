"""The server's queues, which gather the work of concurrent requests into batches."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate, chain, islice
from typing import Any, NamedTuple

from starlette.exceptions import HTTPException

from jaxgraph_sts.runtime.threads import use_separate_pool
from jaxgraph_sts.serving.limits import Limits
from jaxgraph_sts.serving.metrics import Metrics

LARGE_FROM, BATCH_SIZE = 4_000, 16_000
"""In characters: a request counts as large from the first, and a batch is full at the second."""
OVERHEAD = 30
"""What an item costs however short it is, in characters."""
_LONGEST_LINGER = 0.012


class Work(NamedTuple):
    """`function(items, *options)`, which gives one result for each item. Requests with equal work share a call."""

    function: Callable[..., Any]
    options: tuple[Hashable, ...] = ()


@dataclass(eq=False)
class _Job:
    work: Work
    items: Sequence[Any]
    size: int
    done: asyncio.Future = field(default_factory=asyncio.Future)


class Batcher:
    """A bounded queue with one thread. Whatever arrives while a batch runs joins the next.

    Its `capacity` is the sum of the weights of the requests that may be in progress.
    """

    def __init__(self, name: str, capacity: int, metrics: Metrics) -> None:
        self._capacity, self._weight = capacity, 0
        self._queued, self._batch_items = metrics.queued.labels(name), metrics.batch_items.labels(name)
        self._waiting = deque[_Job]()
        self._thread = ThreadPoolExecutor(1, "batcher", use_separate_pool)
        self._runner: asyncio.Task | None = None
        self._arrived = asyncio.Event()

    @contextmanager
    def admitted(self, weight: int = 1) -> Iterator[None]:
        """Holds one request's place, or answers 429."""
        if self._weight + weight > self._capacity:
            raise HTTPException(429, "the queue is full: try again shortly", {"Retry-After": "1"})
        self._weight += weight
        try:
            with self._queued.track_inprogress():
                yield
        finally:
            self._weight -= weight

    async def run(self, work: Work, items: Sequence[Any], sizes: Sequence[int]) -> list[Any]:
        """The items' results. Items that fill several batches go to the back of the queue after each."""
        results: list[Any] = []
        while (start := len(results)) < len(items):
            total, end = sizes[start], start + 1
            while end < len(items) and total + sizes[end] <= BATCH_SIZE:
                total, end = total + sizes[end], end + 1
            self._waiting.append(job := _Job(work, items[start:end], total))
            self._arrived.set()
            self._runner = self._runner or asyncio.create_task(self._run_waiting())
            results.extend(await job.done)
        return results

    async def _run_waiting(self) -> None:
        try:
            while self._waiting:
                if jobs := self._next_batch():
                    began = time.monotonic()
                    await self._run_batch(jobs)
                    if len(jobs) > 1:
                        await self._linger(len(jobs) + len(self._waiting), time.monotonic() - began)
        finally:
            self._runner = None

    async def _linger(self, expected: int, batch_seconds: float) -> None:
        """Waits a moment for the clients that were just answered, which would otherwise always miss the next batch."""
        with suppress(TimeoutError):
            async with asyncio.timeout(min(batch_seconds / 2, _LONGEST_LINGER)):
                while len(self._waiting) < expected and sum(job.size for job in self._waiting) < BATCH_SIZE:
                    self._arrived.clear()
                    await self._arrived.wait()

    def _next_batch(self) -> list[_Job]:
        """The oldest job, and as many with the same work as fit. Jobs whose requests were cancelled drop out."""
        alike = [job for job in self._waiting if job.work == self._waiting[0].work]
        count = sum(total <= BATCH_SIZE for total in accumulate(job.size for job in alike))
        for job in (taken := alike[: max(1, count)]):
            self._waiting.remove(job)
        return [job for job in taken if not job.done.cancelled()]

    async def _run_batch(self, jobs: list[_Job]) -> None:
        (function, options), items = jobs[0].work, [*chain.from_iterable(job.items for job in jobs)]
        self._batch_items.observe(len(items))
        try:
            results = iter(await asyncio.wrap_future(self._thread.submit(function, items, *options)))
        except Exception as error:
            if len(jobs) > 1:  # Alone, only the request that is at fault fails.
                for job in jobs:
                    await self._run_batch([job])
            elif not jobs[0].done.cancelled():
                jobs[0].done.set_exception(error)
            return
        for job in jobs:
            job_results = list(islice(results, len(job.items)))
            if not job.done.cancelled():
                job.done.set_result(job_results)


Run = Callable[[Work, Sequence[Any]], Awaitable[list[Any]]]


class Queues:
    """Small requests, large ones and writes, which never wait for each other.

    The large queue is bounded by its requests' sizes, and the others by their number.
    """

    def __init__(self, limits: Limits, metrics: Metrics) -> None:
        self._small = Batcher("small", limits.max_queue, metrics)
        self.writes = Batcher("writes", limits.max_queue, metrics)
        self._large = Batcher("large", max(1, limits.max_queue // 16) * limits.max_body, metrics)
        self._largest = limits.max_body

    @contextmanager
    def admitted(self, characters: Sequence[int], *, as_largest: bool = False) -> Iterator[Run]:
        """Holds a place for a request whose items have these lengths, and gives the function that runs them."""
        sizes = [count + OVERHEAD for count in characters]
        is_small = sum(sizes) < LARGE_FROM and not as_largest
        batcher, weight = (self._small, 1) if is_small else (self._large, min(sum(sizes), self._largest))
        with batcher.admitted(self._largest if as_largest else weight):
            yield partial(batcher.run, sizes=sizes)
