"""The head that compares two vectors: equations 6 to 10."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from jaxgraph_sts.data.pairs import Task
from jaxgraph_sts.nn.layers import Dense


class PairHead(nnx.Module):
    """Equations 6 and 7 cannot tell A from B, which entailment has to: `ordered` adds a term in h_L - h_R."""

    def __init__(self, width: int, hidden: int, outputs: int, *, ordered: bool, rngs: nnx.Rngs) -> None:
        self.w_times = Dense(width, hidden, rngs=rngs)
        self.w_plus = Dense(width, hidden, use_bias=False, rngs=rngs)
        self.w_order = Dense(width, hidden, use_bias=False, rngs=rngs) if ordered else None
        self.w_p = Dense(hidden, outputs, rngs=rngs)

    def __call__(
        self, h_l: Float[Array, "*batch width"], h_r: Float[Array, "*batch width"]
    ) -> Float[Array, "*batch outputs"]:
        """The logits of equation 9."""
        h_s = self.w_times(h_l * h_r) + self.w_plus(jnp.abs(h_l - h_r))
        if self.w_order is not None:
            h_s += self.w_order(h_l - h_r)
        return self.w_p(jax.nn.sigmoid(h_s))


def expected_score(probabilities: Float[Array, "pairs values"], task: Task) -> Float[Array, " pairs"]:
    """Equation 10. It takes NumPy arrays too."""
    return probabilities @ np.array(task.values, np.float32)
