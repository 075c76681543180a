"""The check's last layers, for the task "equivalent": what each word costs if the other text does not cover it.

Texts 2k and 2k + 1 are a pair. No cost is negative, so two changes never cancel.
"""

from dataclasses import dataclass
from typing import Any

from jaxtyping import Float

from jaxgraph_sts.graphs.word_graph import Graphs, WordNodes
from jaxgraph_sts.models.comparison import (
    Comparison,
    Matrix,
    States,
    equal,
    other_text,
    products,
    relational_layer,
    soft_links,
    word_inputs,
)
from jaxgraph_sts.nn.backend import Array, Key, namespace
from jaxgraph_sts.nn.functional import dense, dropout, l2_normalize, pair_dropout, rms_norm, split_key

COVERAGE_FEATURES = ("share of its repeats", "left over", "like the rest", "rests alike", "own rest", "other's rest")
LINK_TERMS = ("meaning", "polarity", "identity", "first link", "role")
# Adam moves every weight at about one pace, which would be too slow for the few that scale whole scores.
_GAIN = 4.0


@dataclass(frozen=True)
class CoverageConfig:
    """The sizes of the coverage layers."""

    width: int = 96
    hidden: int = 128
    learned_width: int = 32
    layers: int = 2
    dropout: float = 0.1


def word_costs(
    params: Any, config: CoverageConfig, compared: Comparison, graphs: Graphs, key: Key = None
) -> Float[Array, "texts words"]:
    """Each word's cost, from the check's states and further rounds of alignment and of messages along the tree."""
    xp, nodes, rate = namespace(compared.links), graphs.nodes, config.dropout
    input_key, *keys = split_key(key, 1 + 2 * config.layers)
    inputs = xp.concatenate([word_inputs(params, compared.words), compared.read, compared.states], axis=2)
    h = dense(params.word, pair_dropout(inputs, rate, input_key))
    h += dense(params.agreement, xp.concatenate([compared.features, coverage_features(compared, nodes)], axis=2))
    terms = *compared.similarities, compared.links, equal(nodes.roles)
    for number, (across, along) in enumerate(zip(params.across, params.along, strict=True)):
        h = alignment_layer(across, h, terms, nodes, rate, keys[2 * number])
        h = relational_layer(along, h, graphs, rate, keys[2 * number + 1])
    costs = _GAIN * dense(params.cost, rms_norm(params.norm, h))[..., 0]
    return xp.logaddexp(0, costs) * nodes.is_word.astype(h.dtype)


def coverage_features(compared: Comparison, nodes: WordNodes) -> Float[Array, "texts words features"]:
    """The `COVERAGE_FEATURES`. A text's rest is the sum of its words that the other lacks, as in a reworded phrase."""
    xp, words, identity = namespace(compared.links), compared.words, compared.similarities.identity
    is_word = nodes.is_word.astype(identity.dtype)
    identity = identity * is_word[:, :, None] * other_text(is_word)[:, None, :]
    there = xp.row_sum(identity)
    here = xp.row_dot(identity, other_text(there)[:, None, :]) / xp.maximum(there, 1)
    share = xp.minimum(there / xp.maximum(here, 1), 1)
    left_over = (1 - share) * is_word
    rest = ((left_over * words.norms)[:, None, :] @ words.meanings)[:, 0]
    size, direction = xp.log1p(xp.sqrt(xp.row_dot(rest, rest) + 1e-6)), l2_normalize(rest)
    like_rest = (words.meanings @ other_text(direction)[..., None])[..., 0]
    of_text = xp.row_dot(direction, other_text(direction)), size, other_text(size)
    return xp.stack([share, left_over, like_rest * left_over, *(x[:, None] * is_word for x in of_text)], axis=2)


def alignment_layer(
    params: Any, h: States, terms: tuple[Matrix, ...], nodes: WordNodes, rate: float, key: Key
) -> States:
    """h_i += W_2 ReLU(W_1 [x_i; x_i - p_i; x_i p_i] + W_t t_i + W_r [r; r']), where x is h after RMSNorm.

    p_i is the word's partner, and t_i its `LINK_TERMS` with it. r and r' are what each text has without a partner.
    """
    xp, x = namespace(h), rms_norm(params.norm, h)
    is_word = nodes.is_word.astype(x.dtype)
    weights = _GAIN * params.term_weights[...]
    context = dense(params.context, x)
    scores = products(context) * (2 / context.shape[2]) - weights[-1]
    for k, term in enumerate(terms):
        scores += weights[k] * term
    links = soft_links(scores, is_word[:, :, None] * other_text(is_word)[:, None, :])
    # A step of Sinkhorn's: no word can stand for two, so a repeat is left over.
    links = links / xp.maximum(links.sum(1, keepdims=True), 1)
    partners, linked = links @ other_text(x), xp.row_sum(links)
    alone = (1 - linked) * is_word
    rest = (alone[:, None, :] @ x)[:, 0] * xp.rsqrt(1 + xp.row_sum(alone))[:, None]
    hidden = dense(params.compare, xp.concatenate([x, x - partners, x * partners], axis=2))
    hidden += dense(params.terms, xp.stack([linked, *(xp.row_dot(links, term) for term in terms)], axis=2))
    hidden += dense(params.rests, xp.concatenate([rest, other_text(rest)], axis=1))[:, None]
    return h + dense(params.contract, dropout(xp.relu(hidden), rate, key, shared_axis=1))


def pair_costs(costs: Float[Array, "texts words"]) -> Float[Array, " pairs"]:
    """The sum over both texts' words."""
    return costs.reshape(len(costs) // 2, -1).sum(1)
