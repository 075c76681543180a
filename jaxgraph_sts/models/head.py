"""The heads that compare two vectors. HGAT-CP's is its equations 6 to 10."""

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxgraph_sts.nn.functional import MASKED_LOGIT, dropout, split_key
from jaxgraph_sts.nn.layers import Dense
from jaxgraph_sts.tasks import COSINE_GAIN, COSINE_MIDDLE, Task


def cosine(a: Float[Array, "*batch width"], b: Float[Array, "*batch width"]) -> Float[Array, "*batch"]:
    return (a * b).sum(-1) * jax.lax.rsqrt((a * a).sum(-1) * (b * b).sum(-1) + 1e-6)


class PairHead(nnx.Module):
    """HGAT-CP's head, which gives logits from two vectors. `extended` adds the one term that it lacks for the task.

    Entailment has a direction, which equations 6 and 7 cannot see, so NLI gets a term in h_L - h_R. The other tasks
    stay symmetric, and get the cosine added to their logits, so that they start from the encoder's own ranking.

    Args:
        width: Of the two vectors.
        hidden: Of the layer between them and the logits.
        task: One of a config's `tasks`.
        extended: Add that term.
        rngs: For the first weights.
    """

    def __init__(self, width: int, hidden: int, task: Task, *, extended: bool, rngs: nnx.Rngs) -> None:
        outputs, directed = len(task.values), task.name == "nli"
        self.w_times = Dense(width, hidden, rngs=rngs)
        self.w_plus = Dense(width, hidden, use_bias=False, rngs=rngs)
        self.w_p = Dense(hidden, outputs, rngs=rngs)
        self.w_order = Dense(width, hidden, use_bias=False, rngs=rngs) if extended and directed else None
        self.w_cosine = nnx.Param(jnp.linspace(-1, 1, outputs)) if extended and not directed else None

    def __call__(
        self, h_l: Float[Array, "*batch width"], h_r: Float[Array, "*batch width"]
    ) -> Float[Array, "*batch outputs"]:
        """The logits of equation 9."""
        h_s = self.w_times(h_l * h_r) + self.w_plus(jnp.abs(h_l - h_r))
        if self.w_order is not None:
            h_s += self.w_order(h_l - h_r)
        logits = self.w_p(jax.nn.sigmoid(h_s))
        if self.w_cosine is not None:
            logits += COSINE_GAIN * jnp.tensordot(cosine(h_l, h_r) - COSINE_MIDDLE, self.w_cosine[...], axes=0)
        return logits


class CosineHead(nnx.Module):
    """Logits that rise with the cosine. For two classes, their loss is binary cross-entropy on a scaled cosine."""

    def __init__(self, task: Task) -> None:
        self.scales = nnx.Param(jnp.linspace(-0.5, 0.5, len(task.values)))
        self.shifts = nnx.Param(jnp.zeros(len(task.values)))

    def __call__(self, a: Float[Array, "pairs width"], b: Float[Array, "pairs width"]) -> Float[Array, "pairs outputs"]:
        return COSINE_GAIN * (jnp.outer(cosine(a, b) - COSINE_MIDDLE, self.scales[...]) + self.shifts[...][None])


class MatchingHead(nnx.Module):
    """GMN's matching layers of 256, 128 and 1. Other tasks than duplicates have an output for each value."""

    def __init__(self, width: int, task: Task, rate: float, *, rngs: nnx.Rngs) -> None:
        self.directed, self.rate = task.name == "nli", rate
        self.hidden = nnx.List([Dense(3 * width, 256, rngs=rngs), Dense(256, 128, rngs=rngs)])
        self.output = Dense(128, 1 if task.name == "duplicate" else len(task.values), rngs=rngs)

    def __call__(
        self, a: Float[Array, "pairs width"], b: Float[Array, "pairs width"], key: PRNGKeyArray | None = None
    ) -> Float[Array, "pairs outputs"]:
        h = jnp.concatenate([a * b, jnp.abs(a - b), (a - b if self.directed else a + b) / 2], axis=1)
        for layer, layer_key in zip(self.hidden, split_key(key, 2), strict=True):
            h = dropout(jax.nn.leaky_relu(layer(h)), self.rate, layer_key)
        logits = self.output(h)
        # The softmax of (0, z) is the sigmoid of z.
        return jnp.pad(logits, ((0, 0), (1, 0))) if logits.shape[1] == 1 else logits


class PhraseComparison(nnx.Module):
    """Equations 6 and 7 as a message: it tells a phrase how it differs from its counterpart, which a sum cannot."""

    def __init__(self, width: int, *, rngs: nnx.Rngs) -> None:
        self.mix = Dense(2 * width, width, rngs=rngs)

    def __call__(
        self, h_i: Float[Array, "*batch width"], h_j: Float[Array, "*batch width"]
    ) -> Float[Array, "*batch width"]:
        return 0.5 * self.mix(jnp.concatenate([h_i * h_j, jnp.abs(h_i - h_j)], axis=-1))


class WordComparison(nnx.Module):
    """Attention of each word to the other sentence's, and a message about how it differs from what it finds.

    It is no part of HGAT-CP, whose sentences meet only at their NPs and VPs.
    """

    def __init__(self, width: int, *, rngs: nnx.Rngs) -> None:
        self.key = Dense(width, width, use_bias=False, kernel_init=lambda _, shape, dtype: jnp.eye(*shape), rngs=rngs)
        self.expand = Dense(3 * width, width, rngs=rngs)
        self.contract = Dense(width, width, rngs=rngs)

    def __call__(
        self, words: Float[Array, "pairs words width"], is_word: Bool[Array, "pairs words"]
    ) -> tuple[Float[Array, "pairs words width"], Float[Array, "pairs words words"]]:
        """The words' new states, and their attention. Those of sentence A are in the even places."""
        keys, side = self.key(words), jnp.arange(words.shape[1]) % 2
        across = is_word[:, None, :] & (side[:, None] != side[None, :])[None]
        scores = jnp.einsum("pid,pjd->pij", keys, keys) * words.shape[2] ** -0.5
        weights = jax.nn.softmax(jnp.where(across, scores, MASKED_LOGIT)) * across
        partners = weights @ words
        features = jnp.concatenate([words, words - partners, words * partners], axis=2)
        return words + self.contract(jax.nn.relu(self.expand(features))), weights
