"""The `jaxgraph-sts` command."""

import argparse
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from jaxgraph_sts.cli.reporting import run_command


def _parse(options: argparse.Namespace) -> None:
    from jaxgraph_sts.syntax.conllu import to_conllu
    from jaxgraph_sts.syntax.parser import parse_file
    from jaxgraph_sts.syntax.penn import to_penn

    for text, parse in parse_file(options.file, pretokenized=options.pretokenized):
        print(to_penn(parse) if options.format == "penn" else to_conllu(text, parse))


def main(argv: Sequence[str] | None = None) -> int:
    arguments = argparse.ArgumentParser(prog="jaxgraph-sts", description="Sentence matching over parse trees.")
    arguments.add_argument("--version", action="version", version=version("jaxgraph-sts"))
    commands = arguments.add_subparsers(required=True, metavar="COMMAND")

    parse = commands.add_parser(
        "parse", help="tag and parse English sentences", description="Tags and parses sentences."
    )
    parse.add_argument("file", type=Path, metavar="FILE", help="UTF-8, one sentence a line, plain or .gz; - for stdin")
    parse.add_argument(
        "--format", choices=("conllu", "penn"), default="conllu", help="dependencies (the default) or constituents"
    )
    parse.add_argument("--pretokenized", action="store_true", help="split words at white space alone")
    parse.set_defaults(command=_parse)

    options = arguments.parse_args(argv)
    return run_command(lambda: options.command(options))
