"""The arguments of `experiments/train.py`."""

import argparse
import json
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path

from jaxgraph_sts.cli.process import add_host_arguments, join_hosts, keep_freed_memory
from jaxgraph_sts.cli.reporting import run_command


def _train(argv: Sequence[str] | None) -> None:
    keep_freed_memory()
    from jaxgraph_sts.training.experiment import run_experiment
    from jaxgraph_sts.training.settings import PRESETS, Settings, flag

    arguments = argparse.ArgumentParser(
        description="Trains a model on sentence pairs, and prints its dev and test figures as JSON.", allow_abbrev=False
    )
    arguments.add_argument("--data-dir", type=Path, help="a folder with a subfolder for each set (default: download)")
    arguments.add_argument("--out", type=Path, help="the run's folder (default: a new one under runs/)")
    arguments.add_argument("--resume", action="store_true", help="continue the run from its latest checkpoint")
    arguments.add_argument("--preset", choices=PRESETS, help="'paper' has Table 1's settings; other flags override it")
    add_host_arguments(arguments)
    group = arguments.add_argument_group("settings", argument_default=argparse.SUPPRESS)
    for setting in fields(Settings):
        help = setting.metadata["help"] + (f" (default: {setting.default})" if setting.default != "" else "")
        if isinstance(setting.default, bool):
            group.add_argument(flag(setting.name), action=argparse.BooleanOptionalAction, help=help)
        else:
            kind, choices = type(setting.default), setting.metadata.get("choices")
            metavar = None if choices else {int: "N", float: "X"}.get(kind, "PATH")
            group.add_argument(flag(setting.name), type=kind, choices=choices, metavar=metavar, help=help)

    chosen = vars(arguments.parse_args(argv))
    join_hosts(*(chosen.pop(name) for name in ("coordinator", "processes", "process_id")))
    places = {name: chosen.pop(name) for name in ("data_dir", "out", "resume")}
    preset = PRESETS.get(chosen.pop("preset"), {})
    print(json.dumps(run_experiment(preset | chosen, **places), indent=2))


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(lambda: _train(argv))
