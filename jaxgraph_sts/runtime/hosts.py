"""Work that the processes of a `jax.distributed` group do together. With one process, each of these costs nothing."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Sharding

from jaxgraph_sts.errors import InputError

Tree = TypeVar("Tree")
Row = TypeVar("Row")


def compile_alike() -> None:
    """Keeps call stacks out of programs. With JAX 0.12 on CPUs, a sum over hosts hangs where their stacks differ."""
    if jax.process_count() > 1:
        jax.config.update("jax_traceback_in_locations_limit", 0)


def shard(tree: Tree, sharding: Sharding) -> Tree:
    """Puts arrays that every host has whole on the devices. Each host gives its own devices their part."""
    if jax.process_count() == 1:
        return jax.device_put(tree, sharding)
    return jax.tree.map(lambda x: jax.make_array_from_callback(x.shape, sharding, np.asarray(x).__getitem__), tree)


def broadcast_from_first(tree: Tree) -> Tree:
    """Process 0's arrays, on every process."""
    return tree if jax.process_count() == 1 else multihost_utils.broadcast_one_to_all(tree)


def all_gather_json(local_value: Any) -> list[Any]:
    """Every process's message, which must be fit for JSON, in their order."""
    if jax.process_count() == 1:
        return [local_value]
    text = json.dumps(local_value).encode()
    longest = multihost_utils.process_allgather(np.int32(len(text))).max()
    rows = multihost_utils.process_allgather(np.frombuffer(text.ljust(longest), np.uint8))
    return [json.loads(row.tobytes()) for row in rows]


@contextmanager
def failing_together() -> Iterator[None]:
    """Ends the block with an error on every host if one has bad input, so that none is left waiting."""
    try:
        yield
    except (InputError, OSError) as error:
        all_gather_json(str(error))
        raise
    for process, cause in enumerate(all_gather_json(None)):
        if cause is not None:
            raise InputError(f"process {process}: {cause}")


def map_across_hosts(function: Callable[[Sequence[Row]], Tree], rows: Sequence[Row]) -> Tree:
    """`function(rows)` on every process, of which each of the n processes computes every nth row."""
    count = jax.process_count()
    local_result = function(rows[jax.process_index() :: count])
    if count == 1 or not len(rows):
        return local_result

    def joined(x: np.ndarray) -> np.ndarray:
        padded = np.pad(x, [(0, -(-len(rows) // count) - len(x))] + [(0, 0)] * (x.ndim - 1))
        return multihost_utils.process_allgather(padded).swapaxes(0, 1).reshape(-1, *x.shape[1:])[: len(rows)]

    return jax.tree.map(joined, local_result)
