"""A run's settings as flags, a preset and a file."""

import argparse
import json
from pathlib import Path
from typing import Any

from jaxgraph_sts.cli.arguments import StoreOnce
from jaxgraph_sts.errors import InputError
from jaxgraph_sts.models.variant import flag
from jaxgraph_sts.models.variants import all_variants
from jaxgraph_sts.training.settings import LARGE_BATCH, PATHS, Settings, option_groups


def add_setting_arguments(arguments: argparse.ArgumentParser) -> None:
    arguments.add_argument(
        "--preset",
        choices=["paper", "large-batch"],
        help="the settings of the variant's paper, or for batches of 512; flags override them",
    )
    arguments.add_argument(
        "--settings", type=Path, metavar="FILE", help="settings as JSON, such as tune.py's best.json"
    )
    for title, options in option_groups().items():
        group = arguments.add_argument_group(f"{title} settings", argument_default=argparse.SUPPRESS)
        for name, option in options.items():
            help = option.help + (f" (default: {option.default})" if option.default not in ("", ()) else "")
            if (kind := type(option.default)) is bool:
                group.add_argument(flag(name), action=argparse.BooleanOptionalAction, help=help)
            elif option.pair_of:
                names = ("A", "B") if option.pair_of is str else ("LOW", "HIGH")
                group.add_argument(flag(name), nargs=2, type=option.pair_of, metavar=names, help=help)
            else:
                choices = tuple(all_variants() if name == "variant" else option.choices) or None
                metavar = None if choices else {int: "N", float: "X"}.get(kind, "PATH" if name in PATHS else "NAME")
                # A sweep puts its numbers after a base command's, to override them.
                action = "store" if kind in (int, float) else StoreOnce
                group.add_argument(flag(name), action=action, type=kind, choices=choices, metavar=metavar, help=help)


def chosen_settings(options: dict[str, Any]) -> dict[str, Any]:
    """The settings that the parsed options choose. Flags override the file, and that overrides the preset."""
    flags = dict(options)
    preset, path = flags.pop("preset"), flags.pop("settings")
    chosen = (_read(path) if path else {}) | flags
    if preset == "large-batch":
        return LARGE_BATCH | chosen
    variant = chosen.get("variant", Settings.variant)
    papers = {name: spec.paper for name, spec in all_variants().items() if spec.paper}
    if preset and variant not in papers:
        raise InputError(f"--preset paper is for the variants {', '.join(papers)}")
    return {**papers[variant], **chosen} if preset else chosen


def _read(path: Path) -> dict[str, Any]:
    try:
        settings = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is not JSON: {error}") from None
    if not isinstance(settings, dict):
        raise InputError(f'{path} must hold settings by name, as in {{"learning_rate": 0.001}}')
    return settings
