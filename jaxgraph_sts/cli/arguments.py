"""Arguments that several commands share."""

import argparse
from pathlib import Path
from typing import Any

from jaxgraph_sts.io import output, tables
from jaxgraph_sts.io.delimited import QUOTES
from jaxgraph_sts.io.files import ReadOptions

TASKS = ("similarity", "duplicate", "nli", "conflict", "equivalent")
MATCHING = ("equivalent", "duplicate", "similarity")
MATCHING_HELP = "equivalent: one answer serves both; duplicate: one intent (default: equivalent, or as tuned)"
Commands = argparse._SubParsersAction


class StoreOnce(argparse.Action):
    """Stores a flag's value. argparse's own action would drop all but the last of several."""

    earlier: tuple[Any, ...] = ()

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option_string: Any = None) -> None:
        if self.earlier and self.earlier != (values,):
            raise argparse.ArgumentError(self, "given twice with different values, of which only one could be used")
        self.earlier = (values,)
        setattr(namespace, self.dest, values)


class Parser(argparse.ArgumentParser):
    """A parser that refuses a flag with two values. Its subcommands do too."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.register("action", None, StoreOnce)


def add_command(commands: Commands, name: str, summary: str, details: str = "") -> argparse.ArgumentParser:
    return commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}. {details}")


def add_model(command: argparse.ArgumentParser, default: str | None = "fast") -> None:
    command.add_argument("--model", default=default, metavar="NAME", help="fast (the default), accurate, or a folder")


def add_input(
    command: argparse.ArgumentParser, *, pairs: bool, optional: bool = False, several: bool = False
) -> argparse._ArgumentGroup:
    command.add_argument(
        "file",
        type=Path,
        nargs="?" if optional else None,
        metavar="PAIRS" if pairs else "FILE",
        help=f"CSV, TSV, JSON, Parquet{' or xlsx' if pairs else ', xlsx or lines'}, plain or .gz; - for stdin",
    )
    group = command.add_argument_group("input")
    if pairs:
        group.add_argument("--columns", nargs=2, metavar=("A", "B"), help="default: usual names, such as text1, text2")
    elif several:
        usual = "default: a usual name, such as text. If it is repeated, every column must agree"
        group.add_argument("--column", action="append", default=[], metavar="NAME", help=usual)
    else:
        group.add_argument("--column", metavar="NAME", help="default: a usual name, such as text or question")
    header = group.add_mutually_exclusive_group()
    header.add_argument("--header-line", type=int, metavar="N", help="where the header is; all above it is left out")
    header.add_argument("--no-header", action="store_true", help="the first row is data, and columns are 1, 2, ...")
    group.add_argument("--input-format", choices=tables.FORMATS, help="default: by the file's ending")
    group.add_argument("--quotes", choices=QUOTES, help="whether they enclose cells, or are ordinary characters")
    group.add_argument(
        "--encoding", default="utf-8", metavar="NAME", help="such as cp1252 (default: utf-8, or by its mark)"
    )
    group.add_argument(
        "--sheet", metavar="NAME", help="of an xlsx file (default: the first shown), or a JSON array's key"
    )
    return group


def read_options(options: argparse.Namespace) -> ReadOptions:
    header = {"header": not options.no_header, "header_line": options.header_line}
    return ReadOptions(options.input_format, options.encoding, options.sheet, quotes=options.quotes, **header)


def add_truncate(group: argparse._ArgumentGroup) -> None:
    """Adds --truncate to a command's input options."""
    group.add_argument(
        "--truncate",
        action="store_true",
        help="cut a text of more than 3,000 words, with a warning, where it would be an error",
    )


def add_output(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("output")
    group.add_argument(
        "--format", choices=output.FORMATS, help="default: by the ending of --output, a table on a terminal, else csv"
    )
    group.add_argument(
        "--output",
        type=Path,
        metavar="FILE",
        help="text, xlsx or Parquet; with the input's ending, in its form (default: stdout)",
    )
