"""From raw strings to scores. Each system has a process of its own, and they take turns."""

import statistics
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

from tools.benchmark import transformer_peers as transformers
from tools.benchmark.timing import own_process, peak_megabytes, seconds_of
from tools.benchmark.workloads import Pairs, Workload
from tools.peers import Embedder, Int8MiniLm, StaticVectors

FAST, BERT, INT8 = "fast", "BERT-base, PyTorch float32", "MiniLM, int8 ONNX"
FLAX_BERT = "BERT-base, our Flax encoder"
_EITHER = ("float32", "bfloat16")
PEERS: dict[str, Callable[[Pairs], Embedder]] = {
    "WordLlama": lambda probe: StaticVectors(),
    INT8: lambda probe: Int8MiniLm(),
    "MiniLM, sentence-transformers": partial(transformers.tuned, transformers.MINILM, _EITHER),
    "DistilRoBERTa cross-encoder": partial(transformers.tuned, transformers.CROSS_ENCODER, _EITHER),
    FLAX_BERT: lambda probe: transformers.FlaxBert(),
    "BERT-base, PyTorch at its best": partial(transformers.tuned, transformers.BERT_BASE, _EITHER),
    BERT: partial(transformers.tuned, transformers.BERT_BASE, ("float32",)),
}
_SINGLE_PAIRS = 60
_held: dict[str, Any] = {}
"""In a system's own process, that system."""


def _load(name: str, probe: Pairs) -> dict[str, Any]:
    if name in PEERS:
        peer = _held["system"] = PEERS[name](probe)
        return {"settings": peer.settings + ", random weights" * (not peer.trained), "trained": peer.trained}
    from jaxgraph_sts import Matcher

    _held["system"] = Matcher.from_pretrained(name)
    return {"settings": _held["system"].precision, "trained": True}


def _scorer(task: str) -> Callable[[Pairs], np.ndarray]:
    system = _held["system"]
    if isinstance(system, Embedder):
        return system.predict
    return partial(system.predict, task=task if task in system.tasks else system.tasks[0])


def _forget_words() -> None:
    """Our matchers keep what they have worked out for each word, which would flatter a repeated workload."""
    if not isinstance(system := _held["system"], Embedder):
        from jaxgraph_sts.matching.matcher import engine_of
        from jaxgraph_sts.text.typos import forget_words

        forget_words()
        if (table := engine_of(system).parts.word_table) is not None:
            table.clear()


def _timed(pairs: Pairs, task: str) -> tuple[float, np.ndarray]:
    scores: list[np.ndarray] = []
    _forget_words()
    return seconds_of(lambda: scores.append(_scorer(task)(pairs))), scores[0]


def _one_at_a_time(pairs: Pairs, task: str) -> float:
    return statistics.median(seconds_of(partial(_scorer(task), [pair])) for pair in pairs)


def throughput(names: Sequence[str], workloads: Sequence[Workload], rounds: int) -> dict[str, dict[str, Any]]:
    """For each system that can run here, its medians and accuracy on each workload, and its peak memory."""
    with ExitStack() as stack:
        processes, results = {}, {}
        for name in names:
            process = stack.enter_context(own_process())
            try:
                results[name] = process.submit(_load, name, workloads[0].pairs).result()
                processes[name] = process
            except (ImportError, OSError, ValueError) as error:
                print(f"{name} is left out: {error}", file=sys.stderr)
        for workload in workloads:
            for name, figures in _in_turns(processes, workload, rounds).items():
                results[name][workload.name] = figures | ({} if results[name]["trained"] else {"accuracy": None})
        for name, process in processes.items():
            results[name]["peak_mb"] = process.submit(peak_megabytes).result()
    return results


def _in_turns(processes: dict[str, Any], workload: Workload, rounds: int) -> dict[str, dict[str, Any]]:
    """So that a machine's slow spells fall on all of them."""
    singles = workload.pairs[:: max(1, len(workload.pairs) // _SINGLE_PAIRS)]
    for name, process in processes.items():
        # Only JAX has something to compile for each shape.
        if name == FLAX_BERT or name not in PEERS:
            process.submit(_timed, workload.pairs, workload.task).result()
        process.submit(_one_at_a_time, singles, workload.task).result()
    runs: dict[str, list[tuple[float, np.ndarray, float]]] = {name: [] for name in processes}
    for _ in range(rounds):
        for name, process in processes.items():
            seconds, scores = process.submit(_timed, workload.pairs, workload.task).result()
            runs[name].append((seconds, scores, process.submit(_one_at_a_time, singles, workload.task).result()))
            print(f"{workload.name}, {name}: {len(scores) / seconds:,.0f} pairs/s", file=sys.stderr)
    return {
        name: {
            "pairs_per_second": len(workload.pairs) / statistics.median(seconds for seconds, _, _ in own),
            "rounds": [len(workload.pairs) / seconds for seconds, _, _ in own],
            "one_pair_ms": 1000 * statistics.median(single for _, _, single in own),
            "accuracy": workload.accuracy(own[-1][1]),
        }
        for name, own in runs.items()
    }
