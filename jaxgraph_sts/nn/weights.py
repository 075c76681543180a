"""A module's weights as named NumPy arrays, and as safetensors files."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

import jax
import numpy as np
import safetensors.numpy
from flax import nnx

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.storage import replacing

Module = TypeVar("Module", bound=nnx.Module)
Weights = dict[str, np.ndarray]
_SMALL_TABLE = 1000


def weights_of(module: nnx.Module, *prefix: str) -> Weights:
    return {_name(prefix + path): np.asarray(value[...]) for path, value in nnx.to_flat_state(nnx.state(module))}


def with_weights(build: Callable[[], Module], weights: Mapping[str, np.ndarray], *prefix: str) -> Module:
    """The module that `build` makes, holding `weights`. No time goes on random initial values."""
    graph, state = nnx.split(nnx.eval_shape(build))
    for path, variable in nnx.to_flat_state(state):
        name, expected = _name(prefix + path), variable.get_value()
        if name not in weights or weights[name].shape != expected.shape:
            raise InputError(f"the weights do not fit the model: it needs {name} of shape {expected.shape}")
        variable.set_value(jax.device_put(np.asarray(weights[name], expected.dtype)))
    return nnx.merge(graph, state)


def compacted(weights: Weights) -> Weights:
    """Piece tables in 8 bits with a scale for each row, and the rest in 16. `load_weights` expands them."""
    compact: Weights = {}
    for name, value in weights.items():
        if name.endswith(".embedding") and len(value) > _SMALL_TABLE:
            scales = np.maximum(np.abs(value).max(1, keepdims=True), 1e-12) / 127
            compact |= {name: np.round(value / scales).astype(np.int8), _scales_of(name): scales}
        else:
            compact[name] = value.astype(np.float16)
    return compact


def save_weights(path: Path, weights: Weights) -> None:
    with replacing(path) as partial:
        partial.write_bytes(safetensors.numpy.save({name: np.asarray(x, order="C") for name, x in weights.items()}))


def load_weights(path: Path) -> Weights:
    try:
        weights = safetensors.numpy.load_file(path)
        for name in [name for name, value in weights.items() if value.dtype == np.int8]:
            weights[name] = weights[name] * weights.pop(_scales_of(name))
    except (OSError, KeyError, safetensors.SafetensorError) as error:
        raise InputError(f"{path} is missing or damaged: {error}") from None
    return weights


def _scales_of(table: str) -> str:
    return f"{table.removesuffix('.embedding')}.scales"


def _name(path: tuple[object, ...]) -> str:
    return ".".join(map(str, path))
