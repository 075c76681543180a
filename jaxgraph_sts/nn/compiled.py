"""Runs functions of a frozen module over batches, on all of this host's devices."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, Generic, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.experimental.compilation_cache import compilation_cache
from jax.tree_util import PyTreeDef

from jaxgraph_sts.nn.hardware import Precision, resolved, shardings
from jaxgraph_sts.storage import cache_folder

Module = TypeVar("Module", bound=nnx.Module)
Batch = TypeVar("Batch")
Result = TypeVar("Result")
_IN_FLIGHT = 8


@cache
def keep_compilations() -> None:
    """Turns on JAX's cache of compiled programs, unless the user has chosen a folder for it."""
    if jax.config.jax_compilation_cache_dir is None:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.3)
        compilation_cache.reset_cache()


@cache
def _program(function: Callable[..., Any], graph: nnx.GraphDef, structure: PyTreeDef, precision: Precision) -> Any:
    """Shared by modules of one architecture. It takes the weights as a list, which is quickest to pass."""

    def run(weights: list[jax.Array], batch: Any) -> Any:
        # A GPU would otherwise round the factors of float32 products too.
        with jax.default_matmul_precision("highest" if precision == "float32" else "default"):
            return function(nnx.merge(graph, jax.tree.unflatten(structure, weights)), batch)

    run.__name__ = function.__name__
    by_rows, whole = shardings(jax.local_devices())
    return jax.jit(run, in_shardings=(whole, by_rows))


class Compiled(Generic[Module]):
    """Several threads may call it at once."""

    def __init__(self, module: Module, precision: Precision) -> None:
        keep_compilations()
        self.precision = resolved(precision)
        self._graph, state = nnx.split(module)
        named, self._structure = jax.tree.flatten_with_path(state)
        halved = self.precision == "bfloat16"
        weights = [
            np.asarray(x, jnp.bfloat16 if halved and "kernel" in jax.tree_util.keystr(path) else None)
            for path, x in named
        ]
        self._weights = jax.device_put(weights, shardings(jax.local_devices())[1])
        self._programs: dict[Callable[..., Any], Any] = {}

    def __call__(self, function: Callable[[Module, Batch], Result], batch: Batch) -> Result:
        """Starts `function(module, batch)` on the devices."""
        if function not in self._programs:  # Hashing the graph takes longer than scoring a pair.
            self._programs[function] = _program(function, self._graph, self._structure, self.precision)
        return self._programs[function](self._weights, batch)

    def map(self, function: Callable[[Module, Batch], Result], batches: Iterable[Batch]) -> Iterator[Result]:
        """Results as NumPy arrays. The host prepares and unpacks batches while the devices work on others."""
        running = deque[Any]()
        for batch in batches:
            running.append(self(function, batch))
            if len(running) > _IN_FLIGHT:
                yield jax.tree.map(np.asarray, running.popleft())
        while running:
            yield jax.tree.map(np.asarray, running.popleft())
