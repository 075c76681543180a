"""Runs functions of a frozen module over batches, on all of this host's devices."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, partial
from itertools import chain, islice
from threading import Lock, local
from typing import Any, Generic, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.tree_util import PyTreeDef

from jaxgraph_sts.parallel import pipelined
from jaxgraph_sts.progress import wait_with_progress
from jaxgraph_sts.runtime.compilation_cache import keep_compilations
from jaxgraph_sts.runtime.forks import refuse_if_forked
from jaxgraph_sts.runtime.hardware import Precision, on_cpu, release_freed_memory, resolve_precision, shardings

Module = TypeVar("Module", bound=nnx.Module)
Inputs = TypeVar("Inputs")
Result = TypeVar("Result")
_IN_FLIGHT = 8
_LARGEST_CONSTANT = 500_000
# Two threads would each make a program, and the one that is kept need not be the one that has compiled.
_MAKING = Lock()
_own = local()


def thread_pool() -> ThreadPoolExecutor:
    """The pool of threads that run this thread's batches side by side. By default all threads share one.

    JAX runs one thread's programs in turn, and a batch is too small to keep several cores busy.
    """
    return getattr(_own, "pool", None) or _shared_pool()


def use_own_pool() -> None:
    """Gives the calling thread a `thread_pool` of its own, so that its batches never queue behind another's."""
    _own.pool = _new_pool()


def _new_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(min(os.cpu_count() or 1, _IN_FLIGHT), "jaxgraph-sts")


_shared_pool = cache(_new_pool)


def _applied(function: Callable[..., Any], graph: nnx.GraphDef, structure: PyTreeDef, precision: Precision) -> Any:
    """`function` as a pure function of the weights and a batch. The weights come as a list, the quickest to pass."""

    def run(weights: list[jax.Array], batch: Any) -> Any:
        # A GPU would otherwise round the factors of float32 products to TF32.
        with jax.default_matmul_precision("default" if on_cpu() and precision == "bfloat16" else "highest"):
            return function(nnx.merge(graph, jax.tree.unflatten(structure, weights)), batch)

    run.__name__ = function.__name__
    return run


@cache
def _shared_program(*architecture: Any) -> Any:
    by_rows, whole = shardings(jax.local_devices())
    program = jax.jit(_applied(*architecture), in_shardings=(whole, by_rows))
    if jax.process_count() == 1:
        return program
    # Among several processes, jit does not deal out NumPy arrays itself.
    return lambda weights, batch: program(weights, jax.device_put(batch, by_rows))


def _options_for_small_products(precision: Precision) -> dict[str, str]:
    """Compiler options that choose XLA's own float32 kernels on a CPU, which start sooner than YNNPACK's.

    The switch is experimental, so later JAX may refuse it.
    """
    applies = on_cpu() and precision == "float32" and jax.__version_info__ <= (0, 12, 2)
    return {"xla_cpu_experimental_ynn_fusion_type": ""} if applies else {}


def _baked_program(run: Callable[..., Any], weights: list[np.ndarray], precision: Precision) -> Callable[[Any], Any]:
    """`run` as a function of the batch alone, compiled for each shape with the small weights as constants.

    Only the executables are kept. A jitted function would also keep each one's lowering, with all its constants.
    """
    tables = jax.device_put({place: x for place, x in enumerate(weights) if x.size > _LARGEST_CONSTANT}, may_alias=True)
    executables, compiling = dict[tuple, Any](), dict[tuple, Lock]()

    def compiled_for(batch: Any) -> Any:
        def with_constants(tables: dict[int, jax.Array], batch: Any) -> Any:
            return run([tables[place] if place in tables else jnp.asarray(x) for place, x in enumerate(weights)], batch)

        program = jax.jit(with_constants, compiler_options=_options_for_small_products(precision))
        return program.lower(tables, batch).compile()

    def call(batch: Any) -> Any:
        if (shapes := tuple(x.shape for x in jax.tree.leaves(batch))) not in executables:
            with compiling.setdefault(shapes, Lock()):
                executables[shapes] = executables.get(shapes) or compiled_for(batch)
        return executables[shapes](tables, batch)

    return call


class Compiled(Generic[Module]):
    """A frozen module's weights, with the jitted program of each function that is run on them.

    Several threads may call it at once, and modules of one architecture share their programs.

    A `baked` one has programs of its own, for one device, which hold the small weights and so are quicker to call.
    """

    def __init__(self, module: Module, precision: Precision, *, baked: bool = False) -> None:
        keep_compilations()
        self.precision, self._baked = resolve_precision(precision), baked
        self._graph, state = nnx.split(module)
        named, self._structure = jax.tree.flatten_with_path(state)
        halved = self.precision == "bfloat16"
        weights = [
            np.asarray(x, jnp.bfloat16) if halved and "kernel" in jax.tree_util.keystr(path) else x for path, x in named
        ]
        whole = shardings(jax.local_devices())[1]
        # Those of a trained model may lie on other hosts' devices too.
        weights = [*map(np.asarray, weights)] if baked or jax.process_count() > 1 else weights
        self._weights = weights if baked else jax.device_put(weights, whole, may_alias=True)
        self._ready: set[tuple] = set()
        self._programs: dict[Callable[..., Any], Any] = {}

    def __call__(self, function: Callable[[Module, Inputs], Result], batch: Inputs) -> Result:
        """Starts `function(module, batch)` on the devices."""
        with _MAKING:
            if function not in self._programs:  # Hashing the graph takes longer than scoring a pair.
                architecture = function, self._graph, self._structure, self.precision
                self._programs[function] = (
                    _baked_program(_applied(*architecture), self._weights, self.precision)
                    if self._baked
                    else partial(_shared_program(*architecture), self._weights)
                )
        return self._programs[function](batch)

    def map(self, function: Callable[[Module, Inputs], Result], batches: Iterable[Inputs]) -> Iterator[Result]:
        """`function(module, batch)` for each batch in order, as NumPy arrays.

        The host prepares and unpacks batches while the devices work on others.
        """

        refuse_if_forked()

        def key_of(batch: Inputs) -> tuple:
            return function, *(x.shape for x in jax.tree.leaves(batch))

        def finished(batch: Inputs) -> Result:
            return jax.tree.map(np.asarray, self(function, batch))

        def first_of_its_shape(batch: Inputs) -> Result:
            result = finished(batch)
            if (key := key_of(batch)) not in self._ready:
                self._ready.add(key)
                release_freed_memory()
            return result

        def submit(batch: Inputs) -> Future[Result]:
            if key_of(batch) in self._ready:
                return thread_pool().submit(finished, batch)
            compiling.add(future := thread_pool().submit(first_of_its_shape, batch))
            return future

        def wait(future: Future[Result]) -> Result:
            return wait_with_progress(future, "compiling") if future in compiling else future.result()

        compiling, rest = set[Future[Result]](), iter(batches)
        first = list(islice(rest, 2))
        if len(first) == 1 and key_of(first[0]) in self._ready:  # Handing it to a thread would only add to its time.
            return iter([finished(first[0])])
        return pipelined(submit, chain(first, rest), _IN_FLIGHT, wait)
