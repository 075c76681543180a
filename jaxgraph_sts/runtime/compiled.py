"""Runs functions of frozen weights over batches in JAX, on all of this host's devices."""

import ctypes
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from functools import cache
from itertools import chain, islice
from threading import Lock
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jax.tree_util import PyTreeDef

from jaxgraph_sts.nn.backend import Params
from jaxgraph_sts.parallel import pipelined
from jaxgraph_sts.progress import wait_with_progress
from jaxgraph_sts.runtime.compilation_cache import keep_compilations
from jaxgraph_sts.runtime.hardware import Precision, on_cpu, refuse_if_forked, resolve_precision
from jaxgraph_sts.runtime.threads import IN_FLIGHT, thread_pool

Inputs = TypeVar("Inputs")
Result = TypeVar("Result")
Tree = TypeVar("Tree")
# Two threads would each make a program, and the one that is kept need not be the one that has compiled.
_MAKING = Lock()


def shardings(devices: Sequence[jax.Device], row_axis: int = 0) -> tuple[NamedSharding, NamedSharding]:
    """Two shardings: one that splits an array's rows over the devices, and one that replicates it on each."""
    mesh = Mesh(np.array(devices), ("rows",))
    return NamedSharding(mesh, PartitionSpec(*[None] * row_axis, "rows")), NamedSharding(mesh, PartitionSpec())


def in_precision(weights: Tree, precision: str) -> Tree:
    """The weights with their layers' kernels in that precision, which the products with them then take."""

    def cast(path: tuple, x: Any) -> Any:
        return x.astype(jnp.bfloat16) if "kernel" in jax.tree_util.keystr(path) else x

    return jax.tree.map_with_path(cast, weights) if precision == "bfloat16" else weights


def _split(model: Any) -> tuple[Callable[[Any, Any], Any], Any, Any]:
    """A function that puts the model together again from the other two results: its static part, and its arrays."""
    if isinstance(model, Params):
        return Params, model.config, model.arrays
    from flax import nnx

    return nnx.merge, *nnx.split(model)


@cache
def _program(
    function: Callable[..., Any], merge: Callable[..., Any], static: Any, structure: PyTreeDef, precision: Precision
) -> Callable[..., Any]:
    """`function`, jitted over the weights and a batch. The weights come as a list, the quickest to pass."""

    def run(weights: list[jax.Array], batch: Any) -> Any:
        # A GPU would otherwise round the factors of float32 products to TF32.
        with jax.default_matmul_precision("default" if on_cpu() and precision == "bfloat16" else "highest"):
            return function(merge(static, jax.tree.unflatten(structure, weights)), batch)

    run.__name__ = function.__name__
    by_rows, whole = shardings(jax.local_devices())
    program = jax.jit(run, in_shardings=(whole, by_rows))
    if jax.process_count() == 1:
        return program
    # Among several processes, jit does not deal out NumPy arrays itself.
    return lambda weights, batch: program(weights, jax.device_put(batch, by_rows))


class Compiled:
    """The weights of a Flax module or of `Params`, with the jitted program of each function that is run on them.

    Several threads may call it at once, and models of one architecture share their programs.
    """

    def __init__(self, model: Any, precision: Precision) -> None:
        refuse_if_forked()
        keep_compilations()
        self.precision = resolve_precision(precision)
        merge, static, arrays = _split(model)
        # Those of a trained model may lie on other hosts' devices too.
        weights, structure = jax.tree.flatten(in_precision(jax.tree.map(np.asarray, arrays), self.precision))
        self._weights = jax.device_put(weights, shardings(jax.local_devices())[1], may_alias=True)
        self._architecture = merge, static, structure, self.precision
        self._ready: set[tuple] = set()
        self._programs: dict[Callable[..., Any], Any] = {}

    def __call__(self, function: Callable[[Any, Inputs], Result], batch: Inputs) -> Result:
        """Starts `function(model, batch)` on the devices."""
        with _MAKING:
            if function not in self._programs:  # Hashing the architecture takes longer than scoring a pair.
                self._programs[function] = _program(function, *self._architecture)
        return self._programs[function](self._weights, batch)

    def result(self, function: Callable[[Any, Inputs], Result], batch: Inputs) -> Result:
        """`function(model, batch)` as NumPy arrays."""
        return jax.tree.map(np.asarray, self._started(function, batch))

    def _started(self, function: Callable[[Any, Inputs], Result], batch: Inputs) -> Result:
        result = self(function, batch)
        if (key := _key(function, batch)) not in self._ready:
            self._ready.add(key)
            # Each compilation leaves tens of megabytes free in glibc's heaps.
            if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
                trim(0)
        return result

    def map(self, function: Callable[[Any, Inputs], Result], batches: Iterable[Inputs]) -> Iterator[Result]:
        """Each batch's `result`, in order. The host prepares batches while the devices work on others.

        An accelerator is given all of them before any result is read back.
        """
        refuse_if_forked()
        run = self.result if on_cpu() else self._started

        def submit(batch: Inputs) -> Future[Result]:
            is_new, future = _key(function, batch) not in self._ready, thread_pool().submit(run, function, batch)
            compiling.update([future] * is_new)
            return future

        def wait(future: Future[Result]) -> Result:
            return wait_with_progress(future, "compiling") if future in compiling else future.result()

        compiling, rest = set[Future[Result]](), iter(batches)
        first = list(islice(rest, 2))
        if len(first) == 1 and _key(function, first[0]) in self._ready:  # A thread would only add to its time.
            return iter([self.result(function, first[0])])
        results = pipelined(submit, chain(first, rest), IN_FLIGHT, wait)
        return results if on_cpu() else iter(jax.device_get([*results]))


def _key(function: Callable[..., Any], batch: Any) -> tuple:
    leaves, structure = jax.tree.flatten(batch)
    return function, structure, *(x.shape for x in leaves)
