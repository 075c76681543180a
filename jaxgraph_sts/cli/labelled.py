"""The commands that read labelled pairs: `train`, `evaluate` and `calibrate`."""

import argparse
import json
import logging
import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jaxgraph_sts.cli.arguments import (
    MATCHING,
    MATCHING_HELP,
    TASKS,
    Commands,
    add_command,
    add_input,
    add_model,
    read_options,
)
from jaxgraph_sts.cli.process import keep_freed_memory
from jaxgraph_sts.errors import InputError
from jaxgraph_sts.evaluation.labelled import evaluate
from jaxgraph_sts.inference.bundle import check_empty
from jaxgraph_sts.inference.matcher import Matcher
from jaxgraph_sts.inference.rows import grouped_rows, labelled_rows
from jaxgraph_sts.io.columns import chosen_column, label_column, pair_columns, text_column
from jaxgraph_sts.io.decisions import is_decisions, labels_given
from jaxgraph_sts.io.output import aligned
from jaxgraph_sts.io.tables import ReadOptions, Table, read_table
from jaxgraph_sts.tasks import MATCH_TASKS

if TYPE_CHECKING:
    from jaxgraph_sts.training.finetuning import Finetuned

logger = logging.getLogger(__name__)


def _table(options: argparse.Namespace, task: str | None) -> Table:
    """The labelled pairs. A file of decisions from the review page also settles `options.task`."""
    if is_decisions(options.file):
        options.task = labels_given(options.file, None, options.task)[2]
        return read_table(options.file, [pair_columns(), label_column()], ReadOptions("jsonl", sheet="labels"))
    needs = [pair_columns(options.columns), label_column(options.label_column, task)]
    return read_table(options.file, needs, read_options(options))


def _shown(value: Any) -> str:
    return "undefined" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)


def _shown_interval(low: float, high: float) -> str:
    """An interval as text, rounded outwards so that a narrow one does not look like certainty."""
    return f"{math.floor(1000 * low) / 1000:.3f} to {math.ceil(1000 * high) / 1000:.3f}"


def _print_figures(found: dict[str, Any], names: list[str]) -> None:
    intervals = {name: _shown_interval(*ends) for name, ends in found["intervals"].items()}
    rows = [(name, _shown(found[name]), intervals.get(name, "")) for name in names]
    sys.stdout.writelines(aligned([(f"{found['pairs']:,} pairs", found["task"], "95% interval"), *rows]))


def _train(options: argparse.Namespace) -> None:
    keep_freed_memory()
    check_empty(options.out)
    chosen = {name: value for name in ("epochs", "learning_rate", "seed") if (value := vars(options)[name]) is not None}
    result = (_train_on_pairs if options.group_column is None else _train_on_groups)(options, chosen)
    print(f"{result.task}: trained on {result.trained:,} {result.unit}, and held {result.held_out:,} out")
    figures = [(name, _shown(result.before[name]), _shown(after)) for name, after in result.after.items()]
    sys.stdout.writelines(aligned([("held out", "before", "after"), *figures]))
    if result.unit == "texts":
        print("The saved model was then trained on all the texts.")


def _train_on_pairs(options: argparse.Namespace, chosen: dict[str, Any]) -> "Finetuned":
    if options.column:
        raise InputError("--column goes with --group-column: for pairs, give --columns A B")
    table = _table(options, options.task)
    from jaxgraph_sts.training.finetuning import LONGEST, finetune_on_pairs

    matcher = Matcher.from_pretrained(options.model)
    _, pairs, gold, task = labelled_rows(table, options.task, options.scale, matcher.engine.match_task, LONGEST)
    if task == "similarity" and not 0 <= gold.min() <= gold.max() <= 1:
        raise InputError(f"{table.path}: the labels run from {gold.min():g} to {gold.max():g}; give --scale LOW HIGH")
    logger.info("reading %s", table.what_is_read())
    return finetune_on_pairs(matcher, pairs, gold, task, chosen, options.out)


def _train_on_groups(options: argparse.Namespace, chosen: dict[str, Any]) -> "Finetuned":
    if options.columns or options.label_column or options.scale or options.task not in (None, *MATCH_TASKS):
        raise InputError(
            "--group-column is for duplicate or equivalent, and takes no --columns, --label-column or --scale"
        )
    needs = [text_column(options.column), chosen_column("--group-column", options.group_column)]
    table = read_table(options.file, needs, read_options(options))
    from jaxgraph_sts.training.finetuning import LONGEST, finetune_on_groups
    from jaxgraph_sts.training.grouped import group_numbers

    texts, groups = grouped_rows(table, LONGEST)
    logger.info("reading %s", table.what_is_read())
    return finetune_on_groups(
        Matcher.from_pretrained(options.model), texts, group_numbers(groups, texts), options.task, chosen, options.out
    )


