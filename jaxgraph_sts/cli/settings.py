"""A run's settings as flags, a preset and a file."""

import argparse
import json
from dataclasses import fields
from pathlib import Path
from typing import Any

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.training.settings import PAPER_SETTINGS, Settings, flag


def add_setting_arguments(arguments: argparse.ArgumentParser) -> None:
    arguments.add_argument(
        "--preset", choices=["paper"], help="the variant's settings in its paper; flags override them"
    )
    arguments.add_argument(
        "--settings", type=Path, metavar="FILE", help="settings as JSON, such as tune.py's best.json"
    )
    group = arguments.add_argument_group("settings", argument_default=argparse.SUPPRESS)
    for setting in fields(Settings):
        help = setting.metadata["help"] + (f" (default: {setting.default})" if setting.default != "" else "")
        if isinstance(setting.default, bool):
            group.add_argument(flag(setting.name), action=argparse.BooleanOptionalAction, help=help)
        else:
            kind, choices = type(setting.default), setting.metadata.get("choices")
            metavar = None if choices else {int: "N", float: "X"}.get(kind, "PATH")
            group.add_argument(flag(setting.name), type=kind, choices=choices, metavar=metavar, help=help)


def chosen_settings(options: dict[str, Any]) -> dict[str, Any]:
    """From the options that `add_setting_arguments` defines. Flags override the file, and that the preset."""
    flags = dict(options)
    preset, path = flags.pop("preset"), flags.pop("settings")
    chosen = (_read(path) if path else {}) | flags
    variant = chosen.get("variant", Settings.variant)
    if preset and variant not in PAPER_SETTINGS:
        raise InputError(f"--preset paper is for the variants {', '.join(PAPER_SETTINGS)}")
    return (PAPER_SETTINGS[variant] if preset else {}) | chosen


def _read(path: Path) -> dict[str, Any]:
    try:
        settings = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is not JSON: {error}") from None
    if not isinstance(settings, dict):
        raise InputError(f'{path} must hold settings by name, as in {{"learning_rate": 0.001}}')
    return settings
