"""The arguments of the scripts in `experiments/`."""

import json
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from jaxgraph_sts.cli.arguments import Parser
from jaxgraph_sts.cli.process import add_host_arguments, join_hosts, keep_freed_memory
from jaxgraph_sts.cli.reporting import run_command
from jaxgraph_sts.errors import InputError

_DATA_DIR = "a folder with a subfolder for each set (default: download)"


def _train(argv: Sequence[str] | None, prog: str | None) -> None:
    keep_freed_memory()
    from jaxgraph_sts.cli.settings import add_setting_arguments, chosen_settings
    from jaxgraph_sts.training.experiment import run_experiment, run_seeds

    arguments = Parser(
        prog=prog,
        description="Trains a model on sentence pairs, and prints its dev and test figures as JSON.",
        allow_abbrev=False,
    )
    arguments.add_argument("--data-dir", type=Path, help=_DATA_DIR)
    arguments.add_argument("--out", type=Path, help="the run's folder (default: a new one under runs/)")
    arguments.add_argument("--resume", action="store_true", help="continue the run, or add --epochs to it")
    arguments.add_argument("--seeds", type=int, metavar="N", help="train N seeds from --seed on, each in a subfolder")
    arguments.add_argument("--profile", type=Path, metavar="DIR", help="trace some steps, for XProf or Perfetto")
    add_host_arguments(arguments)
    add_setting_arguments(arguments)

    chosen = vars(arguments.parse_args(argv))
    join_hosts(*(chosen.pop(name) for name in ("coordinator", "processes", "process_id")))
    places = {name: chosen.pop(name) for name in ("data_dir", "out", "resume", "profile")}
    if (seeds := chosen.pop("seeds")) is None:
        print(json.dumps(run_experiment(chosen_settings(chosen), **places), indent=2))
    else:
        print(json.dumps(run_seeds(chosen_settings(chosen), seeds, **places), indent=2))


def _tune(argv: Sequence[str] | None) -> None:
    keep_freed_memory()
    if not find_spec("optuna"):
        raise InputError('this needs the extra "research": pip install ".[research]"')
    from jaxgraph_sts.cli.settings import add_setting_arguments, chosen_settings
    from jaxgraph_sts.training.tuning import tune

    arguments = Parser(
        description="Searches on dev for the best settings, and prints them. Settings that you give stay fixed. "
        "The same command continues after a stop.",
        allow_abbrev=False,
    )
    arguments.add_argument("--data-dir", type=Path, help=_DATA_DIR)
    arguments.add_argument("--out", type=Path, required=True, help="a folder for the trials and best.json")
    arguments.add_argument("--trials", type=int, default=20, metavar="N", help="how many in all (default: 20)")
    add_setting_arguments(arguments)
    chosen = vars(arguments.parse_args(argv))
    places = {name: chosen.pop(name) for name in ("data_dir", "out", "trials")}
    print(json.dumps(tune(chosen_settings(chosen), **places), indent=2))


def _reproduce(argv: Sequence[str] | None) -> None:
    arguments = Parser(
        description="Trains both papers' models, and writes one page of tables and plots. It continues after a stop."
    )
    arguments.add_argument("--data-dir", type=Path, help=_DATA_DIR)
    arguments.add_argument("--word2vec", default="", metavar="FILE", help="word vectors (default: Google News)")
    arguments.add_argument("--bert", default="", metavar="NAME", help="a model or folder in place of BERT-base")
    arguments.add_argument("--work", type=Path, default=Path("runs/reproduction"), help="a folder for the runs")
    arguments.add_argument(
        "--out", type=Path, help="for the page and results.json (default: docs/reproduction; with --quick, --work)"
    )
    arguments.add_argument("--quick", action="store_true", help="a few brief runs on the sample, to try it out")
    options = arguments.parse_args(argv)
    keep_freed_memory()
    from jaxgraph_sts.reproduction.page import write_page
    from jaxgraph_sts.reproduction.plan import full_plan, quick_plan
    from jaxgraph_sts.reproduction.runs import run_plan

    out = options.out or (options.work if options.quick else Path("docs/reproduction"))
    plan = quick_plan(options.bert) if options.quick else full_plan(options.word2vec, options.bert)
    for results in run_plan(plan, options.data_dir, options.work, out):
        write_page(plan, results, out)
    print(out / "README.md")


def tune_main(argv: Sequence[str] | None = None) -> int:
    return run_command(lambda: _tune(argv))


def reproduce_main(argv: Sequence[str] | None = None) -> int:
    return run_command(lambda: _reproduce(argv))


def main(argv: Sequence[str] | None = None, prog: str | None = None) -> int:
    return run_command(lambda: _train(argv, prog))
