"""Attention across the two graphs of a pair, and how well each word's place agrees with its partner's.

Texts come in twos: 2k and 2k + 1 are a pair. A matrix has a text's words as rows and its twin's as columns.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, Int, Shaped

from jaxgraph_sts.graphs.word_graph import WordNodes
from jaxgraph_sts.nn.layers import MASKED_LOGIT, Dense

Matrix = Float[Array, "texts words words"]
PLACES = ("governor and role", "governor", "left neighbour", "right neighbour", "marker", "role")
"""The kinds of position that two words can have in common, so that each stands in the other's place."""
FEATURES = (
    *(f"partner's {x}" for x in ("meaning", "polarity", "identity", "role", "relation", "tag", "other marker")),
    *(f"best {x}" for x in ("meaning", "synonym", "antonym", "inverted dependency")),
    *("attention given", "attention received", "crossed links", "has a marker"),
    *(f"{x} with its {place}" for place in PLACES for x in ("partner", "other linked word", "unlinked word")),
)
"""The columns of `agreement_features`."""
# Adam moves every weight at about one pace, which would be too slow for the few that scale whole scores.
_GAIN = 5.0


class Similarities(NamedTuple):
    """How alike each word is to each word of the other text, out of context."""

    meaning: Matrix
    polarity: Matrix
    """A cosine that is near 1 for synonyms, and near -1 for antonyms."""
    identity: Matrix


def twin(x: Shaped[Array, "texts ..."]) -> Shaped[Array, "texts ..."]:
    """`x` with the two texts of each pair swapped."""
    return x.reshape(-1, 2, *x.shape[1:])[:, ::-1].reshape(x.shape)


def products(x: Float[Array, "texts words width"]) -> Matrix:
    """The dot product of each word's vector with that of each word of the other text."""
    pairs = x.reshape(len(x) // 2, 2, *x.shape[1:])
    one_way = jnp.einsum("pid,pjd->pij", pairs[:, 0], pairs[:, 1])
    return jnp.stack([one_way, one_way.swapaxes(1, 2)], axis=1).reshape(len(x), *one_way.shape[1:])


def equal(labels: Int[Array, "texts words"]) -> Matrix:
    """A matrix that is 1 where a word has the same label as a word of the other text, and else 0."""
    return (labels[:, :, None] == twin(labels)[:, None, :]).astype(jnp.float32)


def _at(matrix: Matrix, rows: Int[Array, "texts words"], columns: Int[Array, "texts words"]) -> Matrix:
    return jax.vmap(lambda m, r, c: m[r].T[c].T)(matrix, rows, columns)


def _neighbourhoods(links: Matrix, nodes: WordNodes) -> tuple[Matrix, Matrix, Matrix]:
    """For each two words, how strongly their governors, their left neighbours and their right ones are linked."""
    left = jnp.pad(links[:, :-1, :-1], ((0, 0), (1, 0), (1, 0))).at[:, 0, 0].set(1)
    right = jnp.pad(links[:, 1:, 1:], ((0, 0), (0, 1), (0, 1)))
    return _at(links, nodes.governors, twin(nodes.governors)), left, right


class CrossAttention(nnx.Module):
    """Attention from each word to the other text's words, or to nothing. Neighbours settle ties between repeats."""

    def __init__(self, width: int, *, rngs: nnx.Rngs) -> None:
        self.context = Dense(width, width // 2, use_bias=False, rngs=rngs)
        self.likeness_weights = nnx.Param(jnp.array([2.0, 0.3, 0.3, 0.0]))
        self.place_weights = nnx.Param(jnp.array([0.3, 0.3, 0.3, 0.1]))
        self.nothing = nnx.Param(jnp.array(0.8))

    def __call__(self, x: Float[Array, "texts words width"], similarities: Similarities, nodes: WordNodes) -> Matrix:
        """The attention weights, whose rows sum to at most 1."""
        real = nodes.is_word[:, :, None] & twin(nodes.is_word)[:, None, :]
        terms = similarities.meaning, similarities.identity, jnp.abs(similarities.polarity), similarities.polarity
        scores = _GAIN * (sum(self.likeness_weights[k] * term for k, term in enumerate(terms)) - self.nothing[...])
        scores += products(self.context(x)) * 2 / self.context.out_features
        first_guess = jax.lax.stop_gradient(jax.nn.sigmoid(scores - 1)) * real
        places = *_neighbourhoods(first_guess, nodes), equal(nodes.roles)
        scores += _GAIN * sum(self.place_weights[k] * place for k, place in enumerate(places))
        scores = jnp.where(real, scores, MASKED_LOGIT)
        top = jax.lax.stop_gradient(jnp.maximum(scores.max(2, keepdims=True), 0))
        weights = jnp.exp(scores - top)
        return weights / (weights.sum(2, keepdims=True) + jnp.exp(-top))


def best_match(similarities: Matrix, nodes: WordNodes) -> Float[Array, "texts words"]:
    """Each word's highest similarity to a word of the other text, and at least 0."""
    return jnp.where(twin(nodes.is_word)[:, None, :], similarities, 0).max(2, initial=0)


def agreement_features(
    links: Matrix, similarities: Similarities, nodes: WordNodes
) -> Float[Array, "texts words features"]:
    """For each word: how like its partner it is, whether they stand in the same place, and what else stands there."""
    fixed = jax.lax.stop_gradient(links)
    words = jnp.arange(links.shape[1])[None]
    governors, left, right = _neighbourhoods(fixed, nodes)
    same_role = equal(nodes.roles)
    has_marker = nodes.markers != words
    both_marked = has_marker[:, :, None] & twin(has_marker)[:, None, :]
    same_marker = both_marked * _at(jax.lax.stop_gradient(similarities.identity), nodes.markers, twin(nodes.markers))
    # The word's governor has become its partner's dependent.
    inverted = _at(fixed, nodes.governors, jnp.broadcast_to(words, has_marker.shape)) * (1 - fixed)
    inverted *= _at(fixed, jnp.broadcast_to(words, has_marker.shape), twin(nodes.governors))

    partner = *similarities, same_role, equal(nodes.relations), equal(nodes.tags), both_marked * (1 - same_marker)
    features = [(links * quality).sum(2) for quality in partner]
    features += [
        best_match(x, nodes) for x in (similarities.meaning, similarities.polarity, -similarities.polarity, inverted)
    ]
    features += [links.sum(2), jnp.minimum(twin(links.sum(1)), 2), _crossings(fixed), has_marker.astype(jnp.float32)]

    # In the word's own place there is its partner, a word with another partner, or a word without any.
    linked = twin(fixed.sum(2))[:, None, :]
    for place in (governors * same_role, governors, left, right, same_marker, same_role):
        occupants = place * (1 - fixed)
        features += [
            (links * place).sum(2),
            best_match(occupants * linked, nodes),
            best_match(occupants * (1 - linked), nodes),
        ]
    return jnp.stack(features, axis=2)


def _crossings(links: Matrix) -> Float[Array, "texts words"]:
    """On a log scale, how many other links a word's link crosses."""
    words = jnp.arange(links.shape[1], dtype=links.dtype)
    strength = links.sum(2)
    ends = (links * words[None, None, :]).sum(2) / (strength + 1e-3)
    order = jnp.sign(words[None, :, None] - words[None, None, :])
    crossed = jnp.clip(order * (ends[:, None, :] - ends[:, :, None]), 0, 1)
    return 0.5 * strength * jnp.log1p((crossed * strength[:, None, :]).sum(2))