def _evaluate(options: argparse.Namespace) -> None:
    table = _table(options, options.task)

    matcher = Matcher.from_pretrained(options.model)
    rows, pairs, gold, task = labelled_rows(table, options.task, options.scale, matcher.engine.match_task)
    logger.info("reading %s", table.what_is_read())
    found = evaluate(matcher, pairs, gold, task=task, worst=options.worst, plot=options.plot)
    for error in found["worst"]:
        row = rows[error.pop("row")]
        error |= {table.unit: row.line, "label": str(row.cells[table.places[2]])}
    if options.format == "json":
        print(json.dumps(found, indent=2, ensure_ascii=False))
        return
    _print_figures(found, [name for name in found if name not in ("task", "pairs", "intervals", "worst")])
    if found["worst"]:
        print("\nthe worst errors")
        names = table.unit, "label", "predicted", "a", "b"
        sys.stdout.writelines(aligned([names, *([_shown(error[name]) for name in names] for error in found["worst"])]))


def _calibrate(options: argparse.Namespace) -> None:
    table = _table(options, "equivalent")
    from jaxgraph_sts.training.calibration import calibrate

    check_empty(options.out)
    _, pairs, gold, _ = labelled_rows(table, "duplicate", None, "duplicate")
    matcher = Matcher.from_pretrained(options.model)
    logger.info("reading %s", table.what_is_read())
    matcher = calibrate(matcher, pairs, gold, precision=options.precision, task=options.task)
    matcher.save_pretrained(options.out)
    print(f"threshold {matcher.threshold:.4f}, and {matcher.search_threshold:.4f} for lookup and dedupe")
    _print_figures(evaluate(matcher, pairs, gold), ["precision", "recall"])
    print("These figures are on the pairs that chose the threshold, so they flatter it: evaluate on other pairs.")


def _add_labelled(command: argparse.ArgumentParser, *, graded: bool, saves: bool) -> None:
    group = add_input(command, pairs=True)
    group.add_argument("--label-column", metavar="NAME", help="default: a usual name, such as label or score")
    add_model(command)
    if graded:
        group.add_argument("--scale", nargs=2, type=float, metavar=("LOW", "HIGH"), help="of similarity labels")
        command.add_argument("--task", choices=TASKS, help="default: what the labels show")
    if saves:
        command.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder for the model")


def add_commands(commands: Commands) -> None:
    labels = "Labels are numbers, 0/1, yes/no, true/false, or contradiction, entailment and neutral."
    summary = "fine-tune a model on labelled pairs, or on texts in groups"
    train = add_command(commands, "train", summary, f"A fifth is held out. {labels}")
    _add_labelled(train, graded=True, saves=True)
    grouped = train.add_argument_group("texts in place of pairs")
    grouped.add_argument("--group-column", metavar="NAME", help="each text's group, such as its intent")
    grouped.add_argument("--column", metavar="NAME", help="of the texts (default: a usual name, such as text)")
    train.add_argument("--epochs", type=int, metavar="N", help="passes over the pairs")
    train.add_argument("--learning-rate", type=float, metavar="X", help="the highest rate")
    train.add_argument("--seed", type=int, metavar="N", help="of the pairs' order and dropout")
    train.set_defaults(command=_train)

    evaluate = add_command(commands, "evaluate", "measure a model on labelled pairs", labels)
    _add_labelled(evaluate, graded=True, saves=False)
    evaluate.add_argument("--worst", type=int, default=10, metavar="N", help="how many errors to list (default: 10)")
    evaluate.add_argument("--plot", type=Path, metavar="FILE", help="draw precision against recall: PNG, SVG or PDF")
    evaluate.add_argument("--format", choices=("table", "json"), default="table")
    evaluate.set_defaults(command=_evaluate)

    calibrate = add_command(
        commands, "calibrate", "set a model's threshold for a wanted precision", "Labels are 0/1, yes/no or true/false."
    )
    _add_labelled(calibrate, graded=False, saves=True)
    calibrate.add_argument("--precision", type=float, default=0.99, metavar="P", help="default: 0.99")
    calibrate.add_argument("--task", choices=MATCHING, help=MATCHING_HELP)
    calibrate.set_defaults(command=_calibrate)
