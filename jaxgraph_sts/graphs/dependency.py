"""The graphs of GCN, R-GCN and GMN: words joined by their dependencies. It can be jitted."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import jraph
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxgraph_sts.graphs.batches import by_text
from jaxgraph_sts.graphs.blocks import Blocks
from jaxgraph_sts.graphs.schema import PADDING, Edges, Nodes
from jaxgraph_sts.syntax.arrays import ParseArrays
from jaxgraph_sts.syntax.labels import RELATIONS
from jaxgraph_sts.text.lexemes import identity_of

LOOP = 2 * len(RELATIONS)
"""The type of a word's edge to itself. Below it come each relation towards the head, then each away from it."""
EDGE_TYPE_COUNT = LOOP + 1
STOP_WORD_SLOTS = 512


class WordEdges(NamedTuple):
    """Dependency graphs as dense blocks. Padding, and a word that is left out, has `PADDING` as tag and edge types."""

    tags: Int[Array, "*texts words"]
    types: Int[Array, "*texts receivers senders"]


def stop_word_identities() -> Int[np.ndarray, " slots"]:
    """The identities of scikit-learn's English stop words, padded to `STOP_WORD_SLOTS`.

    Its numbers are left out, since they share their identities with the digits.
    """
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    numbers = {identity_of(str(number)) for number in range(101)}
    identities = sorted({identity_of(word) for word in ENGLISH_STOP_WORDS} - numbers)
    return np.pad(np.array(identities, np.int32), (0, STOP_WORD_SLOTS - len(identities)), constant_values=PADDING)


def dependency_graphs(
    parses: ParseArrays,
    vectors: Float[Array | np.ndarray, "pairs 2 words width"],
    dropped: Bool[Array | np.ndarray, "pairs 2 words"] | None = None,
) -> jraph.GraphsTuple:
    """Dependency graphs: one for each text, so that graphs 2k and 2k + 1 are a pair.

    Each word has an edge to its head, one from it, and a loop. A node's type is its part of speech.

    Args:
        parses: A `PairBatch`'s parses, whose batch axes are [pairs, 2].
        vectors: The nodes' vectors, such as a `PairBatch`'s.
        dropped: Words to leave out. Their dependents go to the nearest ancestor that stays, and a root always stays.

    Returns:
        The texts' graphs with `Nodes` and `Edges`, and then jraph's padding.
    """
    return dependency_blocks(parses, vectors, dropped).graphs_tuple()


def dependency_blocks(
    parses: ParseArrays,
    vectors: Float[Array | np.ndarray, "pairs 2 words width"],
    dropped: Bool[Array | np.ndarray, "pairs 2 words"] | None = None,
) -> Blocks:
    """`dependency_graphs` as blocks, in which each word keeps its place."""
    dropped = jnp.zeros(vectors.shape[:3], bool) if dropped is None else dropped
    tags, types, senders, receivers = jax.vmap(_text_graph)(*jax.tree.map(by_text, (parses, dropped)))
    return Blocks(Nodes(tags, jnp.asarray(by_text(vectors), jnp.float32)), Edges(types), senders, receivers)


def _text_graph(parse: ParseArrays, dropped: Bool[Array, " words"]) -> tuple[Int[Array, " _"], ...]:
    """The words' tags, and the types, senders and receivers of the edges."""
    heads, relations = jnp.asarray(parse.heads), jnp.asarray(parse.relations)
    words = jnp.arange(len(heads))
    kept = (words < parse.length) & (~dropped | (heads == words))
    nearest = jnp.where(kept, words, heads)
    for _ in range((len(words) - 1).bit_length()):
        nearest = nearest[nearest]
    parents = nearest[heads]
    has_parent = kept & kept[parents] & (parents != words)
    types = jnp.concatenate([relations, len(RELATIONS) + relations, jnp.full_like(words, LOOP)])
    types = jnp.where(jnp.concatenate([has_parent, has_parent, kept]), types, PADDING)
    senders, receivers = jnp.concatenate([words, parents, words]), jnp.concatenate([parents, words, words])
    return jnp.where(kept, parse.tags, PADDING), types, senders, receivers
