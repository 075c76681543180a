"""The commands for research runs: `experiment` and `compare-runs`."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from jaxgraph_sts.cli.arguments import Commands, add_command
from jaxgraph_sts.io.output import aligned

EXPERIMENT = "experiment"


def _shown(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def _estimate(found: dict[str, Any]) -> str:
    return _shown(found["mean"], ".4f") + (f" ± {found['sd']:.4f}" if found["sd"] is not None else "")


def _compare(options: argparse.Namespace) -> None:
    from jaxgraph_sts.training.comparing import compare_runs

    found = compare_runs(options.runs, options.split)
    if options.format == "json":
        print(json.dumps(found, indent=2, ensure_ascii=False))
        return
    metric, runs = found["metric"], found["runs"]
    rows = [(name, str(len(x[metric]["values"])), *map(_estimate, x.values())) for name, x in runs.items()]
    sys.stdout.writelines(aligned([(found["split"], "seeds", *next(iter(runs.values()))), *rows]))
    tests = "p_over_seeds", "p_over_pairs"
    rows = [
        (x["first"], x["second"], _shown(x["difference"], "+.4f"), *(_shown(x[test], ".2g") for test in tests))
        for x in found["differences"]
    ]
    if rows:
        print()
        sys.stdout.writelines(aligned([("from", "to", metric, "p over seeds", "p over pairs"), *rows]))


def add_commands(commands: Commands) -> None:
    # Its arguments need JAX, so `main` hands them over unparsed.
    commands.add_parser(EXPERIMENT, help="train one of the papers' models from the start", add_help=False)
    compare = add_command(
        commands,
        "compare-runs",
        "compare finished runs: mean, spread and significance",
        "Runs that differ only in their seed count as one. The tests are Welch's over seeds, and Wilcoxon's over the "
        "pairs' errors, each with Holm's correction.",
    )
    compare.add_argument("runs", type=Path, nargs="+", metavar="RUN", help="a run's folder, or that of --seeds")
    compare.add_argument("--split", choices=("test", "dev"), default="test", help="choose settings on dev")
    compare.add_argument("--format", choices=("table", "json"), default="table")
    compare.set_defaults(command=_compare)
