"""The server's three queues. Small requests, large ones and writes never wait for each other."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from jaxgraph_sts.serving.batching import Batcher, Work
from jaxgraph_sts.serving.limits import Limits
from jaxgraph_sts.serving.metrics import Metrics

LARGE_FROM, BATCH_SIZE = 4_000, 16_000
"""In characters: a request counts as large from the first, and a batch is full at the second."""
OVERHEAD = 30
"""What an item costs however short it is, in characters."""
Run = Callable[[Work, Sequence[Any]], Awaitable[list[Any]]]


class Queues:
    """The large queue is bounded by its requests' sizes, and the others by their number."""

    def __init__(self, limits: Limits, metrics: Metrics) -> None:
        def batcher(name: str, capacity: int) -> Batcher:
            made = Batcher(capacity, BATCH_SIZE, metrics.batch_items.labels(name).observe)
            metrics.queued.labels(name).set_function(lambda: made.requests)
            return made

        self._small, self.writes = batcher("small", limits.max_queue), batcher("writes", limits.max_queue)
        self._large, self._largest = batcher("large", limits.max_large_queue * limits.max_body), limits.max_body

    @contextmanager
    def admitted(self, characters: Sequence[int], *, as_largest: bool = False) -> Iterator[Run]:
        """Holds a place for a request whose items have these lengths, and gives the function that runs them."""
        sizes = [count + OVERHEAD for count in characters]
        is_small = sum(sizes) < LARGE_FROM and not as_largest
        batcher, weight = (self._small, 1) if is_small else (self._large, min(sum(sizes), self._largest))
        with batcher.admitted(self._largest if as_largest else weight):
            yield partial(batcher.run, sizes=sizes)
