"""A bundled matcher's time and padding, split by stage."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

from jaxgraph_sts import Matcher
from jaxgraph_sts.runtime.batching import Batch, Lengths, fixed_batches
from jaxgraph_sts.runtime.runner import Runner
from jaxgraph_sts.text.tokenized import tokenize_hunks, tokenize_pairs, tokenize_string_pairs
from jaxgraph_sts.text.word_table import IS_WORD
from tools.benchmark.host import as_on_a_gpu
from tools.benchmark.throughput import forget
from tools.benchmark.timing import seconds_of, warm_seconds
from tools.benchmark.workloads import Pairs, Workload

_STAGES = {"encode": "text encoder", "parse_dependencies": "parser", "check_logits": "check", "coverage_costs": "check"}
_PROFILED_PAIRS = 20_000


class Call(NamedTuple):
    """The arguments of one `Runner.map`."""

    runner: Runner
    function: Callable[..., Any]
    lengths: Lengths
    batch_of: Callable[[Batch], Any]
    texts_a_row: int = 1

    def repeat(self) -> None:
        list(Runner.map(*self))

    def batches(self) -> list[Batch]:
        """Those that it runs on this machine."""
        seen: list[Batch] = []
        self._replace(batch_of=lambda batch: seen.append(batch) or self.batch_of(batch)).repeat()
        return seen

    def words_and_slots(self, batches: list[Batch]) -> tuple[int, int]:
        arrays = (x.text_ids if isinstance(x, tuple) else x[..., IS_WORD] for x in map(self.batch_of, batches))
        return tuple(np.sum([(x.sum(), x.size) for x in arrays] or [(0, 0)], axis=0))


def recorded_calls(work: Callable[[], object]) -> dict[str, list[Call]]:
    """By stage."""
    with patch.object(Runner, "map", autospec=True, side_effect=Runner.map) as spy:
        work()
    calls = [Call(*call.args) for call in spy.call_args_list]
    return {name: [call for call in calls if _STAGES[call.function.__name__] == name] for name in _STAGES.values()}


def _padding(calls: list[Call], batches_of: Callable[[Call], list[Batch]]) -> float:
    words, slots = np.sum([call.words_and_slots(batches_of(call)) for call in calls] or [(1, 1)], axis=0)
    return 100 * float(1 - words / max(slots, 1))


def stage_rows(matcher: Matcher, pairs: Pairs, task: str) -> Iterator[list[str]]:
    def row(name: str, seconds: float, padding: str = "") -> list[str]:
        return [name, f"{1e6 * seconds / len(pairs):.1f}", padding]

    def with_new_words(work: Callable[[], object]) -> float:
        return float(np.median([forget(matcher, common_words=True) or seconds_of(work) for _ in range(3)]))

    tokenize = tokenize_hunks if task == "equivalent" else tokenize_pairs
    yield row("reading", with_new_words(partial(tokenize_string_pairs, tokenize, matcher.engine.table, pairs)))
    for name, calls in recorded_calls(work := partial(matcher.predict, pairs, task=task)).items():
        seconds = warm_seconds(lambda calls=calls: [call.repeat() for call in calls], 3)
        yield row(name, seconds, f"{_padding(calls, Call.batches):.0f}%")
    yield row("all", with_new_words(work))


def profile(model: str, workloads: list[Workload], trace: Path) -> dict[str, list[list[str]]]:
    """Each workload's `stage_rows`, once compiled. JAX's trace of the first goes to `trace`."""
    import jax

    (matcher := Matcher.from_pretrained(model)).warmup(max_words=max(x.warmed_words for x in workloads))
    rows = {x.name: [*stage_rows(matcher, x.pairs[:_PROFILED_PAIRS], x.task)] for x in workloads}
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    with jax.profiler.trace(trace, profiler_options=options):
        matcher.predict(workloads[0].pairs[:_PROFILED_PAIRS], task=workloads[0].task)
    return rows


def accelerator_padding(pairs: Pairs) -> dict[str, float]:
    """The percentage of word slots that are padding when `fast` scores the pairs in a GPU's shapes, on any device."""
    with patch("jaxgraph_sts.inference.engine.on_cpu", lambda: False):  # A GPU's chunks, on this device.
        stages = recorded_calls(partial(Matcher.from_pretrained().predict, pairs, task="duplicate"))
    stages["all"] = [call for calls in stages.values() for call in calls]
    with as_on_a_gpu():
        return {
            f"{name}, %": _padding(calls, lambda x: fixed_batches(x.lengths, x.texts_a_row))
            for name, calls in stages.items()
        }
