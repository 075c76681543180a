"""Times the product and its peers: python -m tools.benchmark --data-dir DATA --out runs/benchmark"""

import argparse
import importlib.util
import json
import os
import sys
import time
import traceback
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from jaxgraph_sts.cli.process import take_gpu_memory_as_needed
from jaxgraph_sts.io.storage import write_json
from jaxgraph_sts.tasks import MATCH_TASKS
from tools.benchmark import host, report, stages
from tools.benchmark.cold import cold_starts, large_files
from tools.benchmark.parity import parity
from tools.benchmark.throughput import ACCELERATOR_PEERS, FAST, PEERS, UNWARMED, throughput
from tools.benchmark.timing import apart, machine
from tools.benchmark.training import SNLI_PAIRS, training
from tools.benchmark.workloads import SETS, questions, workload

ACCELERATOR_PARTS = ("throughput", "profile", "parity", "host", "padding", "training")
CPU_PARTS = (*ACCELERATOR_PARTS, "start-up", "serving", "dedupe")
_REQUESTS, _PARITY_PAIRS = 5000, 10_000
_HOST_PAIRS, _PADDED_PAIRS, _TRAINED_PAIRS = 50_000, 20_000, 6000
_HOST_TRAINED_PAIRS = 200_000


def _options() -> argparse.Namespace:
    arguments = argparse.ArgumentParser(description=__doc__, epilog="The defaults depend on whether there is a GPU.")
    arguments.add_argument("--data-dir", type=Path, help="the data sets; without it, the package's own pairs are timed")
    arguments.add_argument("--out", type=Path, default=Path("runs/benchmark"), help="for the results and traces")
    arguments.add_argument("--parts", nargs="+", choices=CPU_PARTS)
    arguments.add_argument("--sets", nargs="+", choices=SETS)
    arguments.add_argument("--task", choices=MATCH_TASKS, help="score every set on this task, in place of its own")
    arguments.add_argument("--pairs", type=int, help="cut each set to this many pairs, or extend it")
    arguments.add_argument("--rows", type=int, default=100_000, help="to deduplicate")
    arguments.add_argument("--models", nargs="+", default=[FAST, "accurate"], help="bundled models' names, or folders")
    arguments.add_argument("--peers", nargs="*", choices=PEERS, metavar="NAME")
    arguments.add_argument("--baseline", type=Path, metavar="FOLDER", help="another checkout, to time beside this one")
    arguments.add_argument("--rounds", type=int, default=3)
    arguments.add_argument("--seconds", type=float, default=10, help="a slower peer's round takes fewer pairs")
    arguments.add_argument("--variants", nargs="+", help="to train")
    arguments.add_argument("--batch-size", type=int, help="of training")
    return arguments.parse_args()


def _prepare_environment(out: Path) -> None:
    """For this process's children."""
    take_gpu_memory_as_needed()
    if not importlib.util.find_spec("platformdirs"):
        os.environ.setdefault("JAXGRAPH_STS_CACHE", str(out.resolve() / "cache"))
    if not _reaches_hub():  # Each file that it misses would be retried for half a minute.
        os.environ["HF_HUB_OFFLINE"] = "1"


def _reaches_hub() -> bool:
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    from tools.benchmark.transformer_peers import MINILM

    try:
        return bool(get_hf_file_metadata(hf_hub_url(MINILM, "config.json"), timeout=5))
    except Exception:  # The hub's client has no common base for its errors.
        return False


def _serving(models: list[str], sets: dict[str, Any]) -> dict[str, float]:
    from tools.benchmark.serving import serving  # It needs the extra "serve".

    return serving(models, sets)


def _measures(options: argparse.Namespace, hardware: dict[str, Any]) -> dict[str, Callable[[], Any]]:
    data, baseline, rounds, on_cpu = options.data_dir, options.baseline, options.rounds, hardware["device"] == "cpu"
    sets = options.sets or (["written"] if not data else ["stsb", "paws"] if on_cpu else ["qqp", "paws"])
    workloads = [workload(name, data, options.pairs or SETS[name][not on_cpu]) for name in sets]
    workloads = [replace(x, task=options.task or x.task) for x in workloads]
    peers = options.peers if options.peers is not None else PEERS if on_cpu else ACCELERATOR_PEERS
    size = options.batch_size or (128 if on_cpu else 512)
    variants = options.variants or (["npvp"] if on_cpu else ["npvp", "rgcn"])
    systems = [*options.models, *[options.models[0] + UNWARMED] * on_cpu, *peers]
    steps = max(2, (options.pairs or (_TRAINED_PAIRS if on_cpu else SNLI_PAIRS)) // size)
    return {
        "throughput": lambda: throughput(systems, workloads, rounds, options.seconds, baseline),
        "profile": lambda: apart(stages.profile, options.models[0], workloads, options.out / "trace"),
        "parity": lambda: apart(parity, workload("qqp" if data else "written", data, options.pairs or _PARITY_PAIRS)),
        "host": lambda: (
            host.scoring_host_time(questions(data, options.pairs or _HOST_PAIRS), rounds, baseline)
            | host.training_host_time(options.pairs or _HOST_TRAINED_PAIRS, data, baseline)
        ),
        "padding": lambda: apart(stages.accelerator_padding, questions(data, options.pairs or _PADDED_PAIRS)),
        "start-up": lambda: cold_starts(data, rounds, baseline),
        "serving": lambda: _serving(
            options.models, {x: workload(x, data, options.pairs or _REQUESTS).pairs for x in sets}
        ),
        "dedupe": lambda: large_files(data, options.rows),
        "training": lambda: training(variants, size, steps, data, baseline, options.out / "training-traces"),
    }


def main() -> int:
    options, failed = _options(), False
    options.out.mkdir(parents=True, exist_ok=True)
    _prepare_environment(options.out)
    hardware, path = apart(machine), options.out / "results.json"
    results: dict[str, Any] = {"machine": hardware}
    if path.exists() and (earlier := json.loads(path.read_text()))["machine"] == hardware:
        results = earlier
    measures = _measures(options, hardware)
    for part in options.parts or (CPU_PARTS if hardware["device"] == "cpu" else ACCELERATOR_PARTS):
        start = time.monotonic()
        try:
            results[part] = measures[part]()
        except Exception:  # One part's failure must not cost the others' figures.
            traceback.print_exc()
            results.pop(part, None)
            failed = True
        write_json(path, results)
        print(f"{part} took {time.monotonic() - start:.0f} s", file=sys.stderr)
    print(hardware, *report.tables(results), sep="\n\n")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
