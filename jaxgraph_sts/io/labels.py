"""Labels as numbers: a similarity from 0 to 1, 0 or 1, or the number of an NLI class."""

import math
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.tasks import MATCH_TASKS, NLI_CLASSES

BINARY_TASKS = (*MATCH_TASKS, "conflict")
_ANSWERS = {"no": 0, "false": 0, "n": 0, "yes": 1, "true": 1, "y": 1}


def _number(label: Any) -> float:
    """The number that a label spells, or NaN."""
    if isinstance(label, Real | np.bool_):
        return float(label)
    text = str(label).strip().lower()
    try:
        return _ANSWERS[text] if text in _ANSWERS else float(text.replace(",", "."))
    except ValueError:
        return math.nan


def task_of(labels: Sequence[Any], binary: str) -> str:
    """The task that the labels suggest. For yes and no it is `binary`."""
    if any(str(label).strip().lower() in NLI_CLASSES for label in labels):
        return "nli"
    return binary if all(x in (0, 1) or math.isnan(x) for x in map(_number, labels)) else "similarity"


def label_values(
    labels: Sequence[Any], task: str, scale: tuple[float, float] | None, where: Callable[[int], str]
) -> Float[np.ndarray, " labels"]:
    """The labels as numbers. Similarities stay as they are without a `scale`. `where` names a row for an error."""
    if scale is not None and not (
        task == "similarity" and len(scale) == 2 and -math.inf < scale[0] < scale[1] < math.inf
    ):
        raise InputError("a scale is for similarity alone, and is its lowest and highest value, in that order")
    values = np.empty(len(labels))
    for index, label in enumerate(labels):
        try:
            values[index] = label_value(label, task, scale)
        except InputError as error:
            raise InputError(f"{where(index)}: {error}") from None
    return (values - scale[0]) / (scale[1] - scale[0]) if scale else values


def label_value(label: Any, task: str, scale: tuple[float, float] | None = None) -> float:
    """One label as a number, on its own scale."""
    value = _number(label)
    if task == "nli":
        name = str(label).strip().lower()
        value = NLI_CLASSES.index(name) if name in NLI_CLASSES else math.nan if isinstance(label, str) else value
        cause = "" if value in (0, 1, 2) else f"none of {', '.join(NLI_CLASSES)}"
    elif task in BINARY_TASKS:
        cause = "" if value in (0, 1) else "none of 0, 1, no, yes, false, true"
    elif not math.isfinite(value):
        cause = "not a number"
    else:
        low, high = scale or (value, value)
        cause = "" if low <= value <= high else f"outside the scale of {low:g} to {high:g}"
    if cause:
        raise InputError(f"the label {str(label)[:40]!r} is {cause}")
    return value
