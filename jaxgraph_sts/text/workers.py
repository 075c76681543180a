"""Processes that tokenise the chunks of a large call, since Python runs only one thread at a time."""

import ctypes
import gc
import multiprocessing
import os
import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from multiprocessing.util import Finalize
from threading import Lock
from typing import Any, TypeVar

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.parallel import pipelined
from jaxgraph_sts.text.word_table import WordTable

Chunk = TypeVar("Chunk")
Result = TypeVar("Result")
VARIABLE = "JAXGRAPH_STS_WORKERS"
# Starting the processes takes about as long as this many chunks do.
_FEWEST_CHUNKS = 4
_MOST_WORKERS = 16
_IDLE_SECONDS = 60
_BEFORE_QUEUES_CLOSE = 100
# Tokenising makes many tuples and no cycles.
_OBJECTS_BETWEEN_COLLECTIONS = 100_000
_worker: dict[str, WordTable] = {}
"""In a worker process, its `WordTable`."""


def worker_count(*, networks_on_cpu: bool) -> int:
    """How many worker processes to start, or 0 for none.

    It is what the environment asks for, or else the cores that the networks leave: at least two, but none on one core.
    """
    if asked := os.environ.get(VARIABLE):
        if not asked.isdecimal():
            raise InputError(f"{VARIABLE} must be a whole number from 0, not {asked!r}")
        return int(asked)
    from joblib import cpu_count

    cores = cpu_count()
    return min(max(cores // 4 if networks_on_cpu else cores - 2, 2), _MOST_WORKERS) if cores > 1 else 0


def _keep(table: WordTable) -> None:
    _worker["table"] = table
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)


def _with_table(function: Callable[[WordTable, Chunk], Result], chunk: Chunk) -> Result:
    return function(_worker["table"], chunk)


def _disown(pool: weakref.ref) -> None:
    """Keeps a forked child from trying to end its parent's workers as it exits."""
    if inherited := pool():
        multiprocessing.process._children.difference_update(inherited._processes.values())  # type: ignore[attr-defined]
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))


class Workers:
    """A pool of tokenising processes, which start when first needed and end when idle.

    They run no part of the caller's script.
    """

    def __init__(self, table: WordTable, networks_on_cpu: Callable[[], bool]) -> None:
        self._table, self._on_cpu, self._lock = table, networks_on_cpu, Lock()
        self._pool: Any = None
        self._parent = os.getpid()

    @property
    def started(self) -> bool:
        return self._pool is not None

    def map(self, function: Callable[[WordTable, Chunk], Result], chunks: Sequence[Chunk]) -> Iterator[Result]:
        """`function(table, chunk)` for each chunk, in this process if they are few."""
        # A forked child has no use of its parent's workers.
        few = len(chunks) < _FEWEST_CHUNKS or multiprocessing.current_process().daemon or os.getpid() != self._parent
        if few or not (count := worker_count(networks_on_cpu=self._on_cpu())):
            yield from (function(self._table, chunk) for chunk in chunks)
            return
        from joblib.externals import loky

        with self._lock:
            if self._pool is None:
                options = {"timeout": _IDLE_SECONDS, "initializer": _keep, "initargs": (self._table,)}
                self._pool = loky.ProcessPoolExecutor(count, **options)
                # A child of `multiprocessing` runs no exit handlers but these, and would wait for the workers for good.
                Finalize(self, self._pool.shutdown, exitpriority=_BEFORE_QUEUES_CLOSE)
                if hasattr(os, "register_at_fork"):
                    os.register_at_fork(after_in_child=partial(_disown, weakref.ref(self._pool)))
            pool = self._pool
        try:
            yield from pipelined(partial(pool.submit, _with_table, function), chunks, 2 * count)
        except loky.BrokenProcessPool:
            self._pool = None
            raise
