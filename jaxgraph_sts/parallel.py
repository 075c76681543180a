"""Helpers for threads: `map` with a bound on what is in flight."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def pipelined(
    submit: Callable[[Item], Future[Result]],
    items: Iterable[Item],
    ahead: int,
    wait: Callable[[Future[Result]], Result] = Future.result,
) -> Iterator[Result]:
    """Each item's result, while the next `ahead` items are already being worked on."""
    running = deque[Future[Result]]()
    try:
        for item in items:
            running.append(submit(item))
            if len(running) > ahead:
                yield wait(running.popleft())
        while running:
            yield wait(running.popleft())
    finally:
        for future in running:
            future.cancel()


def prefetch(prepare: Callable[[Item], Result], items: Iterable[Item], ahead: int = 4) -> Iterator[Result]:
    """`map`, with a thread that stays a few items ahead."""
    with ThreadPoolExecutor(1) as pool:
        yield from pipelined(lambda item: pool.submit(prepare, item), items, ahead)
