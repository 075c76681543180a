"""A module's weights as named NumPy arrays."""

from collections.abc import Callable, Mapping
from typing import TypeVar

import jax
import numpy as np
from flax import nnx

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.io.weights import Weights, dequantized
from jaxgraph_sts.runtime.hardware import refuse_if_forked

Module = TypeVar("Module", bound=nnx.Module)


def weights_of(module: nnx.Module, *prefix: str) -> Weights:
    """The module's weights, each named by `prefix` and its path, joined with dots."""
    return {_name(prefix + path): np.asarray(value[...]) for path, value in nnx.to_flat_state(nnx.state(module))}


def with_weights(build: Callable[[], Module], weights: Mapping[str, np.ndarray]) -> Module:
    """The module that `build` makes, holding `weights`. No time goes on random initial values."""
    refuse_if_forked()
    weights, (graph, state) = dequantized(weights), nnx.split(nnx.eval_shape(build))
    for path, variable in nnx.to_flat_state(state):
        name, expected = _name(path), variable.get_value()
        if name not in weights or weights[name].shape != expected.shape:
            raise InputError(f"the weights do not fit the model: it needs {name} of shape {expected.shape}")
        variable.set_value(jax.device_put(np.asarray(weights[name], expected.dtype)))
    return nnx.merge(graph, state)


def _name(path: tuple[object, ...]) -> str:
    return ".".join(map(str, path))
