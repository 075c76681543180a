"""The command `dedupe`."""

import argparse
import logging
import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from jaxgraph_sts.cli.arguments import (
    MATCHING,
    MATCHING_HELP,
    Commands,
    add_command,
    add_input,
    add_model,
    add_output,
    add_truncate,
    read_options,
)
from jaxgraph_sts.errors import InputError
from jaxgraph_sts.inference.matcher import Matcher
from jaxgraph_sts.inference.rows import text_in
from jaxgraph_sts.io.cells import Row, cell_text
from jaxgraph_sts.io.columns import ColumnSpec, chosen_column, text_columns
from jaxgraph_sts.io.decisions import Decisions
from jaxgraph_sts.io.ordering import ranks_of
from jaxgraph_sts.io.output import SAME_FORMAT, check_destination, output_format, writable, write_table, write_text
from jaxgraph_sts.io.tables import Table, read_table, spreadsheet_numbers
from jaxgraph_sts.search.duplicates import Duplicates, forest_of
from jaxgraph_sts.search.review import Source, review_page
from jaxgraph_sts.search.thresholds import match_policy

logger = logging.getLogger(__name__)

_READING = {
    "header_line": None,
    "no_header": False,
    "input_format": None,
    "quotes": None,
    "encoding": "utf-8",
    "sheet": None,
}
_FINDING = ("threshold", "task", "keep", "order_by", "scores", "html", "against")


def _dedupe(options: argparse.Namespace) -> None:
    kind, read = output_format(options.format, options.output, options.file), [options.against, options.decisions]
    if options.output:
        check_destination(options.output, apart_from=read)
    if options.html:
        check_destination(options.html, apart_from=[options.file, options.output, *read])
    if not options.against and (options.against_column or options.against_sheet or options.against_encoding):
        raise InputError("the flags that start with --against- need --against")
    (_apply if options.decisions else _find)(options, kind)


def _apply(options: argparse.Namespace, kind: str) -> None:
    decisions = Decisions.read(options.decisions)
    if unused := [f"--{name.replace('_', '-')}" for name in _FINDING if vars(options)[name] not in (None, False)]:
        logger.warning("warning: the decisions hold the groups, so these are not used: %s", ", ".join(unused))
    table = read_table(options.file, text_columns(decisions.columns or options.column), read_options(options))
    kept = decisions.rows_that_stay(table, rows := list(writable(table, [], kind)))
    write_table(table, [], ((row, []) for row in kept), kind, options.output)
    if len(rows) > decisions.rows:
        logger.warning("warning: %d more rows than were reviewed; new rows stay", len(rows) - decisions.rows)
    logger.info("%d rows: %d kept and %d removed", len(rows), len(kept), len(rows) - len(kept))


def _find(options: argparse.Namespace, kind: str) -> None:
    compared = text_columns(options.column)
    named = {flag: x for flag, x in (("--id-column", options.id_column), ("--order-by", options.order_by)) if x}
    needs = [*compared, *(chosen_column(flag, name) for flag, name in named.items())]
    table = read_table(options.file, needs, read_options(options))
    places = dict(zip(named, table.places[len(compared) :], strict=True))

    names = _added_names(options, table, kind)
    own = _source(table, list(writable(table, names, kind)), len(compared), places.get("--id-column"))
    other, ranks = _other(options, compared) if options.against else None, None
    if options.order_by:
        cells = [row.cells[places["--order-by"]] for row in own.rows]
        ranks = ranks_of(cells, options.order_by, lambda row: table.where(own.rows[row]))
    texts, others = (_texts(source, options.truncate) if source else [] for source in (own, other))
    policy = match_policy(matcher := Matcher.from_pretrained(options.model), options.task, options.threshold)
    forest = forest_of(matcher, policy, texts, others, options.keep or "first", ranks, near_misses=bool(options.html))
    if options.html:
        write_text(options.html, review_page(own, other, forest, policy, options.column, _reading_flags(options)))

    added = _added_cells(found := forest.duplicates(), own, other)
    written = sorted(found.kept.tolist()) if options.unique else range(len(own.rows))
    write_table(table, names, ((own.rows[row], added(row)[: len(names)]) for row in written), kind, options.output)
    logger.info("compared %s", replace(table, places=tuple(own.compared)).what_is_read())
    kinds = ("kept", "removed") if options.unique else ("new", "already there") if other else ("groups", "repeats")
    counts = len(own.rows), len(found.kept), len(own.rows) - len(found.kept)
    logger.info(f"%d rows: %d {kinds[0]} and %d {kinds[1]}", *counts)


