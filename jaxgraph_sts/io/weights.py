"""Named arrays as safetensors files."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import safetensors.numpy

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.io.storage import atomic_write

Weights = dict[str, np.ndarray]


_SMALL_TABLE = 1000


def quantize_weights(weights: Mapping[str, np.ndarray]) -> Weights:
    """The weights with piece tables in 8 bits and a scale for each row, and the rest in 16 bits."""
    compact: Weights = {}
    for name, value in dequantized(weights).items():
        if name.endswith(".embedding") and len(value) > _SMALL_TABLE:
            scales = np.maximum(np.abs(value).max(1, keepdims=True), 1e-12) / 127
            compact |= {name: np.round(value / scales).astype(np.int8), _scales_of(name): scales}
        else:
            compact[name] = value.astype(np.float16)
    return compact


def save_weights(path: Path, weights: Weights) -> None:
    with atomic_write(path) as partial:
        partial.write_bytes(safetensors.numpy.save({name: np.asarray(x, order="C") for name, x in weights.items()}))


def load_weights(path: Path) -> Weights:
    """The arrays in a file."""
    try:
        return safetensors.numpy.load_file(path)
    except (OSError, safetensors.SafetensorError) as error:
        raise InputError(f"{path} is missing or damaged: {error}") from None


def load_params(path: Path) -> Weights:
    """A network's weights in float32. Its 8-bit tables stay so, beside their scales, in a quarter of the memory."""
    return {name: x if x.dtype == np.int8 else np.asarray(x, np.float32) for name, x in load_weights(path).items()}


def dequantized(weights: Mapping[str, np.ndarray]) -> Weights:
    """The weights with their 8-bit tables in float32."""
    expanded = dict(weights)
    for name in [name for name, value in weights.items() if value.dtype == np.int8]:
        expanded[name] = expanded[name] * expanded.pop(_scales_of(name))
    return expanded


def _scales_of(table: str) -> str:
    return f"{table.removesuffix('.embedding')}.scales"
