"""Times the product and its peers: python -m tools.benchmark --data-dir DATA --out runs/benchmark"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from jaxgraph_sts.storage import write_json
from tools.benchmark import costs, report
from tools.benchmark.throughput import FAST, PEERS, throughput
from tools.benchmark.timing import apart, machine
from tools.benchmark.tokenised import tokenised
from tools.benchmark.training import training
from tools.benchmark.workloads import add_workload_arguments, chosen_workloads

PARTS = ("throughput", "start-up", "parsing", "streaming", "tokenised", "training")
_TRAINED_PAIRS = 12_000


def _options() -> argparse.Namespace:
    arguments = argparse.ArgumentParser(description=__doc__)
    add_workload_arguments(arguments)
    arguments.add_argument("--out", type=Path, default=Path("runs/benchmark"), help="for results.json and plot.png")
    arguments.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    arguments.add_argument("--models", nargs="+", default=[FAST, "accurate"], help="bundled models' names, or folders")
    arguments.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS), metavar="NAME")
    arguments.add_argument("--rounds", type=int, default=3)
    arguments.add_argument("--batch-size", type=int, default=128, help="of training")
    return arguments.parse_args()


def main() -> None:
    options = _options()
    # Several processes share one GPU, of which JAX would give most to the first.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    workloads, path = chosen_workloads(options), options.out / "results.json"
    options.out.mkdir(parents=True, exist_ok=True)
    results: dict[str, Any] = {
        "machine": apart(machine),
        "workloads": {each.name: {"pairs": len(each.pairs), "metric": each.metric} for each in workloads},
    }
    if path.exists() and all((earlier := json.loads(path.read_text()))[key] == results[key] for key in results):
        results = earlier
    steps = max(100, _TRAINED_PAIRS // options.batch_size)
    measures = {
        "throughput": lambda: throughput([*options.models, *options.peers], workloads, options.rounds),
        "start-up": lambda: costs.start_up(workloads[0], options.rounds),
        "parsing": lambda: costs.parsing(workloads, options.rounds, results["machine"]["cores"]),
        "streaming": lambda: costs.streaming(workloads[0]),
        "tokenised": lambda: tokenised(workloads[0], options.rounds),
        "training": lambda: {
            f"{variant}, batches of {options.batch_size}, {name}": value
            for variant in ("npvp", "align")
            for name, value in apart(training, variant, options.batch_size, steps, options.data_dir).items()
        },
    }
    for part in options.parts:
        try:
            results[part] = measures[part]()
        except (ImportError, OSError, subprocess.CalledProcessError) as error:
            print(f"{part} is left out, since its peer cannot run here: {str(error)[-200:]}", file=sys.stderr)
        write_json(path, results)
    print(results["machine"], *report.tables(results), sep="\n\n")
    if "throughput" in results:
        report.plot(results, options.out / "plot.png")


if __name__ == "__main__":
    main()
