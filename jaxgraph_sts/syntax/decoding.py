"""From scores to trees. Each function takes one row of words."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxgraph_sts.nn.layers import MASKED_LOGIT


def decode_heads(scores: Float[Array, "words words"], sentence_ids: Int[Array, " words"]) -> Int[Array, " words"]:
    """Each word's head, from `scores[dependent, head]`. Each sentence's one root, and padding, point at themselves.

    Every word takes its best head. Then, while there is a cycle, the word on it that loses least moves to a head that
    reaches the root. Arcs may cross. Sentence id 0 is padding.
    """
    positions = jnp.arange(len(scores))
    real, together = sentence_ids > 0, sentence_ids[:, None] == sentence_ids[None, :]
    scores = jax.nn.log_softmax(jnp.where(together, scores, MASKED_LOGIT))
    roots = jnp.where(real, jnp.argmax(jnp.where(together, jnp.diagonal(scores)[None, :], -jnp.inf), 1), positions)
    scores = jnp.where(together & (positions[:, None] != positions[None, :]), scores, -jnp.inf)

    def far_ancestors(heads: Array) -> Array:
        """Each word's ancestor after at least as many steps as there are words: the root, or a word on a cycle."""
        for _ in range((len(heads) - 1).bit_length()):
            heads = heads[heads]
        return heads

    def open_a_cycle(state: tuple[Array, Array]) -> tuple[Array, Array]:
        heads, ancestors = state
        rooted = ancestors == roots
        on_cycle = (ancestors[:, None] == positions[None, :]).any(0) & ~rooted
        allowed = jnp.where(rooted[None, :], scores, -jnp.inf)
        word = jnp.argmax(jnp.where(on_cycle, allowed.max(1) - scores[positions, heads], -jnp.inf))
        heads = heads.at[word].set(jnp.where(allowed[word].max() > -jnp.inf, jnp.argmax(allowed[word]), roots[word]))
        return heads, far_ancestors(heads)

    heads = jnp.where(positions != roots, jnp.argmax(scores, 1), positions)
    state = (heads, far_ancestors(heads))
    return jax.lax.while_loop(lambda state: (state[1] != roots).any(), open_a_cycle, state)[0]


def greedy_heads(scores: Float[Array, "words words"], sentence_ids: Int[Array, " words"]) -> Int[Array, " words"]:
    """Each word's best head in its sentence. It has no loop, and may give a cycle or several roots."""
    best = jnp.where(sentence_ids[:, None] == sentence_ids[None, :], scores, MASKED_LOGIT).argmax(1)
    return jnp.where(sentence_ids > 0, best, jnp.arange(len(scores)))


def decode_brackets(
    scores: Float[Array, "words words"], length: Int[Array, ""]
) -> tuple[Int[Array, " spans"], Int[Array, " spans"], Bool[Array, " spans"]]:
    """The set of non-crossing spans with the greatest sum of `scores[first word, last word]`.

    Returns the first word, the last word and whether it is a phrase, for the 2n spans of a binary tree: each word
    alone, then the span that splits after each word. The whole sentence is always a phrase.
    """
    positions = jnp.arange(len(scores))
    firsts, lasts = _binary_spans(_best_splits(jax.nn.relu(scores)), length)
    exists = jnp.concatenate([positions < length, positions < length - 1])
    firsts, lasts = jnp.concatenate([positions, firsts]), jnp.concatenate([positions, lasts])
    whole = (firsts == 0) & (lasts == length - 1)
    return firsts, lasts, exists & (whole | (scores[firsts, lasts] > 0))


def _best_splits(gains: Float[Array, "words words"]) -> Int[Array, "extent first"]:
    """CKY. For the span from `first` to `first + extent`, the extent of its left child in its best tree."""
    size = len(gains)
    positions = jnp.arange(size)
    gains = gains[positions[None, :], jnp.minimum(positions[None, :] + positions[:, None], size - 1)]

    # The chart is kept twice, so that a step reads slices and gathers nothing: `left[k, i]` is the span of extent k
    # that starts at i, and `right[k, i]` is the sibling that completes it to the current extent.
    def widen(charts: tuple[Array, Array], extent: Array) -> tuple[tuple[Array, Array], Array]:
        left, right = charts
        totals = left + right
        children = totals.max(0)
        best = children + gains[extent]
        right = jnp.roll(jnp.concatenate([best[None], right[:-1]]), -1, axis=1)
        # This is argmax, which XLA would not vectorise.
        split = jnp.where(totals >= children[None], positions[:, None], size).min(0) % size
        return (left.at[extent].set(best), right), split

    words = jnp.full((size, size), -jnp.inf).at[0].set(gains[0])
    _, splits = jax.lax.scan(widen, (words, jnp.roll(words, -1, axis=1)), positions[1:])
    return jnp.concatenate([jnp.zeros((1, size), splits.dtype), splits])


def _binary_spans(
    splits: Int[Array, "extent first"], length: Int[Array, ""]
) -> tuple[Int[Array, " words"], Int[Array, " words"]]:
    """The first and last word of the span that splits after each word, found by walking down from the root."""
    gaps = jnp.arange(len(splits))

    def split_of(span: tuple[Array, Array]) -> Array:
        first, last = span
        return jnp.where(gaps < length - 1, first + splits[last - first, first], gaps)

    def descend(span: tuple[Array, Array]) -> tuple[Array, Array]:
        split = split_of(span)
        return jnp.where(gaps > split, split + 1, span[0]), jnp.where(gaps < split, split, span[1])

    whole = jnp.zeros_like(gaps), jnp.full_like(gaps, jnp.maximum(length - 1, 0))
    return jax.lax.while_loop(lambda span: (split_of(span) != gaps).any(), descend, whole)
