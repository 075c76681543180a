"""The commands `index` and `search`."""

import argparse
import json
import logging
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from jaxgraph_sts.cli.arguments import TASKS, Commands, add_command, add_input, add_model, add_truncate, read_options
from jaxgraph_sts.errors import InputError
from jaxgraph_sts.io.cells import cell_text
from jaxgraph_sts.io.columns import id_column, text_column
from jaxgraph_sts.io.output import aligned, records_of
from jaxgraph_sts.io.tables import read_table

if TYPE_CHECKING:
    from jaxgraph_sts.search.index import Index

logger = logging.getLogger(__name__)


def _index(options: argparse.Namespace) -> None:
    from jaxgraph_sts.inference.matcher import Matcher
    from jaxgraph_sts.io.locks import folder_lock
    from jaxgraph_sts.search.durable import refuse_unless_free
    from jaxgraph_sts.search.index import Index

    exists = refuse_unless_free(options.out)
    if not (options.file or (exists and (options.remove or options.model))):
        raise InputError("give a FILE to index or, for an index that exists, --remove or --model")
    if exists and options.file and not options.add:
        raise InputError(f"{options.out} already holds an index: give --add to add to it, or another --out")
    with folder_lock(options.out):
        if refuse_unless_free(options.out):
            index = Index.load(options.out)
            index.remove([id if id in index or not id.isdecimal() else int(id) for id in options.remove])
            index = index.reencoded(Matcher.from_pretrained(options.model)) if options.model else index
        else:
            index = Index(Matcher.from_pretrained(options.model or "fast"))
        if options.file:
            _add_file(index, options)
        index.save(options.out)
    logger.info("the index in %s holds %d texts", options.out, len(index))


def _add_file(index: "Index", options: argparse.Namespace) -> None:
    from jaxgraph_sts.inference.rows import text_in

    needs = [text_column(options.column), *([id_column(options.id_column)] if options.id_column else [])]
    table = read_table(options.file, needs, read_options(options))
    rows, ids = list(table.rows), dict[str, None]()
    for row in rows if options.id_column else ():
        if not (id := cell_text(row.cells[table.places[1]])) or id in ids or id in index:
            raise InputError(f"{table.where(row)}: the id {id!r} is {'taken' if id else 'empty'}")
        ids[id] = None
    texts, payloads = [text_in(table, row, truncate=options.truncate) for row in rows], records_of(table, rows)
    logger.info("reading %s", table.what_is_read())
    index.add(texts, ids=list(ids) if options.id_column else None, payloads=payloads)


def _search(options: argparse.Namespace) -> None:
    from jaxgraph_sts.search.index import Index

    index = Index.load(options.folder)
    if options.lookup:
        hits = [hit] if (hit := index.lookup(options.query, threshold=options.threshold, task=options.task)) else []
    elif options.threshold is not None:
        raise InputError("--threshold is for --lookup")
    else:
        hits = index.search(options.query, top_k=options.top_k, task=options.task)
    if options.format == "jsonl":
        sys.stdout.writelines(json.dumps(asdict(hit), ensure_ascii=False) + "\n" for hit in hits)
    elif hits:
        sys.stdout.writelines(aligned([("score", "id", "text"), *((f"{x.score:.3f}", x.id, x.text) for x in hits)]))
    if not hits:
        logger.info("no match")


def add_commands(commands: Commands) -> None:
    index = add_command(commands, "index", "store a file's texts for search", "Each keeps its row as its payload.")
    group = add_input(index, pairs=False, optional=True)
    add_truncate(group)
    group.add_argument("--id-column", metavar="NAME", help="default: rows are numbered from 0")
    index.add_argument("--out", type=Path, required=True, metavar="DIR", help="the index's folder")
    add_model(index, default=None)
    changes = index.add_argument_group("an index that exists", "With --model, all its texts are encoded anew.")
    changes.add_argument("--add", action="store_true", help="add FILE to it")
    changes.add_argument("--remove", action="extend", nargs="+", default=[], metavar="ID", help="remove these texts")
    index.set_defaults(command=_index)

    search = add_command(commands, "search", "find a text in an index")
    search.add_argument("folder", type=Path, metavar="DIR", help="the index's folder")
    search.add_argument("query", metavar="QUERY", help="an English text")
    search.add_argument("--top-k", type=int, default=10, metavar="N", help="how many to show (default: 10)")
    search.add_argument(
        "--task", choices=TASKS, help="whose score ranks them (default: similarity, or for --lookup equivalent)"
    )
    search.add_argument("--lookup", action="store_true", help="show the confirmed match, or nothing")
    search.add_argument("--threshold", type=float, metavar="T", help="for --lookup (default: the model's own)")
    search.add_argument("--format", choices=("table", "jsonl"), default="table", help="jsonl has the payloads too")
    search.set_defaults(command=_search)
