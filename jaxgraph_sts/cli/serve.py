"""The command `serve`."""

import argparse
import os
import re
from dataclasses import fields
from importlib.util import find_spec

from jaxgraph_sts.cli.arguments import MATCHING, MATCHING_HELP, Commands, add_command, add_model
from jaxgraph_sts.errors import InputError
from jaxgraph_sts.serving.limits import Limits
from jaxgraph_sts.serving.sites import Sites

KEY_VARIABLE = "JAXGRAPH_STS_API_KEY"


def _serve(options: argparse.Namespace) -> None:
    if not all(map(find_spec, ("fastapi", "prometheus_client", "uvicorn", *["aiohttp"] * bool(options.upstream)))):
        raise InputError('this needs the extra "serve": pip install ".[serve]"')
    _check_flags(options)
    limits = Limits(**{limit.name: vars(options)[limit.name] for limit in fields(Limits)})
    key = os.environ.get(KEY_VARIABLE)
    if key is not None and not key.strip():
        raise InputError(f"{KEY_VARIABLE} is empty: give it a key, or unset it to serve without one")
    host_name = [options.host] if re.fullmatch(r"\w[\w.-]*", options.host) else []
    sites = Sites([*host_name, *options.allow_host], options.allow_origin)
    from jaxgraph_sts.serving.server import CacheOptions, serve

    cache = CacheOptions(**{option.name: vars(options)[option.name] for option in fields(CacheOptions)})
    serve(options.model, cache, options.host, options.port, limits, key and key.strip(), sites)


def _check_flags(options: argparse.Namespace) -> None:
    for name in ("index", "upstream"):
        if vars(options)[name] == "":
            raise InputError(f"--{name} is empty")
    for name in ("ttl", "max_items", "max_error"):
        if vars(options)[name] is not None and not (options.index or options.upstream):
            raise InputError(f"--{name.replace('_', '-')} needs --index or --upstream")
    if options.shadow and not (options.index and options.upstream):
        raise InputError("--shadow needs --upstream, and an --index for its records")
    if options.upstream and options.task not in (None, "equivalent"):
        raise InputError("--upstream always uses the task equivalent, since one intent can need many answers")


def add_commands(commands: Commands) -> None:
    details = (
        f"If {KEY_VARIABLE} is set, requests must carry it as X-Jaxgraph-Key or, without --upstream, as a bearer key."
    )
    serve = add_command(commands, "serve", "be a caching proxy, or score and embed over HTTP", details)
    add_model(serve, default=None)
    cache = serve.add_argument_group("as a cache")
    cache.add_argument("--index", metavar="DIR_OR_URL", help="an index's folder, a new one, or a postgresql:// URL")
    cache.add_argument("--upstream", metavar="BASE_URL", help="cache the chat completions of this OpenAI-like server")
    cache.add_argument("--ttl", type=float, metavar="SECONDS", help="default: 3600 for the proxy's entries, else inf")
    cache.add_argument("--max-items", type=int, metavar="N", help="past it, the least recently used are evicted")
    cache.add_argument("--max-error", type=float, metavar="RATE", help="such as 0.02: the threshold follows feedback")
    cache.add_argument("--shadow", action="store_true", help="serve nothing, and record what would have been served")
    cache.add_argument("--task", choices=MATCHING, help=f"of a lookup that names none. {MATCHING_HELP}")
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
