"""The commands that add a column to a file: `score` and `dedupe`."""

import argparse
import logging
from collections import deque
from itertools import chain, islice
from pathlib import Path

from jaxgraph_sts.cli.arguments import (
    MATCHING,
    MATCHING_HELP,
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
from jaxgraph_sts.io.cells import cell_text
from jaxgraph_sts.io.columns import pair_columns, text_column
from jaxgraph_sts.io.output import SAME_FORMAT, check_destination, output_format, writable, write_table, write_text
from jaxgraph_sts.io.tables import read_table
from jaxgraph_sts.tasks import NLI_CLASSES

logger = logging.getLogger(__name__)


def _score(options: argparse.Namespace) -> None:
    kind = output_format(options.format, options.output, options.file)
    table = read_table(options.file, [pair_columns(options.columns)], read_options(options))
    join_hosts(options.coordinator, options.processes, options.process_id)
    from jaxgraph_sts.inference.matcher import Matcher
    from jaxgraph_sts.inference.rows import scored_rows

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


def _dedupe(options: argparse.Namespace) -> None:
    kind = output_format(options.format, options.output, options.file)
    if options.html:
        check_destination(options.html, apart_from=[options.file, options.output])
    table = read_table(options.file, [text_column(options.column)], read_options(options))
    from jaxgraph_sts.inference.matcher import Matcher
    from jaxgraph_sts.inference.rows import text_in
    from jaxgraph_sts.search.duplicates import deduplicate
    from jaxgraph_sts.search.review import review_page
    from jaxgraph_sts.search.thresholds import match_policy

    names = ["group", "kept_row", "kept_text", "score"] if options.scores else ["group"]
    if kind == SAME_FORMAT and table.kind == "lines" and options.unique and not options.scores:
        names = []  # A list stays a list, where each line is a group.
    matcher, rows = Matcher.from_pretrained(options.model), list(writable(table, names, kind))
    texts = [text_in(table, row, truncate=options.truncate) for row in rows]
    found = deduplicate(texts, matcher, options.threshold, task=options.task)
    if options.html:
        threshold = match_policy(matcher, options.task, options.threshold).threshold
        write_text(options.html, review_page(texts, found, threshold, options.file.name))

    def added(row: int) -> list[object]:
        kept = int(found.kept[group := int(found.groups[row])])
        kept_text = cell_text(rows[kept].cells[table.places[0]])
        return [group, kept, kept_text, round(float(found.scores[row]), 4)][: len(names)]

    written = found.kept.tolist() if options.unique else range(len(rows))
    write_table(table, names, ((rows[row], added(row)) for row in written), kind, options.output)
    summary = "%d rows: %d kept and %d removed" if options.unique else "%d rows: %d groups and %d repeats"
    logger.info("compared %s", table.what_is_read())
    logger.info(summary, len(rows), len(found.kept), len(rows) - len(found.kept))


def add_commands(commands: Commands) -> None:
    score = add_command(commands, "score", "score each pair in a file", "The rows come back with a column `score`.")
    add_truncate(add_input(score, pairs=True))
    add_model(score)
    score.add_argument("--task", choices=TASKS, help="default: similarity, or the model's only one")
    add_output(score)
    add_host_arguments(score)
    score.set_defaults(command=_score)

    dedupe = add_command(
        commands, "dedupe", "group the texts in a file that say the same", "The rows come back with a column `group`."
    )
    add_truncate(add_input(dedupe, pairs=False))
    add_model(dedupe)
    dedupe.add_argument("--task", choices=MATCHING, help=MATCHING_HELP)
    dedupe.add_argument("--threshold", type=float, metavar="T", help="from 0 to 1 (default: the model's own)")
    dedupe.add_argument("--unique", action="store_true", help="write only the first row of each group")
    dedupe.add_argument(
        "--scores", action="store_true", help="add each row's kept row (counted from 0), its text, and their score"
    )
    dedupe.add_argument("--html", type=Path, metavar="FILE", help="also write a page on which to review the groups")
    add_output(dedupe)
    dedupe.set_defaults(command=_dedupe)
