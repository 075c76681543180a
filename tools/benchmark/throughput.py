"""From raw strings to scores. Each system has a process of its own, and they take turns."""

import math
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tools.benchmark import transformer_peers as transformers
from tools.benchmark.timing import BASELINE, peak_megabytes, seconds_of, worker_process
from tools.benchmark.workloads import Pairs, Workload
from tools.peers import Embedder, Int8MiniLm

FAST, BERT, INT8 = "fast", "BERT-base, PyTorch float32", "MiniLM, int8 ONNX"
BEST_BERT = "BERT-base, PyTorch at its best"
UNWARMED = ", no warmup"
"""Ends the name of a matcher that is timed without `warmup()`, and so in NumPy."""
_MINILM, _NLI = "MiniLM, sentence-transformers", "NLI cross-encoder, one way"
_EITHER = ("float32", "bfloat16")
PEERS: dict[str, Callable[[Pairs], Embedder]] = {
    INT8: lambda probe: Int8MiniLm(),
    _MINILM: partial(transformers.tuned, transformers.MINILM, _EITHER),
    _NLI: partial(transformers.tuned, transformers.NLI_CROSS_ENCODER, _EITHER),
    BEST_BERT: partial(transformers.tuned, transformers.BERT_BASE, _EITHER),
    BERT: partial(transformers.tuned, transformers.BERT_BASE, ("float32",)),
}
ACCELERATOR_PEERS = (_MINILM, _NLI, BEST_BERT)
_SINGLE_PAIRS, _PROBED_PAIRS = 100, 100
_held: dict[str, Any] = {}
"""In a system's own process, that system."""


def _load(name: str, probe: Pairs, longest: int) -> dict[str, Any]:
    if name in PEERS:
        peer = _held["system"] = PEERS[name](probe)
        return {"settings": peer.settings + ", random weights" * (not peer.trained), "trained": peer.trained}
    from jaxgraph_sts import Matcher

    _held["system"] = Matcher.from_pretrained(name.removesuffix(BASELINE).removesuffix(UNWARMED))
    if not name.endswith((BASELINE, UNWARMED)):
        _held["system"].warmup(max_words=longest)
    return {"settings": _held["system"].precision, "trained": True}


def _scorer(task: str) -> Callable[[Pairs], np.ndarray]:
    system = _held["system"]
    if isinstance(system, Embedder):
        return system.predict
    return partial(system.predict, task=next(x for x in (task, "duplicate", *system.tasks) if x in system.tasks))


def _forget(table: Any, pause: float) -> None:
    from jaxgraph_sts.text import lazy

    lazy.forget()
    table.clear()
    time.sleep(pause)


def forget(matcher: Any, *, common_words: bool = False) -> None:
    """Our matchers keep what they have worked out for each word, which would flatter a repeated workload.

    They then know no word or, with `common_words`, those that `Matcher.warmup` teaches. A baseline is left as it is.
    """
    if workers := getattr(getattr(matcher, "engine", None), "workers", None):
        _forget(matcher.engine.table, 0)
        if common_words:
            matcher.engine.table.warmup()
        if workers.started:  # The pause leaves a task for each of them.
            list(workers.map(_forget, [0.1] * 32))


def _timed(pairs: Pairs, task: str) -> tuple[float, np.ndarray]:
    scores: list[np.ndarray] = []
    forget(_held["system"], common_words=True)
    return seconds_of(lambda: scores.append(_scorer(task)(pairs))), scores[0]


def _one_at_a_time(pairs: Pairs, task: str) -> float:
    forget(_held["system"], common_words=True)
    return statistics.median(seconds_of(partial(_scorer(task), [pair])) for pair in pairs)


def throughput(
    names: Sequence[str], workloads: Sequence[Workload], rounds: int, seconds: float, baseline: Path | None
) -> dict[str, dict[str, Any]]:
    """For each workload and each system that can run here: its medians, its accuracy and its peak memory so far."""
    names = [*names, *(name + BASELINE for name in names if baseline and name not in PEERS and UNWARMED not in name)]
    with ExitStack() as stack:
        processes = {
            name: stack.enter_context(worker_process(baseline if BASELINE in name else None)) for name in names
        }
        loaded, results, longest = {}, {}, max(x.warmed_words for x in workloads)
        for name in names:
            try:
                loaded[name] = processes[name].submit(_load, name, workloads[0].pairs[:4096], longest).result()
            except (ImportError, OSError, ValueError) as error:
                print(f"{name} is left out: {error}", file=sys.stderr)
                processes.pop(name).shutdown()
        for workload in workloads:
            systems = _in_turns(processes, workload, rounds, seconds)
            for name, measured in systems.items():
                measured |= loaded[name] | {"peak_mb": processes[name].submit(peak_megabytes).result()}
                measured["accuracy"] = measured["accuracy"] if measured["trained"] else None
            results[workload.name] = {"pairs": len(workload.pairs), "metric": workload.metric, "systems": systems}
    return results


def _share(name: str, process: Executor, workload: Workload, seconds: float) -> Pairs:
    """The pairs that a system is timed on, after it has warmed up. A slow peer takes every nth."""
    pairs = workload.pairs
    if name in PEERS:
        probe = pairs[:: max(1, min(len(pairs) // _PROBED_PAIRS, 30))]
        taken = min(process.submit(_timed, probe, workload.task).result()[0] for _ in range(2))
        pairs = pairs[:: math.ceil(taken / len(probe) * len(pairs) / seconds)]
    else:  # Only JAX has something to compile for each shape.
        process.submit(_timed, pairs, workload.task).result()
    return pairs


def _in_turns(processes: dict[str, Any], workload: Workload, rounds: int, seconds: float) -> dict[str, dict[str, Any]]:
    """So that a machine's slow spells fall on all of them."""
    singles, shares = workload.pairs[:: max(1, len(workload.pairs) // _SINGLE_PAIRS)], {}
    for name, process in processes.items():
        shares[name] = _share(name, process, workload, seconds)
        process.submit(_one_at_a_time, singles[:2] if name in PEERS else singles, workload.task).result()
    runs: dict[str, list[tuple[float, np.ndarray, float]]] = {name: [] for name in processes}
    for _ in range(rounds):
        for name, process in processes.items():
            taken, scores = process.submit(_timed, shares[name], workload.task).result()
            single = process.submit(_one_at_a_time, singles, workload.task).result()
            runs[name].append((len(scores) / taken, scores, single))
            print(f"{workload.name}, {name}: {len(scores) / taken:,.0f} pairs/s", file=sys.stderr)
    return {
        name: {
            "pairs": len(shares[name]),
            "pairs_per_second": statistics.median(rate for rate, _, _ in timings),
            "rounds": [rate for rate, _, _ in timings],
            "one_pair_ms": 1000 * statistics.median(single for _, _, single in timings),
            "accuracy": workload.accuracy(timings[-1][1]) if len(shares[name]) == len(workload.pairs) else None,
        }
        for name, timings in runs.items()
    }
