"""The graphs of GCN, R-GCN and GMN: words joined by their dependencies. It can be jitted."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from jaxgraph_sts.graphs.schema import PADDING
from jaxgraph_sts.syntax.arrays import ParseArrays
from jaxgraph_sts.syntax.labels import RELATIONS
from jaxgraph_sts.vocabulary.lexemes import identity_of

LOOP = 2 * len(RELATIONS)
"""The type of a word's edge to itself. Below it come each relation towards the head, then each away from it."""
EDGE_TYPES = LOOP + 1
STOP_WORD_SLOTS = 512


class WordEdges(NamedTuple):
    """Dense blocks. A word that is left out, like padding, has the tag and the edge types `PADDING`."""

    tags: Int[Array, "*texts words"]
    types: Int[Array, "*texts receivers senders"]


def stop_word_identities() -> Int[np.ndarray, " slots"]:
    """scikit-learn's English list, less its numbers, which share their identities with the digits."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    numbers = {identity_of(str(number)) for number in range(101)}
    identities = sorted({identity_of(word) for word in ENGLISH_STOP_WORDS} - numbers)
    return np.pad(np.array(identities, np.int32), (0, STOP_WORD_SLOTS - len(identities)), constant_values=PADDING)


def word_edges(parse: ParseArrays, dropped: Bool[Array, " words"]) -> WordEdges:
    """One text. The dependents of a dropped word go to its nearest ancestor that stays, and a root always stays."""
    heads, relations = jnp.asarray(parse.heads), jnp.asarray(parse.relations)
    words = jnp.arange(len(heads))
    kept = (words < parse.length) & (~dropped | (heads == words))
    nearest = jnp.where(kept, words, heads)
    for _ in range((len(words) - 1).bit_length()):
        nearest = nearest[nearest]
    is_head_of = nearest[heads][None, :] == words[:, None]
    types = jnp.where(is_head_of.T, len(RELATIONS) + relations[:, None], PADDING)
    types = jnp.where(words[:, None] == words[None, :], LOOP, jnp.where(is_head_of, relations[None, :], types))
    return WordEdges(jnp.where(kept, parse.tags, PADDING), jnp.where(kept[:, None] & kept[None, :], types, PADDING))
