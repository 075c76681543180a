"""NumPy, with what it lacks of JAX. `jax_backend` has the same names."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from functools import lru_cache
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int, Shaped


class GraphsTuple(NamedTuple):
    """The fields of `jraph.GraphsTuple`, whose import would bring JAX."""

    nodes: Any
    edges: Any
    receivers: Any
    senders: Any
    globals: Any
    n_node: Any
    n_edge: Any


def _embed(table: Float[np.ndarray, "rows width"], ids: Int[np.ndarray, "*shape"]) -> Float[np.ndarray, "*shape width"]:
    rows = table.take(ids, 0, mode="clip")
    rows[ids < 0] = 0
    return rows


def _sum_of_pieces(
    table: Shaped[np.ndarray, "rows width"],
    scales: Float[np.ndarray, "rows 1"] | None,
    pieces: Int[np.ndarray, "*words pieces"],
) -> Float[np.ndarray, "*words width"]:
    def rows(ids: np.ndarray) -> np.ndarray:
        return table.take(ids, 0).astype(np.float32, copy=False) * (1 if scales is None else scales.take(ids, 0))

    first, *others = pieces.reshape(-1, pieces.shape[-1]).T
    total = rows(first)
    total[first == 0] = 0
    for ids in others:  # Few words have more than one piece.
        if len(words := ids.nonzero()[0]):
            total[words] += rows(ids[words])
    return total.reshape(*pieces.shape[:-1], -1)


def _product(x: Float[np.ndarray, "rows inputs"], kernel: Float[np.ndarray, "inputs _"]) -> Float[np.ndarray, "rows _"]:
    """BLAS copies the whole kernel for a product of matrices, which a few rows do not repay."""
    return (x[:, None] @ kernel)[:, 0] if 1 < len(x) < 5 else x.dot(kernel)


def _segment_sum(x: Float[np.ndarray, "rows n width"], ids: Int[np.ndarray, "rows n"]) -> Float[np.ndarray, "rows n _"]:
    return (ids[:, None, :] == np.arange(x.shape[1])[:, None]).astype(x.dtype) @ x


@lru_cache(256)
def _row_starts(shape: tuple[int, ...]) -> np.ndarray:
    """Where each row of an array of this shape starts, once the array is flattened."""
    return np.arange(0, math.prod(shape), shape[-1]).reshape(shape[:-1])


def _gather(x: Shaped[np.ndarray, "rows n ..."], places: Int[np.ndarray, "rows m"]) -> Shaped[np.ndarray, "rows m ..."]:
    return x.reshape(-1, *x.shape[2:]).take(places + _row_starts(x.shape[:2])[:, None], 0)


def _pad(x: np.ndarray, widths: list[tuple[int, int]]) -> np.ndarray:
    """`np.pad` with zeros, which itself takes ten times as long on a small array."""
    padded = np.zeros([size + before + after for size, (before, after) in zip(x.shape, widths, strict=True)], x.dtype)
    padded[tuple(slice(before, before + size) for size, (before, _) in zip(x.shape, widths, strict=True))] = x
    return padded


def _row_max(x: Float[np.ndarray, "*rows columns"]) -> Float[np.ndarray, "*rows"]:
    """`x.max(-1)`, which is several times slower on short rows."""
    places = x.argmax(-1)
    places += _row_starts(x.shape)
    return x.take(places)


def _row_sum(x: Float[np.ndarray, "*rows columns"]) -> Float[np.ndarray, "*rows"]:
    return x @ np.ones(x.shape[-1], x.dtype)


def _softmax(x: Float[np.ndarray, "*shape"]) -> Float[np.ndarray, "*shape"]:
    weights = np.exp(x - _row_max(x)[..., None])
    weights *= (1 / _row_sum(weights))[..., None]
    return weights


def _log_softmax(x: Float[np.ndarray, "*shape"]) -> Float[np.ndarray, "*shape"]:
    x = x - _row_max(x)[..., None]
    return x - np.log(_row_sum(np.exp(x)))[..., None]


def _vmap(function: Callable[..., Any]) -> Callable[..., Any]:
    def mapped(*arrays: np.ndarray) -> Any:
        results = [*map(function, *arrays)]
        return tuple(map(np.stack, zip(*results, strict=True))) if isinstance(results[0], tuple) else np.stack(results)

    return mapped


def _while_loop(condition: Callable[[Any], Any], step: Callable[[Any], Any], state: Any) -> Any:
    while condition(state):
        state = step(state)
    return state


def _scan(step: Callable[[Any, Any], tuple[Any, np.ndarray]], state: Any, items: np.ndarray) -> tuple[Any, np.ndarray]:
    results = []
    for item in items:
        state, result = step(state, item)
        results.append(result)
    return state, np.stack(results)


def _with_row(x: np.ndarray, row: int, value: np.ndarray) -> np.ndarray:
    (changed := x.copy())[row] = value
    return changed


OPERATIONS = SimpleNamespace(
    **vars(np)
    | {
        "GraphsTuple": GraphsTuple,
        "embed": _embed,
        "gather": _gather,
        "gelu": lambda x: 0.5 * x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x * x * x))),
        "log_softmax": _log_softmax,
        "named_scope": nullcontext,
        "pad": _pad,
        "product": _product,
        "relu": lambda x: np.maximum(x, 0),
        "round_to_half": lambda x: x.astype(np.float16).astype(np.float32),
        "row_dot": np.vecdot,
        "row_max": _row_max,
        "row_sum": _row_sum,
        "rsqrt": lambda x: 1 / np.sqrt(x),
        "scan": _scan,
        "segment_sum": _segment_sum,
        "sigmoid": lambda x: 0.5 + 0.5 * np.tanh(0.5 * x),
        "softmax": _softmax,
        "stop_gradient": lambda x: x,
        "sum_of_pieces": _sum_of_pieces,
        "vmap": _vmap,
        "while_loop": _while_loop,
        "with_row": _with_row,
    }
)
