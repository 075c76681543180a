"""The calling conventions that `Matcher` shares with sentence-transformers."""

from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import Any, TypedDict, TypeVar

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike
from tqdm import tqdm

from jaxgraph_sts.errors import InputError

Row = TypeVar("Row")
_ROWS_A_PROGRESS_STEP = 20_000
# The values under which each option asks for what we do anyway.
_ACCEPTED: dict[str, tuple[object, ...]] = {
    "convert_to_numpy": (True,),
    "convert_to_tensor": (False,),
    "normalize_embeddings": (True, False),
    "precision": (None, "float32"),
    "truncate_dim": (None,),
    "prompt": (None,),
    "prompt_name": (None,),
}


class Options(TypedDict, total=False):
    """Keyword arguments of sentence-transformers that are accepted where they change nothing."""

    convert_to_numpy: bool
    convert_to_tensor: bool
    normalize_embeddings: bool
    precision: str | None
    truncate_dim: None
    prompt: None
    prompt_name: None


class ModelCardData:
    """Where an evaluator reports its metrics. A matcher has no model card to put them in."""

    def set_evaluation_metrics(self, *report: Any) -> None:
        """Keeps nothing: the evaluator returns the same metrics."""


def check_options(options: Mapping[str, object]) -> None:
    """Refuses an unknown option, and a value that cannot be honoured."""
    for name, value in options.items():
        if name not in _ACCEPTED:
            raise TypeError(f"unexpected keyword argument {name!r}")
        if value not in _ACCEPTED[name]:
            raise InputError(
                f"{name}={value!r} is not supported: texts take no prompt, and results are whole float32 NumPy arrays"
            )


def in_batches(
    function: Callable[[Sequence[Row]], Float[np.ndarray, "_ ..."]],
    rows: Sequence[Row],
    *,
    unit: str,
    batch_size: int | None,
    show_progress: bool | None,
) -> Float[np.ndarray, "rows ..."]:
    """`function(rows)`, worked out for at most `batch_size` rows at a time."""
    if batch_size is not None and not (isinstance(batch_size, Integral) and batch_size > 0):
        raise InputError(f"batch_size must be a whole number from 1, or None, not {batch_size!r}")
    if not (rows and (batch_size or show_progress)):
        return function(rows)
    size, parts = batch_size or _ROWS_A_PROGRESS_STEP, []
    with tqdm(total=len(rows), unit=f" {unit}", disable=not show_progress) as bar:
        for start in range(0, len(rows), size):
            parts.append(function(rows[start : start + size]))
            bar.update(len(parts[-1]))
    return np.concatenate(parts)


def cosines(first: ArrayLike, second: ArrayLike) -> Float[np.ndarray, "first second"]:
    """The cosine of every vector of the first with every one of the second."""
    a, b = _unit_rows(first), _unit_rows(second)
    if a.shape[1] != b.shape[1]:
        raise InputError(f"the vectors have {a.shape[1]} and {b.shape[1]} dimensions")
    return a @ b.T


def pairwise_cosines(first: ArrayLike, second: ArrayLike) -> Float[np.ndarray, " rows"]:
    """The cosine of the two vectors in each row."""
    a, b = _unit_rows(first), _unit_rows(second)
    if a.shape != b.shape:
        raise InputError(f"the vectors have the shapes {a.shape} and {b.shape}")
    return np.vecdot(a, b)


def _unit_rows(vectors: ArrayLike) -> Float[np.ndarray, "rows width"]:
    rows = np.asarray(vectors)
    if rows.dtype.kind not in "fiu" or rows.ndim not in (1, 2):
        raise InputError("similarity takes vectors from encode: to score texts, use predict")
    rows = np.atleast_2d(rows).astype(np.float32)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)
