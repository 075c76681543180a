"""What lets one pure function run in NumPy and in JAX: its parameters, and the namespace of its arrays.

A function reads `params.layer.kernel[...]`. That works on `Params` and on the Flax module that trains those weights.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from jaxgraph_sts.nn import numpy_backend

Array = Any
"""An array of NumPy or of JAX. Naming JAX's type would import it."""
Key = Any
"""A JAX random key, or None for no dropout."""


class Params:
    """Weights as nested attributes, from names such as "blocks.0.norm.scale". One that is absent reads as None."""

    def __init__(self, config: Any, arrays: Mapping[str, Array]) -> None:
        self.config, self.arrays = config, arrays
        groups: dict[str, dict[str, Array]] = {}
        for name, value in arrays.items():
            first, _, rest = name.partition(".")
            if rest:
                groups.setdefault(first, {})[rest] = value
            else:
                setattr(self, first, value)
        vars(self).update({name: Params(None, group) for name, group in groups.items()})

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return None

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    def __iter__(self) -> Iterator[Any]:
        """The numbered layers of a list."""
        return (self[str(number)] for number in range(sum(map(str.isdecimal, vars(self)))))


def namespace(x: Array) -> Any:
    """The operations for arrays of the kind of `x`: NumPy's or `jax.numpy`'s, and the few that only one of them has."""
    if isinstance(x, np.ndarray):
        return numpy_backend.OPERATIONS
    from jaxgraph_sts.nn import jax_backend

    return jax_backend.OPERATIONS
