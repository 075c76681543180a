"""The graph attention layer of HGAT-CP: equations 3 to 5, on dense blocks of receivers and senders."""

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxgraph_sts.nn.layers import IMPOSSIBLE, Dense, FeedForward, dropout, split_key

LEAKY_SLOPE = 0.2


class GraphAttention(nnx.Module):
    def __init__(self, width: int, heads: int, edge_width: int, *, rngs: nnx.Rngs) -> None:
        matrix, vector = nnx.initializers.lecun_normal(), nnx.initializers.normal(0.05)
        self.w_i = nnx.Param(matrix(rngs.params(), (width, width)))
        self.w_j = nnx.Param(matrix(rngs.params(), (width, width)))
        self.w_q = Dense(
            width, width, use_bias=False, kernel_init=nnx.initializers.normal(0.2 * width**-0.5), rngs=rngs
        )
        # Each head's vector a, in the three parts that meet W_i h_i, W_j h_j and E_ij.
        self.a_i = nnx.Param(vector(rngs.params(), (heads, width // heads)))
        self.a_j = nnx.Param(vector(rngs.params(), (heads, width // heads)))
        self.a_e = nnx.Param(vector(rngs.params(), (heads, edge_width)))

    def scores(
        self,
        h_i: Float[Array, "pairs receivers width"],
        h_j: Float[Array, "pairs senders width"],
        e_ij: Float[Array, "pairs senders edge_width"],
    ) -> Float[Array, "pairs heads receivers senders"]:
        """Equation 3: F = LeakyReLU(a . [W_i h_i; W_j h_j; E_ij]).

        Within one step, an edge's type and tag follow from its sender, so E_ij has no receiver axis.
        """

        def part(a: nnx.Param, w: nnx.Param, h: Array) -> Array:
            # Taking a . W first costs `heads` products a node where W h would cost `width`.
            folded = (w[...].reshape(-1, *a.shape) * a[...][None]).sum(2)
            return jnp.einsum("pnd,dk->pkn", h, folded)

        from_senders = part(self.a_j, self.w_j, h_j) + jnp.einsum("pse,ke->pks", e_ij, self.a_e[...])
        return jax.nn.leaky_relu(part(self.a_i, self.w_i, h_i)[..., None] + from_senders[:, :, None], LEAKY_SLOPE)

    def __call__(
        self,
        h_i: Float[Array, "pairs receivers width"],
        h_j: Float[Array, "pairs senders width"],
        e_ij: Float[Array, "pairs senders edge_width"],
        linked: Bool[Array, "pairs receivers senders"],
    ) -> Float[Array, "pairs receivers width"]:
        """Equations 4 and 5: the heads' ELU(sum_j alpha_ij W_q h_j), side by side."""
        alpha = jax.nn.softmax(jnp.where(linked[:, None], self.scores(h_i, h_j, e_ij), IMPOSSIBLE)) * linked[:, None]
        values = self.w_q(h_j).reshape(*h_j.shape[:2], alpha.shape[1], -1)
        return jax.nn.elu(jnp.einsum("pkrs,pskd->prkd", alpha, values)).reshape(h_i.shape)


class PropagationStep(nnx.Module):
    """Attention with a residual, then a feed-forward block with LayerNorm. A node with no edge stays as it is."""

    def __init__(self, width: int, heads: int, edge_width: int, hidden: int, rate: float, *, rngs: nnx.Rngs) -> None:
        self.attention = GraphAttention(width, heads, edge_width, rngs=rngs)
        self.feed_forward = FeedForward(width, hidden, jax.nn.relu, rngs=rngs)
        # A new step changes its nodes only a little, so that training starts from the encoder's own geometry.
        self.feed_forward.contract.kernel[...] *= 0.2
        self.norm = nnx.LayerNorm(width, rngs=rngs)
        self.rate = rate

    def __call__(
        self,
        h_i: Float[Array, "pairs receivers width"],
        h_j: Float[Array, "pairs senders width"],
        e_ij: Float[Array, "pairs senders edge_width"],
        linked: Bool[Array, "pairs receivers senders"],
        key: PRNGKeyArray | None = None,
    ) -> Float[Array, "pairs receivers width"]:
        # A pair's nodes share their dropout masks, so that noise is not read as a difference between its sentences.
        keys = split_key(key, 2)
        h = h_i + dropout(self.attention(h_i, h_j, e_ij, linked), self.rate, keys[0], shared_axis=1)
        h = self.norm(h + dropout(self.feed_forward(h), self.rate, keys[1], shared_axis=1))
        return jnp.where(linked.any(2, keepdims=True), h, h_i)
