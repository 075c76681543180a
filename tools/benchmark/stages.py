"""A matcher's time and padding, split by stage."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import jax
import numpy as np
from flax import nnx

from jaxgraph_sts import Matcher
from jaxgraph_sts.graphs.batches import PairBatch
from jaxgraph_sts.runtime.buckets import Buckets
from jaxgraph_sts.runtime.compiled import Compiled
from jaxgraph_sts.runtime.packing import Packing
from jaxgraph_sts.text.word_table import SENTENCE
from tools.benchmark.throughput import forget
from tools.benchmark.timing import seconds_of, warm_seconds
from tools.benchmark.workloads import Pairs, Workload

_STAGES = dict.fromkeys(("piece_states", "state_sums"), "transformer") | {"first_stage": "text encoder"}
_STAGES |= {"one_pair": "pairs that go one by one"}
_STAGES |= {"second_stage": "parser and check", "parse_arrays": "parser", "pair_logits": "graphs and matcher"}
_PROFILED_PAIRS = 20_000


@dataclass(frozen=True)
class Call:
    """One `Compiled.map`, with what went in and came out."""

    compiled: Compiled
    function: Callable[..., Any]
    batches: list[Any]
    results: list[Any]

    @property
    def module(self) -> nnx.Module:
        weights = map(jax.numpy.asarray, self.compiled._weights)
        return nnx.merge(self.compiled._graph, jax.tree.unflatten(self.compiled._structure, weights))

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


def _host_seconds(matcher: Matcher, work: Callable[[], object], calls: list[Call]) -> float:
    """With recorded results in place of the compiled programs, and no word known."""
    results = {_fingerprint(x): found for call in calls for x, found in zip(call.batches, call.results, strict=True)}

    def replaying(compiled: Compiled, function: Callable[..., Any], batches: Iterable[Any]) -> Iterator[Any]:
        return (results[_fingerprint(batch)] for batch in batches)

    with patch.object(Compiled, "map", replaying):
        return _new_words_seconds(matcher, work)


def _fingerprint(batch: Any) -> tuple[int, ...]:
    return tuple(hash(x.tobytes()) for x in jax.tree.leaves(batch) if x.dtype.kind == "i")


def _new_words_seconds(matcher: Matcher, work: Callable[[], object]) -> float:
    return float(np.median([forget(matcher) or seconds_of(work) for _ in range(3)]))


def _real_slots(batch: Any) -> np.ndarray:
    if isinstance(batch, PairBatch):
        return np.arange(batch.layout.word_slots)[None, None] < batch.parses.length[..., None]
    if isinstance(batch, tuple):
        return batch[1] > 0 if batch[1].dtype.kind == "i" else _real_slots(batch[0])
    return batch[..., SENTENCE] > 0 if batch.ndim > 2 else batch >= 0


def _operations(calls: list[Call]) -> float:
    """In the layers' products, two for each multiply-add, padding included."""
    known: dict[tuple[int, ...], float] = {}
    for call in calls:
        for batch in call.batches:
            if (shape := _real_slots(batch).shape) not in known:
                known[shape] = _products(jax.make_jaxpr(partial(call.function, call.module))(batch).jaxpr)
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


def stage_rows(matcher: Matcher, pairs: Pairs, task: str) -> Iterator[list[str]]:
    def row(name: str, seconds: float, padding: str = "", rate: str = "") -> list[str]:
        return [name, f"{1e6 * seconds / len(pairs):.1f}", padding, rate]

    calls = recorded_calls(work := partial(matcher.predict, pairs, task=task))
    yield row("host, with no word known", _host_seconds(matcher, work, calls))
    for function, name in _STAGES.items():
        if own := [call for call in calls if call.function.__name__ == function and call.batches]:
            seconds = warm_seconds(lambda own=own: [call.repeat() for call in own], 3)
            real = np.concatenate([_real_slots(batch).ravel() for call in own for batch in call.batches])
            yield row(name, seconds, f"{1 - real.mean():.0%}", f"{_operations(own) / seconds / 1e9:,.0f}")
    yield row("all, with no word known", _new_words_seconds(matcher, work))


def profile(model: str, workloads: list[Workload], trace: Path) -> dict[str, list[list[str]]]:
    """Each workload's `stage_rows`. JAX's trace of the first goes to `trace`."""
    matcher = Matcher.from_pretrained(model)
    tasks = [own.task if own.task in matcher.tasks else matcher.tasks[0] for own in workloads]
    asked = [(own.pairs[:_PROFILED_PAIRS], task) for own, task in zip(workloads, tasks, strict=True)]
    rows = {own.name: [*stage_rows(matcher, *work)] for own, work in zip(workloads, asked, strict=True)}
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    with jax.profiler.trace(trace, profiler_options=options):
        matcher.predict(asked[0][0], task=asked[0][1])
    return rows


def accelerator_padding(pairs: Pairs) -> dict[str, float]:
    """The percentage of word slots that are padding when `fast` scores the pairs in a GPU's shapes, on any device."""
    from jaxgraph_sts.inference.checking import Checker

    with (
        patch.object(Packing, "batches", autospec=True, side_effect=Packing.batches) as packed,
        patch.object(Buckets, "batches", autospec=True, side_effect=Buckets.batches) as padded,
        patch.object(Checker, "logits", autospec=True, side_effect=Checker.logits) as checked,
    ):
        Matcher.from_pretrained().predict(pairs, task="duplicate")
    words = [sum(lengths[chosen].sum() for (_, chosen, lengths), _ in packed.call_args_list)]
    words += [sum(texts.lengths[places].sum() for (_, texts, places), _ in checked.call_args_list)]
    with (
        patch("jaxgraph_sts.runtime.packing.on_cpu", lambda: False),
        patch("jaxgraph_sts.runtime.buckets.on_cpu", lambda: False),
    ):
        slots = [sum(x.shape.rows * x.shape.length for own, _ in packed.call_args_list for x in Packing.batches(*own))]
        slots += [sum(2 * np.prod(x.shape) for own, _ in padded.call_args_list for x in Buckets.batches(*own))]
    shares = 100 * (1 - np.array([*words, sum(words)]) / np.maximum([*slots, sum(slots)], 1))
    return dict(zip(("text encoder, %", "parser and check, %", "both, %"), shares.tolist(), strict=True))
