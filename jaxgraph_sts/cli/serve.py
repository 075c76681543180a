"""The command `serve`."""

import argparse
import os
import re
from dataclasses import fields
from importlib.util import find_spec
from pathlib import Path

from jaxgraph_sts.cli.arguments import MATCHING, MATCHING_HELP, Commands, add_command, add_model
from jaxgraph_sts.errors import InputError
from jaxgraph_sts.serving.limits import Limits
from jaxgraph_sts.serving.sites import Sites

KEY_VARIABLE = "JAXGRAPH_STS_API_KEY"


def _serve(options: argparse.Namespace) -> None:
    if not all(map(find_spec, ("fastapi", "prometheus_client", "uvicorn"))):
        raise InputError('this needs the extra "serve": pip install ".[serve]"')
    limits = Limits(**{limit.name: vars(options)[limit.name] for limit in fields(Limits)})
    key = os.environ.get(KEY_VARIABLE)
    if key is not None and not key.strip():
        raise InputError(f"{KEY_VARIABLE} is empty: give it a key, or unset it to serve without one")
    host_name = [options.host] if re.fullmatch(r"\w[\w.-]*", options.host) else []
    sites = Sites([*host_name, *options.allow_host], options.allow_origin)
    from jaxgraph_sts.serving.server import serve

    serve(options.model, options.index, options.host, options.port, limits, key and key.strip(), sites, options.task)


def add_commands(commands: Commands) -> None:
    details = f"If {KEY_VARIABLE} is set, requests must carry it as a bearer key."
    serve = add_command(commands, "serve", "answer over HTTP, in the protocols of OpenAI, Cohere and TEI", details)
    add_model(serve, default=None)
    serve.add_argument("--index", type=Path, metavar="DIR", help="be a semantic cache: an index's folder, or a new one")
    serve.add_argument("--task", choices=MATCHING, help=f"of a lookup that names none. {MATCHING_HELP}")
    serve.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: 127.0.0.1)")
    serve.add_argument("--port", type=int, default=8000, help="default: 8000; 0 takes a free one")
    for flag, metavar, text in (
        ("--allow-host", "NAME", "a public name that clients or a proxy call this server by"),
        ("--allow-origin", "URL", "another site whose pages may call this server"),
    ):
        serve.add_argument(flag, action="append", default=[], metavar=metavar, help=f"{text}; may be repeated")
    group = serve.add_argument_group("limits")
    for limit in fields(Limits):
        flag, text = f"--{limit.name.replace('_', '-')}", f"{limit.metadata['help']} (default: {limit.default})"
        group.add_argument(flag, type=int, default=limit.default, metavar="N", help=text)
    serve.set_defaults(command=_serve)
