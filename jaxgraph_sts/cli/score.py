"""The command `score`."""

import argparse
import logging
from collections import deque
from itertools import chain, islice

from jaxgraph_sts.cli.arguments import (
    TASKS,
    Commands,
    add_command,
    add_input,
    add_model,
    add_output,
    add_truncate,
    read_options,
)
from jaxgraph_sts.cli.process import add_host_arguments, join_hosts
from jaxgraph_sts.inference.matcher import Matcher
from jaxgraph_sts.inference.rows import scored_rows
from jaxgraph_sts.io.columns import pair_columns
from jaxgraph_sts.io.output import output_format, writable, write_table
from jaxgraph_sts.io.tables import read_table
from jaxgraph_sts.tasks import NLI_CLASSES

logger = logging.getLogger(__name__)


def _score(options: argparse.Namespace) -> None:
    kind = output_format(options.format, options.output, options.file)
    table = read_table(options.file, [pair_columns(options.columns)], read_options(options))
    join_hosts(options.coordinator, options.processes, options.process_id)

    matcher = Matcher.from_pretrained(options.model)
    task = matcher.engine.task(options.task or matcher.tasks[0]).name
    columns = [NLI_CLASSES.index("entailment"), *range(len(NLI_CLASSES))] if task == "nli" else [0]
    names = ["score", *NLI_CLASSES][: len(columns)]
    rows, across_hosts = writable(table, names, kind), bool(options.coordinator)
    scored = scored_rows(matcher, table, rows, task, truncate=options.truncate, across_hosts=across_hosts)
    if options.process_id:
        deque(scored, 0)
        return
    results = ((row, [round(x, 4) for x in score.reshape(-1)[columns].tolist()]) for row, score in scored)
    first = [*islice(results, 1)]  # This checks the file, so that a bad one leaves not even a header on stdout.
    write_table(table, names, chain(first, results), kind, options.output)
    logger.info("scored %s", table.what_is_read())


def add_commands(commands: Commands) -> None:
    score = add_command(commands, "score", "score each pair in a file", "The rows come back with a column `score`.")
    add_truncate(add_input(score, pairs=True))
    add_model(score)
    score.add_argument("--task", choices=TASKS, help="default: similarity, or the model's only one")
    add_output(score)
    add_host_arguments(score)
    score.set_defaults(command=_score)
