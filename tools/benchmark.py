"""Times a matcher against int8 MiniLM, from text to score: python -m tools.benchmark --data-dir DATA"""

import argparse
import statistics
import time
from pathlib import Path

from jaxgraph_sts import Matcher
from jaxgraph_sts.data.datasets import load_dataset
from tools.peers import Int8MiniLm

_ROUNDS = 5


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--data-dir", type=Path)
    arguments.add_argument("--models", nargs="+", default=["fast"], help="bundled models' names, or folders")
    options = arguments.parse_args()
    pairs = [(pair.a.text, pair.b.text) for pair in load_dataset("stsb", options.data_dir).splits["test"]]
    models = {name: Matcher.from_pretrained(name) for name in options.models} | {"int8 MiniLM": Int8MiniLm()}
    seconds: dict[str, list[float]] = {name: [] for name in models}
    # In turns, so that a machine's slow spells fall on all of them.
    for _ in range(1 + _ROUNDS):
        for name, model in models.items():
            start = time.perf_counter()
            model.predict(pairs)
            seconds[name].append(time.perf_counter() - start)
    for name, (first, *warm) in seconds.items():
        print(f"{name}: {len(pairs) / statistics.median(warm):,.0f} pairs/s, after a first call of {first:.1f} s")


if __name__ == "__main__":
    main()