def _source(table: Table, rows: list[Row], compared: int, id_place: int | None) -> Source:
    ids = spreadsheet_numbers(table, rows) if id_place is None else [cell_text(row.cells[id_place]) for row in rows]
    return Source(table, rows, table.places[:compared], id_place, ids)


def _other(options: argparse.Namespace, compared: Sequence[ColumnSpec]) -> Source:
    """The other file. Where it lacks the id column, its rows go by their numbers."""
    if str(options.against) == str(options.file) == "-" or options.against.resolve() == options.file.resolve():
        raise InputError("--against names the file itself, in which every row would be found")
    needs = [replace(x, flag="--against-column") for x in text_columns(options.against_column or options.column)]
    if len(needs) != len(compared):
        raise InputError("give --against-column once for each --column")
    own = {"encoding": options.against_encoding or "utf-8", "sheet": options.against_sheet}
    try:
        table = read_table(options.against, needs, replace(read_options(options), format=None, header_line=None, **own))
        rows = list(table.rows)
    except InputError as error:
        raise InputError(re.sub("--(?=encoding|sheet)", "--against-", str(error))) from None
    ids = chosen_column("--id-column", options.id_column).choices(table.names) if options.id_column else []
    return _source(table, rows, len(needs), ids[0][0] if ids else None)


def _texts(source: Source, truncate: bool) -> list[list[str]]:
    return [
        [text_in(source.table, row, k, truncate=truncate) for row in source.rows] for k in range(len(source.compared))
    ]


def _added_names(options: argparse.Namespace, table: Table, kind: str) -> list[str]:
    if options.against:
        return [] if options.unique else ["match_id", "match_text", "score"][: 3 if options.scores else 1]
    if options.scores:
        return ["group", "kept_row", "kept_text", "score", "kept_id"]
    return [] if kind == SAME_FORMAT and table.kind == "lines" and options.unique else ["group"]  # A list stays a list.


def _added_cells(found: Duplicates, own: Source, other: Source | None) -> Callable[[int], list[Any]]:
    def text(source: Source, row: int) -> str:
        return "\n".join(cell_text(source.rows[row].cells[place]) for place in source.compared)

    def added(row: int) -> list[Any]:
        score, group = round(float(found.scores[row]), 4), int(found.groups[row])
        if other:
            return [other.ids[match], text(other, match), score] if (match := found.matches[row]) >= 0 else [None] * 3
        return [group, kept := int(found.kept[group]), text(own, kept), score, own.ids[kept]]

    return added


def _reading_flags(options: argparse.Namespace) -> str:
    """The file's name with the flags that say how it is read, as they would be typed."""
    words = ["FILE" if options.file.name == "-" else options.file.name]
    for name, value in ((name, vars(options)[name]) for name in _READING if vars(options)[name] != _READING[name]):
        words += [f"--{name.replace('_', '-')}", *([] if value is True else [str(value)])]
    return shlex.join(words)


def add_commands(commands: Commands) -> None:
    dedupe = add_command(
        commands, "dedupe", "group the rows in a file that say the same", "The rows come back with a column `group`."
    )
    group = add_input(dedupe, pairs=False, several=True)
    add_truncate(group)
    group.add_argument("--id-column", metavar="NAME", help="what rows go by (default: a spreadsheet's row numbers)")
    add_model(dedupe)
    dedupe.add_argument("--task", choices=MATCHING, help=MATCHING_HELP)
    dedupe.add_argument("--threshold", type=float, metavar="T", help="from 0 to 1 (default: the model's own)")
    dedupe.add_argument("--unique", action="store_true", help="write only the rows that stay")
    dedupe.add_argument("--keep", choices=("first", "last", "longest"), help="the row that stays (default: first)")
    dedupe.add_argument("--order-by", metavar="NAME", help="the column by which rows are first or last")
    dedupe.add_argument("--scores", action="store_true", help="add the row that each repeats, and their score")
    review = dedupe.add_argument_group("review")
    review.add_argument("--html", type=Path, metavar="FILE", help="also write a page on which to decide the merges")
    review.add_argument(
        "--decisions", type=Path, metavar="FILE", help="write the rows that stay, as that page saved it"
    )
    other = dedupe.add_argument_group("against another file", "The rows come back with a column `match_id`.")
    other.add_argument("--against", type=Path, metavar="FILE", help="find the rows that are already in this one")
    other.add_argument("--against-column", action="append", default=[], metavar="NAME", help="default: as --column")
    other.add_argument("--against-sheet", metavar="NAME", help="as --sheet, for that file")
    other.add_argument("--against-encoding", metavar="NAME", help="as --encoding, for that file")
    add_output(dedupe)
    dedupe.set_defaults(command=_dedupe)
