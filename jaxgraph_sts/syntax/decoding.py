"""From scores to trees. A function that loops takes one row of words."""

from jaxtyping import Bool, Float, Int

from jaxgraph_sts.nn.backend import Array, namespace
from jaxgraph_sts.nn.functional import MASKED_LOGIT


def decode_heads(scores: Float[Array, "words words"], sentence_ids: Int[Array, " words"]) -> Int[Array, " words"]:
    """Each word's head, from `scores[dependent, head]`. Each sentence's one root, and padding, point at themselves.

    Every word takes its best head. Then, while there is a cycle, the word on it that loses least moves to a head that
    reaches the root. Arcs may cross. Sentence id 0 is padding.
    """
    xp = namespace(scores)
    positions = xp.arange(len(scores))
    real, together = sentence_ids > 0, sentence_ids[:, None] == sentence_ids[None, :]
    scores = xp.log_softmax(xp.where(together, scores, MASKED_LOGIT))
    roots = xp.where(real, xp.argmax(xp.where(together, xp.diagonal(scores)[None, :], -xp.inf), 1), positions)
    scores = xp.where(together & (positions[:, None] != positions[None, :]), scores, -xp.inf)

    def far_ancestors(heads: Array) -> Array:
        """Each word's ancestor after at least as many steps as there are words: the root, or a word on a cycle."""
        for _ in range((len(heads) - 1).bit_length()):
            heads = heads[heads]
        return heads

    def open_a_cycle(state: tuple[Array, Array]) -> tuple[Array, Array]:
        heads, ancestors = state
        rooted = ancestors == roots
        on_cycle = (ancestors[:, None] == positions[None, :]).any(0) & ~rooted
        allowed = xp.where(rooted[None, :], scores, -xp.inf)
        word = xp.argmax(xp.where(on_cycle, allowed.max(1), -xp.inf) - xp.where(on_cycle, scores[positions, heads], 0))
        heads = xp.with_row(heads, word, xp.where(allowed[word].max() > -xp.inf, xp.argmax(allowed[word]), roots[word]))
        return heads, far_ancestors(heads)

    heads = xp.where(positions != roots, xp.argmax(scores, 1), positions)
    state = (heads, far_ancestors(heads))
    return xp.while_loop(lambda state: (state[1] != roots).any(), open_a_cycle, state)[0]


def greedy_heads(
    scores: Float[Array, "*rows words words"], sentence_ids: Int[Array, "*rows words"]
) -> Int[Array, "*rows words"]:
    """Each word's best head in its sentence. It has no loop, and may give a cycle or several roots."""
    xp = namespace(scores)
    best = xp.where(sentence_ids[..., :, None] == sentence_ids[..., None, :], scores, MASKED_LOGIT).argmax(-1)
    return xp.where(sentence_ids > 0, best, xp.broadcast_to(xp.arange(best.shape[-1]), best.shape))


def decode_brackets(
    scores: Float[Array, "words words"], length: Int[Array, ""]
) -> tuple[Int[Array, " spans"], Int[Array, " spans"], Bool[Array, " spans"]]:
    """The set of non-crossing spans with the greatest sum of `scores[first word, last word]`.

    Returns the first word, the last word and whether it is a phrase, for the 2n spans of a binary tree: each word
    alone, then the span that splits after each word. The whole sentence is always a phrase.
    """
    xp = namespace(scores)
    positions = xp.arange(len(scores))
    firsts, lasts = _binary_spans(_best_splits(xp.relu(scores)), length)
    exists = xp.concatenate([positions < length, positions < length - 1])
    firsts, lasts = xp.concatenate([positions, firsts]), xp.concatenate([positions, lasts])
    whole = (firsts == 0) & (lasts == length - 1)
    return firsts, lasts, exists & (whole | (scores[firsts, lasts] > 0))


def _best_splits(gains: Float[Array, "words words"]) -> Int[Array, "extent first"]:
    """CKY. For the span from `first` to `first + extent`, the extent of its left child in its best tree."""
    xp, size = namespace(gains), len(gains)
    positions = xp.arange(size)
    gains = gains[positions[None, :], xp.minimum(positions[None, :] + positions[:, None], size - 1)]

    # The chart is kept twice, so that a step reads slices and gathers nothing: `left[k, i]` is the span of extent k
    # that starts at i, and `right[k, i]` is the sibling that completes it to the current extent.
    def widen(charts: tuple[Array, Array], extent: Array) -> tuple[tuple[Array, Array], Array]:
        left, right = charts
        totals = left + right
        children = totals.max(0)
        best = children + gains[extent]
        right = xp.roll(xp.concatenate([best[None], right[:-1]]), -1, axis=1)
        # This is argmax, which XLA would not vectorise.
        split = xp.where(totals >= children[None], positions[:, None], size).min(0) % size
        return (xp.with_row(left, extent, best), right), split

    words = xp.where(positions[:, None] == 0, gains[:1], -xp.inf)
    _, splits = xp.scan(widen, (words, xp.roll(words, -1, axis=1)), positions[1:])
    return xp.concatenate([xp.zeros((1, size), splits.dtype), splits])


def _binary_spans(
    splits: Int[Array, "extent first"], length: Int[Array, ""]
) -> tuple[Int[Array, " words"], Int[Array, " words"]]:
    """The first and last word of the span that splits after each word, found by walking down from the root."""
    xp = namespace(splits)
    gaps = xp.arange(len(splits))

    def split_of(span: tuple[Array, Array]) -> Array:
        first, last = span
        return xp.where(gaps < length - 1, first + splits[last - first, first], gaps)

    def descend(span: tuple[Array, Array]) -> tuple[Array, Array]:
        split = split_of(span)
        return xp.where(gaps > split, split + 1, span[0]), xp.where(gaps < split, split, span[1])

    whole = xp.zeros_like(gaps), xp.full_like(gaps, xp.maximum(length - 1, 0))
    return xp.while_loop(lambda span: (split_of(span) != gaps).any(), descend, whole)
