"""The graph attention layer of HGAT-CP: equations 3 to 5.

It is written over edges, as the paper has it. Its `dense_` methods give the same from adjacency matrices.
"""

import jax
import jax.numpy as jnp
import jraph
from flax import nnx
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxgraph_sts.nn.functional import MASKED_LOGIT, dropout, split_key
from jaxgraph_sts.nn.layers import Dense, FeedForward

LEAKY_SLOPE = 0.2
_FEW_RECEIVERS = 4


class GraphAttention(nnx.Module):
    """HGAT-CP's layer: multi-head attention over a node's neighbours, which also sees a vector for each edge.

    Args:
        width: Of the nodes' states, and of the messages.
        heads: How many share that width.
        edge_width: Of the edges' vectors.
        rngs: For the first weights.
    """

    def __init__(self, width: int, heads: int, edge_width: int, *, rngs: nnx.Rngs) -> None:
        matrix, vector = nnx.initializers.lecun_normal(), nnx.initializers.normal(0.05)
        self.w_i = nnx.Param(matrix(rngs.params(), (width, width)))
        self.w_j = nnx.Param(matrix(rngs.params(), (width, width)))
        small = nnx.initializers.normal(0.2 * width**-0.5)
        self.w_q = Dense(width, width, use_bias=False, kernel_init=small, rngs=rngs)
        # Each head's vector a, in the three parts that meet W_i h_i, W_j h_j and E_ij.
        self.a_i = nnx.Param(vector(rngs.params(), (heads, width // heads)))
        self.a_j = nnx.Param(vector(rngs.params(), (heads, width // heads)))
        self.a_e = nnx.Param(vector(rngs.params(), (heads, edge_width)))

    def __call__(
        self,
        h_i: Float[Array, "receiving width"],
        h_j: Float[Array, "sending width"],
        e_ij: Float[Array, "edges edge_width"],
        senders: Int[Array, " edges"],
        receivers: Int[Array, " edges"],
    ) -> Float[Array, "receiving width"]:
        """The message to each node of `h_i`. An edge whose receiver is past the last node is padding.

        F     = LeakyReLU(a . [W_i h_i; W_j h_j; E_ij])             equation 3
        alpha = softmax_j F                                         equation 4
        h'_i  = the heads' ELU(sum_j alpha W_q h_j), side by side   equation 5
        """
        f = (
            _scores(self.a_i, self.w_i, h_i)[receivers]
            + _scores(self.a_j, self.w_j, h_j)[senders]
            + e_ij @ self.a_e[...].T
        )
        alpha = jraph.segment_softmax(jax.nn.leaky_relu(f, LEAKY_SLOPE), receivers, len(h_i) + 1)
        values = self.w_q(h_j).reshape(len(h_j), alpha.shape[1], -1)
        return jax.nn.elu(jraph.segment_sum(alpha[..., None] * values[senders], receivers, len(h_i))).reshape(h_i.shape)

    def dense_weights(
        self,
        h_i: Float[Array, "pairs receivers width"],
        h_j: Float[Array, "pairs senders width"],
        e_ij: Float[Array, "pairs senders edge_width"],
        linked: Bool[Array, "pairs receivers senders"],
    ) -> Float[Array, "pairs heads receivers senders"]:
        """Equation 4's alpha, from adjacency matrices.

        Within a step, an edge's type and tag follow from its sender, so E_ij has no receiver axis.
        """
        from_senders = (_scores(self.a_j, self.w_j, h_j) + jnp.tensordot(e_ij, self.a_e[...].T, 1)).swapaxes(1, 2)
        f = _scores(self.a_i, self.w_i, h_i).swapaxes(1, 2)[..., None] + from_senders[:, :, None]
        f = jnp.where(linked[:, None], jax.nn.leaky_relu(f, LEAKY_SLOPE), MASKED_LOGIT)
        return jax.nn.softmax(f) * linked[:, None]

    def dense_messages(
        self, alpha: Float[Array, "pairs heads receivers senders"], h_j: Float[Array, "pairs senders width"]
    ) -> Float[Array, "pairs receivers width"]:
        """Equation 5, from `dense_weights`: the same messages as `__call__` gives."""
        (pairs, heads, receivers, senders), width = alpha.shape, h_j.shape[2]
        if _FEW_RECEIVERS * receivers <= senders:  # Summing first leaves W_q one product a receiver, not one a sender.
            sums = (alpha.reshape(pairs, -1, senders) @ h_j).reshape(pairs, heads, receivers, width)
            messages = jnp.einsum("pkrw,wkd->prkd", sums, self.w_q.kernel[...].reshape(width, heads, -1))
        else:
            messages = jnp.einsum("pkrs,pskd->prkd", alpha, self.w_q(h_j).reshape(pairs, senders, heads, -1))
        return jax.nn.elu(messages).reshape(pairs, receivers, width)


def _scores(a: nnx.Param, w: nnx.Param, h: Float[Array, "*nodes width"]) -> Float[Array, "*nodes heads"]:
    """Each head's a . W h. Taking a . W first costs `heads` products a node, where W h would cost `width`."""
    return jnp.tensordot(h, (w[...].reshape(-1, *a.shape) * a[...][None]).sum(2), 1)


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
        messages: Float[Array, "pairs receivers width"],
        has_edge: Bool[Array, "pairs receivers"],
        key: PRNGKeyArray | None = None,
    ) -> Float[Array, "pairs receivers width"]:
        """The nodes' new states, from the messages that `attention` gave."""
        # A pair's nodes share their dropout masks, so that noise is not read as a difference between its sentences.
        keys = split_key(key, 2)
        h = h_i + dropout(messages, self.rate, keys[0], shared_axis=1)
        h = self.norm(h + dropout(self.feed_forward(h), self.rate, keys[1], shared_axis=1))
        return jnp.where(has_edge[..., None], h, h_i)
