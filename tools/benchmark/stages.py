"""Splits a matcher's time by stage: python -m tools.benchmark.stages --data-dir DATA [--trace FOLDER]"""

import argparse
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import jax
import jax.numpy as jnp
import numpy as np

from jaxgraph_sts import Matcher
from jaxgraph_sts.evaluation.tables import table
from jaxgraph_sts.graphs.batches import PairBatch
from jaxgraph_sts.matching.matcher import engine_of
from jaxgraph_sts.nn.compiled import Compiled
from tools.benchmark.timing import machine, warm_seconds
from tools.benchmark.workloads import Pairs, add_workload_arguments, chosen_workloads

_STAGES = dict.fromkeys(("piece_states", "state_sums"), "transformer") | {"first_stage": "text encoder"}
_STAGES |= dict.fromkeys(("parse_arrays", "dependency_arrays"), "parser") | {"pair_logits": "graphs and matcher"}


@dataclass(frozen=True)
class Call:
    """One `Compiled.map`, with what went in and came out."""

    compiled: Compiled
    function: Callable[..., Any]
    batches: list[Any]
    results: list[Any]

    def repeat(self) -> None:
        list(self.compiled.map(self.function, self.batches))


def recorded_calls(work: Callable[[], object]) -> list[Call]:
    calls, real = [], Compiled.map

    def recording(compiled: Compiled, function: Callable[..., Any], batches: Iterable[Any]) -> Iterator[Any]:
        kept = list(batches)
        calls.append(Call(compiled, function, kept, list(real(compiled, function, kept))))
        return iter(calls[-1].results)

    with patch.object(Compiled, "map", recording):
        work()
    return calls


def tokenising_seconds(matcher: Matcher, pairs: Pairs) -> float:
    texts = {text for pair in pairs for text in pair}
    return warm_seconds(lambda: [*map(engine_of(matcher).words, texts)])


def _host_seconds(work: Callable[[], object], calls: list[Call]) -> float:
    """With recorded results in place of the compiled programs."""

    def replayed() -> None:
        waiting = iter(calls)

        def replaying(compiled: Compiled, function: Callable[..., Any], batches: Iterable[Any]) -> Iterator[Any]:
            return (result for _, result in zip(batches, next(waiting).results, strict=True))

        with patch.object(Compiled, "map", replaying):
            work()

    return warm_seconds(replayed)


def _real_slots(batch: Any) -> np.ndarray:
    if isinstance(batch, PairBatch):
        return np.arange(batch.layout.word_slots)[None, None] < batch.parses.length[..., None]
    if isinstance(batch, tuple):
        return np.arange(batch[0].shape[1])[None] < batch[1][:, None]
    return batch[..., -1] > 0 if batch.ndim == 3 else batch >= 0


def _operations(calls: list[Call]) -> float:
    """In the layers' products, two for each multiply-add, padding included."""
    known: dict[tuple[int, ...], float] = {}
    for call in calls:
        for batch in call.batches:
            if (shape := _real_slots(batch).shape) not in known:
                known[shape] = _products(jax.make_jaxpr(partial(call.compiled, call.function))(batch).jaxpr)
    return sum(known[_real_slots(batch).shape] for call in calls for batch in call.batches)


def _products(program: Any) -> float:
    total = 0.0
    for step in program.eqns:
        if step.primitive.name == "dot_general":
            summed = [step.invars[0].aval.shape[axis] for axis in step.params["dimension_numbers"][0][0]]
            total += 2 * step.outvars[0].aval.size * float(np.prod(summed))
        elif "jaxpr" in step.params:
            total += _products(getattr(inner := step.params["jaxpr"], "jaxpr", inner))
    return total


def matrix_rate(precision: str) -> float:
    """Operations a second in one large product."""
    size = 2048 if jax.default_backend() == "cpu" else 8192
    x = jnp.asarray(np.random.default_rng(0).normal(size=(size, size)), precision)
    product = jax.jit(partial(jnp.dot, preferred_element_type=jnp.float32, precision="highest"))
    return 2 * size**3 / warm_seconds(lambda: product(x, x).block_until_ready(), 9)


def stage_rows(matcher: Matcher, pairs: Pairs, rate: float) -> Iterator[list[str]]:
    def row(name: str, seconds: float, *rest: str) -> list[str]:
        return [name, f"{1e6 * seconds / len(pairs):.0f}", *(rest or ("", "", ""))]

    work = partial(matcher.predict, pairs, task=matcher.tasks[0])
    calls, tokenising = recorded_calls(work), tokenising_seconds(matcher, pairs)
    yield row("splitting words", tokenising)
    yield row("word pieces, batching and unpacking", _host_seconds(work, calls) - tokenising)
    for function, name in _STAGES.items():
        if own := [call for call in calls if call.function.__name__ == function]:
            seconds = warm_seconds(lambda own=own: [call.repeat() for call in own])
            real = np.concatenate([_real_slots(batch).ravel() for call in own for batch in call.batches])
            reached = _operations(own) / seconds
            yield row(name, seconds, f"{1 - real.mean():.0%}", f"{reached / 1e9:,.0f}", f"{reached / rate:.0%}")
    yield row("all, overlapped", warm_seconds(work))


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    add_workload_arguments(arguments)
    arguments.add_argument("--model", default="fast")
    arguments.add_argument("--trace", type=Path, metavar="FOLDER", help="write a JAX profiler trace there")
    options = arguments.parse_args()
    matcher = Matcher.from_pretrained(options.model)
    rate = matrix_rate(matcher.precision)
    print(f"{machine()}\n\nOne large product in {matcher.precision}: {rate / 1e9:,.0f} GFLOP/s\n")
    for workload in chosen_workloads(options):
        header = workload.name, "µs a pair", "Padding", "GFLOP/s", "Of the large product's rate"
        print(table(header, stage_rows(matcher, workload.pairs, rate)))
        if options.trace:
            with jax.profiler.trace(options.trace / workload.name, create_perfetto_trace=True):
                matcher.predict(workload.pairs, task=matcher.tasks[0])


if __name__ == "__main__":
    main()
