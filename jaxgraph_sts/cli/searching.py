"""The commands `index` and `search`."""

import argparse
import json
import logging
import os
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from jaxgraph_sts.cli.arguments import TASKS, Commands, add_command, add_input, add_model, add_truncate, read_options
from jaxgraph_sts.errors import InputError
from jaxgraph_sts.inference.matcher import Matcher
from jaxgraph_sts.inference.rows import text_in
from jaxgraph_sts.io.cells import cell_text
from jaxgraph_sts.io.columns import chosen_column, text_column
from jaxgraph_sts.io.output import aligned, records_of
from jaxgraph_sts.io.tables import read_table

if TYPE_CHECKING:
    from jaxgraph_sts.search.index import Index
    from jaxgraph_sts.search.items import Item

logger = logging.getLogger(__name__)

LOCATION_HELP = "the index's folder, or a postgresql:// URL"


def _index(options: argparse.Namespace) -> None:
    from jaxgraph_sts.search.index import Index
    from jaxgraph_sts.search.locations import claimed, holds_index, location_of

    exists = holds_index(place := location_of(options.out))
    if not (options.file or (exists and (options.remove or options.model))):
        raise InputError("give a FILE to index or, for an index that exists, --remove or --model")
    if exists and options.file and not options.add:
        raise InputError("--out already holds an index: give --add to add to it, or another --out")
    with claimed(place):
        exists, matcher = holds_index(place), Matcher.from_pretrained(options.model) if options.model else None
        if exists and matcher:
            index = Index.load(place).reencoded(matcher)
        else:
            index = Index.open(place) if exists else Index(matcher)
        with index:
            leaving = [_stored(index, name, options.namespace) for name in options.remove]
            if options.file:
                own = options.namespace or ""
                replaced = _add_file(index, options, {x.id for x in leaving if x.namespace == own})
                leaving = [x for x in leaving if x.id not in replaced or x.namespace != own]
            for namespace in {item.namespace for item in leaving}:
                index.remove([*{x.id for x in leaving if x.namespace == namespace}], namespace=namespace)
            index.save(place)
            logger.info("the index holds %d texts", len(index))


def _stored(index: "Index", name: str, namespace: str | None) -> "Item":
    """The item with that id, or with the number that it spells."""
    from jaxgraph_sts.search.answers import namespace_named_by

    namespace = namespace_named_by(name) if namespace is None else namespace
    ids = (name, int(name)) if name.isdecimal() else (name,)
    if item := next(filter(None, (index.get(id, namespace=namespace) for id in ids)), None):
        return item
    raise InputError(f"the index has no id {name!r}")


def _add_file(index: "Index", options: argparse.Namespace, leaving: set[int | str]) -> set[int | str]:
    """Adds the rows, which may take the ids that are `leaving`. It returns their ids."""

    needs = [text_column(options.column)]
    if options.id_column:
        needs.append(chosen_column("--id-column", options.id_column))
    table = read_table(options.file, needs, read_options(options))
    rows, ids = list(table.rows), dict[str, None]()
    for row in rows if options.id_column else ():
        id = cell_text(row.cells[table.places[1]])
        if not id or id in ids or (id not in leaving and index.get(id, namespace=options.namespace)):
            raise InputError(f"{table.where(row)}: the id {id!r} is {'taken' if id else 'empty'}")
        ids[id] = None
    texts, payloads = [text_in(table, row, truncate=options.truncate) for row in rows], records_of(table, rows)
    logger.info("reading %s", table.what_is_read())
    given = list(ids) if options.id_column else None
    return {*index.add(texts, ids=given, payloads=payloads, replace=bool(leaving), namespace=options.namespace)}


def existing_index(location: str) -> "Index":
    """The index there: opened or, where that would start one, migrate one or fail to write, loaded."""
    from jaxgraph_sts.search.index import Index
    from jaxgraph_sts.search.locations import DESCRIPTION, holds_index, is_earlier_format, location_of

    place = location_of(location)
    if isinstance(place, Path) and not (place / DESCRIPTION).exists():
        raise InputError(f"there is no index in {place}: {DESCRIPTION} is missing")
    is_fixed = is_earlier_format(place) or (isinstance(place, Path) and not os.access(place, os.W_OK))
    return Index.load(place) if is_fixed or not holds_index(place) else Index.open(place)


def _search(options: argparse.Namespace) -> None:
    if options.threshold is not None and not options.lookup:
        raise InputError("--threshold is for --lookup")
    chosen = {"task": options.task, "namespace": options.namespace}
    with existing_index(options.folder) as index:
        if options.lookup:
            hits = [hit] if (hit := index.lookup(options.query, threshold=options.threshold, **chosen)) else []
        else:
            hits = index.search(options.query, top_k=options.top_k, **chosen)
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
    index.add_argument("--out", required=True, metavar="DIR", help=LOCATION_HELP)
    index.add_argument("--namespace", metavar="NAME", help="the one to add to, or remove from")
    add_model(index, default=None)
    changes = index.add_argument_group("an index that exists", "With --model, all its texts are encoded anew.")
    changes.add_argument("--add", action="store_true", help="add FILE to it")
    changes.add_argument("--remove", action="extend", nargs="+", default=[], metavar="ID", help="remove these texts")
    index.set_defaults(command=_index)

    search = add_command(commands, "search", "find a text in an index")
    search.add_argument("folder", metavar="DIR", help=LOCATION_HELP)
    search.add_argument("query", metavar="QUERY", help="an English text")
    search.add_argument("--namespace", metavar="NAME", help="the one to search")
    search.add_argument("--top-k", type=int, default=10, metavar="N", help="how many to show (default: 10)")
    search.add_argument(
        "--task", choices=TASKS, help="whose score ranks them (default: similarity, or for --lookup equivalent)"
    )
    search.add_argument("--lookup", action="store_true", help="show the confirmed match, or nothing")
    search.add_argument("--threshold", type=float, metavar="T", help="for --lookup (default: the model's own)")
    search.add_argument("--format", choices=("table", "jsonl"), default="table", help="jsonl has the payloads too")
    search.set_defaults(command=_search)
