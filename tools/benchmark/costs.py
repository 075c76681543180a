"""What the product costs beside its throughput: parsing, and memory over a long stream."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from tools.benchmark.timing import apart, peak_megabytes, seconds_of, warm_seconds
from tools.benchmark.workloads import Pairs, Workload, numbered

_CHUNK = 10_000


@contextmanager
def _if_it_runs(peer: str) -> Iterator[None]:
    try:
        yield
    except (ImportError, OSError, subprocess.CalledProcessError) as error:
        print(f"{peer} is left out: {str(error)[-200:]}", file=sys.stderr)


def _our_parsing(texts: list[str], rounds: int) -> float:
    from jaxgraph_sts import parse

    return warm_seconds(lambda: parse(texts), rounds)


def _spacy_parsing(texts: list[str], rounds: int, processes: int) -> float:
    import spacy

    pipeline = spacy.load("en_core_web_sm", exclude=["ner", "lemmatizer"])
    return warm_seconds(lambda: list(pipeline.pipe(texts, batch_size=256, n_process=processes)), rounds)


def parsing(workloads: list[Workload], rounds: int, cores: int) -> dict[str, float]:
    """Sentences a second. spaCy runs without its entity recogniser, in one process or one a core."""
    texts = [
        text for workload in workloads for pair in numbered(workload.pairs, 0, 3 * len(workload.pairs)) for text in pair
    ]
    seconds = {"parse": apart(_our_parsing, texts, rounds)}
    with _if_it_runs("spaCy"):
        for processes in sorted({1, cores}):
            # In this process, since spaCy forks its workers from the one that has loaded it.
            seconds[f"spaCy, n_process={processes}"] = _spacy_parsing(texts, rounds, processes)
    return {name: len(texts) / value for name, value in seconds.items()}


def _streamed(pairs: Pairs, marks: tuple[int, int]) -> dict[str, Any]:
    from jaxgraph_sts import Matcher

    matcher, peaks, seconds = Matcher.from_pretrained(), {}, 0.0
    for start in range(0, marks[-1], _CHUNK):
        seconds += seconds_of(partial(matcher.predict, numbered(pairs, start, _CHUNK)))
        if start + _CHUNK in marks:
            peaks[f"peak MB after {start + _CHUNK:,} pairs"] = peak_megabytes()
    return peaks | {"pairs/s": marks[-1] / seconds}


def streaming(workload: Workload) -> dict[str, float]:
    """Peak memory while new pairs pass through `predict`, a chunk at a time."""
    apart(_streamed, workload.pairs, (_CHUNK, 2 * _CHUNK))  # Leaves the compiler's own peak out of both figures.
    return apart(_streamed, workload.pairs, (100_000, 1_000_000))
