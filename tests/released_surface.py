"""The public names, parameters and flags as plain data, and the ways in which a later version can break them."""

import argparse
import dataclasses
import inspect
import runpy
from pathlib import Path
from unittest.mock import patch

import jaxgraph_sts
from jaxgraph_sts.cli.main import main

EXPERIMENTS = Path(__file__).parents[1] / "experiments"
_PROTOCOLS = ("__len__", "__contains__", "__iter__", "__getitem__", "__call__")
_POSITIONAL = ("positional_only", "positional_or_keyword")


def public_surface():
    surface = {}
    for name in jaxgraph_sts.__all__:
        surface |= python_surface(name, getattr(jaxgraph_sts, name))
    surface |= command_surface("jaxgraph-sts", _parser_of(main))
    for script in sorted(EXPERIMENTS.glob("*.py")):
        parser = _parser_of(lambda script=script: runpy.run_path(str(script), run_name="__main__"))
        surface |= command_surface(f"experiments/{script.name}", parser)
    return surface


def python_surface(name, value):
    """A function, or a class with its members. A dataclass's fields are members, and its constructor's parameters."""
    surface = {name: {"kind": "class" if inspect.isclass(value) else "function", "parameters": _parameters(value)}}
    if not inspect.isclass(value):
        return surface
    for member in dir(value):
        if member.startswith("_") and member not in _PROTOCOLS:
            continue
        if inspect.isroutine(found := getattr(value, member)):
            kind = type(inspect.getattr_static(value, member)).__name__
            surface[f"{name}.{member}"] = {"kind": kind, "parameters": _parameters(found)}
        else:
            surface[f"{name}.{member}"] = {"kind": "attribute"}
    fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
    return surface | {f"{name}.{field.name}": {"kind": "attribute"} for field in fields}


def command_surface(name, parser):
    """A command with its subcommands. Positional arguments go by their place, since users never type their names."""
    arguments, below, place = {}, {}, 0
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command, subparser in action.choices.items():
                below |= command_surface(f"{name} {command}", subparser)
            continue
        place += not action.option_strings
        for flag in action.option_strings or [f"argument {place}"]:
            choices = action.choices and list(action.choices)
            arguments[flag] = {"nargs": action.nargs, "required": action.required, "choices": choices}
    return {name: {"kind": "command", "arguments": arguments}} | below


def breaks(old, new):
    """One line for each change that could stop a caller's code, or change what it does."""
    found = []
    for name, before in old.items():
        if name not in new or new[name]["kind"] != before["kind"]:
            found.append(f"{name}: the {before['kind']} is gone")
        elif "parameters" in before:
            found += [f"{name}: {x}" for x in _parameter_breaks(before["parameters"], new[name]["parameters"])]
        elif "arguments" in before:
            found += [f"{name}: {x}" for x in _argument_breaks(before["arguments"], new[name]["arguments"])]
    return found


def _parameter_breaks(old, new):
    for name, before in old.items():
        if name not in new:
            yield f"{name} is gone"
        elif before["kind"] in _POSITIONAL and list(old).index(name) != list(new).index(name):
            yield f"{name} has moved"
        elif new[name]["kind"] != before["kind"]:
            yield f"{name} is now {new[name]['kind']}"
        elif before["default"] not in (None, new[name]["default"]):
            yield f"{name} had the default {before['default']}, and is now {new[name]['default'] or 'required'}"
    for name, after in new.items():
        if name not in old and after["default"] is None and not after["kind"].startswith("var_"):
            yield f"{name} is new and required"


def _argument_breaks(old, new):
    for flag, before in old.items():
        if not (after := new.get(flag)):
            yield f"{flag} is gone"
        elif after["nargs"] != before["nargs"] and (before["nargs"], after["nargs"]) != (None, "?"):
            yield f"{flag} takes another number of values"
        elif after["choices"] and not (before["choices"] and set(before["choices"]) <= set(after["choices"])):
            yield f"{flag} has lost choices"
    for flag, after in new.items():
        if after["required"] and not old.get(flag, {}).get("required"):
            yield f"{flag} is now required"


def _parameters(function):
    """A default is its repr, and None marks a required parameter."""
    return {
        x.name: {"kind": x.kind.name.lower(), "default": None if x.default is x.empty else repr(x.default)}
        for x in inspect.signature(function).parameters.values()
    }


class _Parsing(Exception):
    """Stops a command at the point where its parser is complete."""


def _parser_of(command):
    def stop(parser, *args, **kwargs):
        raise _Parsing(parser)

    with patch.object(argparse.ArgumentParser, "parse_args", stop):
        try:
            command()
        except _Parsing as stopped:
            return stopped.args[0]
    raise AssertionError("the command read no arguments")
