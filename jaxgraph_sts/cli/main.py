"""The `jaxgraph-sts` command."""

import argparse
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from jaxgraph_sts.cli import dedupe, experiment, labelled, runs, score, searching, serve, shadow
from jaxgraph_sts.cli.arguments import TASKS, Parser, add_command, add_model
from jaxgraph_sts.cli.reporting import run_command
from jaxgraph_sts.inference.inputs import checked_text
from jaxgraph_sts.inference.matcher import Matcher
from jaxgraph_sts.io.output import write_text
from jaxgraph_sts.syntax.parser import parse_file
from jaxgraph_sts.syntax.treebanks import to_conllu, to_penn
from jaxgraph_sts.tasks import NLI_CLASSES


def _parse(options: argparse.Namespace) -> None:
    for text, parse in parse_file(options.file, pretokenized=options.pretokenized):
        print(to_penn(parse) if options.format == "penn" else to_conllu(text, parse))


def _compare(options: argparse.Namespace) -> None:
    pair = [(checked_text(options.a, "A"), checked_text(options.b, "B"))]
    matcher = Matcher.from_pretrained(options.model)
    for task in matcher.tasks:
        (found,) = matcher.predict(pair, task=task)
        if task == "nli":
            print(f"{task:<11}{found.max():.3f}  {NLI_CLASSES[found.argmax()]}")
        elif task == matcher.default_task:
            print(f"{task:<11}{found:.3f}  {'yes' if found >= matcher.threshold else 'no'}")
        else:
            print(f"{task:<11}{found:.3f}")


def _explain(options: argparse.Namespace) -> None:
    explanation = Matcher.from_pretrained(options.model).explain(options.a, options.b, task=options.task)
    print(explanation)
    if options.html:
        write_text(options.html, explanation.to_html())


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else list(argv)
    if argv[:1] == [runs.EXPERIMENT]:
        return experiment.main(argv[1:], f"jaxgraph-sts {runs.EXPERIMENT}")
    arguments = Parser(prog="jaxgraph-sts", description="Sentence matching over parse trees.")
    arguments.add_argument("--version", action="version", version=version("jaxgraph-sts"))
    commands = arguments.add_subparsers(required=True, metavar="COMMAND")

    compare = add_command(commands, "compare", "score two texts", "It gives each task of the model.")
    compare.set_defaults(command=_compare)
    details = "It shows the aligned words, and how much the score rises when each difference is undone."
    explain = add_command(commands, "explain", "show why two texts have their score", details)
    for command in (compare, explain):
        command.add_argument("a", metavar="A", help="an English text")
        command.add_argument("b", metavar="B", help="another")
        add_model(command)
    explain.add_argument("--task", choices=TASKS, default="similarity")
    explain.add_argument("--html", type=Path, metavar="FILE", help="also write a page with both trees")
    explain.set_defaults(command=_explain)

    for family in (score, dedupe, searching, labelled, serve, shadow, runs):
        family.add_commands(commands)

    parse = add_command(commands, "parse", "tag and parse English sentences")
    parse.add_argument("file", type=Path, metavar="FILE", help="UTF-8, one sentence a line, plain or .gz; - for stdin")
    parse.add_argument(
        "--format", choices=("conllu", "penn"), default="conllu", help="dependencies (the default) or constituents"
    )
    parse.add_argument("--pretokenized", action="store_true", help="split words at white space alone")
    parse.set_defaults(command=_parse)

    options = arguments.parse_args(argv)
    return run_command(lambda: options.command(options))
