"""Runs a pure function over rows: in NumPy, which starts at once, and in JAX where compiling repays its cost."""

from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Int

from jaxgraph_sts.nn.backend import Params
from jaxgraph_sts.runtime import batching
from jaxgraph_sts.runtime.batching import CPU_WORDS, Batch, Lengths
from jaxgraph_sts.runtime.hardware import Precision, checked_precision, jax_can_run, on_cpu
from jaxgraph_sts.runtime.threads import map_in_numpy

if TYPE_CHECKING:
    from jaxgraph_sts.runtime.compiled import Compiled

Function = Callable[[Any, Any], Any]
LARGE_CALL = 20_000
"""The words from which a call may have programs compiled. A smaller one never imports JAX."""
COMPILED_AFTER = 300_000
"""On a CPU, a shape is compiled once large calls have brought it so many words, which take NumPy about as long."""
# Fewer words than this are not worth the padding of a compiled shape.
_FEWEST_COMPILED = CPU_WORDS // 6


class Runner:
    """Weights, and the choice of back end for each batch that a function of them is run on. Threads may share it.

    On a CPU no call waits for the compiler: it works in the background, on one shape at a time, while NumPy goes on.
    With an accelerator, a large call compiles all that it needs. With `always_jit`, every call does, so that no result
    depends on when it was asked for.
    """

    def __init__(self, params: Params, precision: Precision, *, always_jit: bool = False) -> None:
        self.params, self._precision, self.always_jit = params, checked_precision(precision), always_jit
        self._words = Counter[tuple[Function, int]]()
        self._rows: dict[tuple[Function, int], set[int]] = {}
        """The numbers of rows in the compiled shapes of each function and length."""
        self._compiling: Future[None] | None = None

    @cached_property
    def compiled(self) -> "Compiled":
        from jaxgraph_sts.runtime.compiled import Compiled

        return Compiled(self.params, self._precision)

    def map(
        self, function: Function, lengths: Lengths, batch_of: Callable[[Batch], Any], texts_a_row: int = 1
    ) -> Iterator[tuple[Int[np.ndarray, " members"], Any]]:
        """Each batch's members, with `function(params, batch_of(batch))`. Its first rows belong to the members."""
        fixed = self._fixed_batches(function, lengths, batch_of, texts_a_row)
        left = np.ones(len(lengths), bool)
        if fixed:
            left[np.concatenate(members := [batch.members for batch in fixed])] = False
            yield from zip(members, self.compiled.map(function, map(batch_of, fixed)), strict=True)
        tight = [*batching.tight_batches(np.flatnonzero(left), lengths, texts_a_row)]
        yield from map_in_numpy(lambda batch: (batch.members, function(self.params, batch_of(batch))), tight)

    def compile(self, function: Function, longest: int, batch_of: Callable[[Batch], Any], texts_a_row: int = 1) -> None:
        """Compiles now every shape for rows of up to `longest` words."""
        if jax_can_run():
            self._compile(function, batching.fixed_shapes(longest, texts_a_row), batch_of)

    def _fixed_batches(
        self, function: Function, lengths: Lengths, batch_of: Callable[[Batch], Any], texts_a_row: int
    ) -> list[Batch]:
        """The batches that JAX takes."""
        if self.always_jit:
            return batching.fixed_batches(lengths, texts_a_row)
        if not jax_can_run():
            return []
        if lengths.sum() * texts_a_row >= LARGE_CALL:
            self._compile_what_repays(function, lengths, batch_of, texts_a_row)

        def rows_for(length: int, waiting: int) -> int:
            compiled = self._rows.get((function, length), {0})
            if len(lengths) * texts_a_row <= 2 and len(compiled) > 1:  # One pair, and `compile` has made its shape.
                return min(compiled)
            large = on_cpu() or len(compiled) < 2
            rows = max(compiled) if large else batching.large_or_small(length, waiting, texts_a_row)
            return rows * (waiting * length * texts_a_row >= _FEWEST_COMPILED)

        return batching.fixed_batches(lengths, texts_a_row, rows_for=rows_for) if self._rows else []

    def _compile_what_repays(
        self, function: Function, lengths: Lengths, batch_of: Callable[[Batch], Any], texts_a_row: int
    ) -> None:
        every = batching.padded_lengths()
        counts = np.bincount(np.searchsorted(every, lengths), texts_a_row * lengths, len(every))
        words = {x: count for x, count in zip(every, counts, strict=True) if (function, x) not in self._rows}
        if not on_cpu():
            wanted = (length for length, count in words.items() if count >= CPU_WORDS // 2)
            shapes = [(rows, x) for x in wanted for rows in {*batching.row_counts(x, texts_a_row)}]
            self._compile(function, shapes, batch_of)
            return
        self._words.update({(function, length): int(count) for length, count in words.items()})
        most, length = max(((self._words[function, length], length) for length in words), default=(0, 0))
        if most >= COMPILED_AFTER and not (self._compiling and self._compiling.running()):
            # JAX is imported here, by the large call. In the background it would hold up small ones.
            shapes, pool = [(batching.row_counts(length, texts_a_row)[0], length)], ThreadPoolExecutor(1)
            self._words[function, length] = 0
            self._compiling = pool.submit(self._compile, function, shapes, batch_of)
            pool.shutdown(wait=False)

    def _compile(self, function: Function, shapes: list[tuple[int, int]], batch_of: Callable[[Batch], Any]) -> None:
        batches = (batch_of(Batch(np.zeros(0, int), shape)) for shape in shapes)
        # In the background, it must leave the shared threads to NumPy.
        run = self.compiled.map if len(shapes) > 1 else lambda f, items: [self.compiled.result(f, x) for x in items]
        for (rows, length), _ in zip(shapes, run(function, batches), strict=True):
            self._rows[function, length] = self._rows.get((function, length), set()) | {rows}
