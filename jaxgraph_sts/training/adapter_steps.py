"""Training of the adapter over a frozen transformer's vectors, on groups of one meaning."""

from collections.abc import Iterable

import numpy as np
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxgraph_sts.models.modules import Adapter
from jaxgraph_sts.models.two_stage import adapter
from jaxgraph_sts.training.loop import Objective, Step, fit
from jaxgraph_sts.training.losses import anchored_group_loss


def trained_adapter(
    start: Adapter,
    batches: Iterable[tuple[Float[np.ndarray, "texts inputs"], Int[np.ndarray, " grouped"]]],
    steps: int,
    rate: optax.Schedule,
    anchor: float,
) -> Adapter:
    """The adapter after training. A batch's first texts are in groups, and `anchor` holds all of them in place."""

    def loss(trained: Adapter, batch: tuple[Array, Array], key: PRNGKeyArray) -> Float[Array, ""]:
        inputs, groups = batch
        return anchored_group_loss(adapter(trained, inputs), groups, adapter(start, inputs), anchor)

    return fit(start, Objective(loss, lambda *_: map(Step, batches), steps), optax.adam(rate))[0]
