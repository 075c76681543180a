"""The command `shadow`: what `serve --shadow` has recorded as a table, and a team's verdicts on it as feedback."""

import argparse
import logging
from pathlib import Path
from typing import TYPE_CHECKING

from jaxgraph_sts.cli.arguments import Commands, add_command, add_output
from jaxgraph_sts.cli.searching import LOCATION_HELP, existing_index
from jaxgraph_sts.errors import InputError, error_location
from jaxgraph_sts.io.cells import Row, cell_text
from jaxgraph_sts.io.columns import named_columns
from jaxgraph_sts.io.labels import label_value
from jaxgraph_sts.io.output import output_format, write_table
from jaxgraph_sts.io.tables import ReadOptions, Table, read_table

if TYPE_CHECKING:
    from jaxgraph_sts.search.index import Index

logger = logging.getLogger(__name__)

_COLUMNS = ["record", "served", "score", "question", "stored_question", "cached_answer", "fresh_answer", "correct"]


def _shadow(options: argparse.Namespace) -> None:
    from jaxgraph_sts.search.answers import SHADOW, answer_text

    kind = output_format(options.format, options.output)
    with existing_index(options.folder) as index:
        if options.labels:
            _learn(index, options.labels)
            return
        rows = []
        for number, item in enumerate(index.items(namespace=SHADOW), 2):
            hit, served = item.payload["hit"], "yes" if item.payload["served"] else "no"
            answers = answer_text(hit["payload"]), item.payload["fresh"]
            rows.append(Row(number, [item.id, served, round(hit["score"], 4), item.text, hit["text"], *answers, ""]))
    table = Table(Path("shadow"), _COLUMNS, (0,), iter(rows), kind="jsonl")
    write_table(table, [], ((row, []) for row in rows), kind, options.output)
    logger.info("%d records, of which %d would have been served", len(rows), sum(x.cells[1] == "yes" for x in rows))


def _learn(index: "Index", path: Path) -> None:
    from jaxgraph_sts.search.answers import SHADOW
    from jaxgraph_sts.search.items import Hit

    table, verdicts = read_table(path, [named_columns(["record", "correct"])], ReadOptions()), []
    for row in table.rows:
        record, label = (cell_text(row.cells[place]).strip() for place in table.places)
        if label:
            with error_location(table.where(row)):
                if not (item := index.get(record, namespace=SHADOW)):
                    raise InputError(f"the index has no record {record!r}, or it has expired")
                verdicts.append((item, bool(label_value(label, "equivalent"))))
    for item, correct in verdicts:
        index.feedback(item.text, Hit(**item.payload["hit"]), correct=correct, task="equivalent")
    served = [correct for item, correct in verdicts if item.payload["served"]]
    counts = len(verdicts), len(served), served.count(False)
    logger.info("%d labels. Of the %d that would have been served, %d are wrong", *counts)


def add_commands(commands: Commands) -> None:
    details = "Fill the column `correct` with yes or no, and give the file back with --labels."
    shadow = add_command(commands, "shadow", "list the hits that serve --shadow would have given", details)
    shadow.add_argument("folder", metavar="DIR", help=LOCATION_HELP)
    shadow.add_argument("--labels", type=Path, metavar="FILE", help="record its verdicts as feedback")
    add_output(shadow)
    shadow.set_defaults(command=_shadow)
