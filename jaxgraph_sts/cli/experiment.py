"""The arguments of `experiments/train.py`."""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path

from jaxgraph_sts.cli.process import add_host_arguments, join_hosts, keep_freed_memory
from jaxgraph_sts.cli.reporting import run_command


def _train(argv: Sequence[str] | None) -> None:
    keep_freed_memory()
    from jaxgraph_sts.cli.settings import add_setting_arguments, chosen_settings
    from jaxgraph_sts.training.experiment import run_experiment

    arguments = argparse.ArgumentParser(
        description="Trains a model on sentence pairs, and prints its dev and test figures as JSON.", allow_abbrev=False
    )
    arguments.add_argument("--data-dir", type=Path, help="a folder with a subfolder for each set (default: download)")
    arguments.add_argument("--out", type=Path, help="the run's folder (default: a new one under runs/)")
    arguments.add_argument("--resume", action="store_true", help="continue the run from its latest checkpoint")
    add_host_arguments(arguments)
    add_setting_arguments(arguments)

    chosen = vars(arguments.parse_args(argv))
    join_hosts(*(chosen.pop(name) for name in ("coordinator", "processes", "process_id")))
    places = {name: chosen.pop(name) for name in ("data_dir", "out", "resume")}
    print(json.dumps(run_experiment(chosen_settings(chosen), **places), indent=2))


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(lambda: _train(argv))
