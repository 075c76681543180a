"""The names, parameters and flags of each release may be added to, and not otherwise changed."""

import json
from argparse import ArgumentParser
from dataclasses import field, make_dataclass
from pathlib import Path

import pytest

from tests.released_surface import breaks, command_surface, public_surface, python_surface

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.mark.parametrize("release", ["v1", "0.2.0"])
def test_the_released_surface_still_stands(release):
    assert breaks(json.loads((FIXTURES / release / "surface.json").read_text(encoding="utf-8")), public_surface()) == []


@pytest.mark.parametrize(
    ("new", "is_compatible"),
    [
        (lambda a, b=1, *, d=0, c=2: 0, True),
        (lambda a=0, b=1, d=0, *, c=2: 0, True),
        (lambda a, b=1: 0, False),
        (lambda x, b=1, *, c=2: 0, False),
        (lambda a, d=0, b=1, *, c=2: 0, False),
        (lambda a, *, b=1, c=2: 0, False),
        (lambda a, b, *, c=2: 0, False),
        (lambda a, b=1, *, c=3: 0, False),
        (lambda a, b=1, *, c=2, d: 0, False),
    ],
)
def test_changes_to_a_function(new, is_compatible):
    found = breaks(python_surface("f", lambda a, b=1, *, c=2: 0), python_surface("f", new))
    assert (not found) == is_compatible


@pytest.mark.parametrize(
    ("new", "is_compatible"),
    [(["a", "b", ("c", int, field(default=0))], True), (["a", "b", "c"], False), (["b", "a"], False), (["a"], False)],
)
def test_changes_to_a_dataclass(new, is_compatible):
    found = breaks(*(python_surface("C", make_dataclass("C", fields)) for fields in (["a", "b"], new)))
    assert (not found) == is_compatible


@pytest.mark.parametrize(
    ("new", "is_compatible"),
    [
        ({"--task": {"choices": "abc"}, "--more": {}, "file": {"nargs": "?"}}, True),
        ({"--job": {"choices": "ab"}}, False),
        ({"--task": {"choices": "a"}}, False),
        ({"--task": {"choices": "ab", "required": True}}, False),
        ({"--task": {"choices": "ab", "nargs": 2}}, False),
        ({"--task": {"choices": "ab"}, "file": {}}, False),
    ],
)
def test_changes_to_a_command(new, is_compatible):
    def surface(arguments):
        parser = ArgumentParser()
        for flag, options in arguments.items():
            parser.add_argument(flag, **options)
        return command_surface("command", parser)

    assert (not breaks(surface({"--task": {"choices": "ab"}}), surface(new))) == is_compatible
