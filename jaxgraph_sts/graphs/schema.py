"""The node types, edge types and meta-paths of HGAT-CP, and where each node sits in a pair's graph."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import jax
import jax.numpy as jnp
import jraph
from jaxtyping import Array, Float, Int

PADDING = -1
"""The type of an unused node or edge slot."""


class NodeType(IntEnum):
    SENTENCE = 0
    NP = 1
    VP = 2
    PHRASE = 3
    WORD = 4


class EdgeType(IntEnum):
    WORD_PHRASE = 0
    PHRASE_PHRASE = 1
    NP_NP = 2
    VP_VP = 3
    PHRASE_SENTENCE = 4
    WORD_SENTENCE = 5
    SENTENCE_SENTENCE = 6


MetaPaths = frozenset[EdgeType]
WS: MetaPaths = frozenset({EdgeType.WORD_SENTENCE, EdgeType.SENTENCE_SENTENCE})
CP: MetaPaths = WS | {EdgeType.WORD_PHRASE, EdgeType.PHRASE_PHRASE, EdgeType.PHRASE_SENTENCE}
NPVP: MetaPaths = CP | {EdgeType.NP_NP, EdgeType.VP_VP}


class Nodes(NamedTuple):
    types: Int[Array, " nodes"]
    depths: Int[Array, " nodes"]
    """A phrase's layer, from 1 under the sentence. Other nodes have 0."""
    vectors: Float[Array, "nodes width"]


class Edges(NamedTuple):
    types: Int[Array, " edges"]
    tags: Int[Array, " edges"]
    """The sender's Penn tag or phrase label, as an index into `EDGE_TAGS`."""


@jax.tree_util.register_static
@dataclass(frozen=True)
class Layout:
    """The slots that each sentence has, which a `GraphsTuple` carries as its globals.

    A pair's nodes are its sentences, NPs, VPs, other phrases and words, in that order, with sentence A in the even
    places and B in the odd ones. So every kind of node is one slice, and a batch reshapes to dense blocks for free.
    """

    word_slots: int
    phrase_slots: int
    """Not counting the NP and the VP."""

    @property
    def size(self) -> int:
        return 2 * (3 + self.phrase_slots + self.word_slots)

    @property
    def sentences(self) -> slice:
        return slice(0, 2)

    @property
    def np_and_vp(self) -> slice:
        return slice(2, 6)

    @property
    def phrases(self) -> slice:
        return slice(2, self.words.start)

    @property
    def words(self) -> slice:
        return slice(self.size - 2 * self.word_slots, self.size)


def keep_paths(graphs: jraph.GraphsTuple, paths: MetaPaths) -> jraph.GraphsTuple:
    """The meta-path mask: every edge off the paths becomes padding."""
    kept = jnp.isin(graphs.edges.types, jnp.array(sorted(paths), jnp.int32))
    return graphs._replace(edges=graphs.edges._replace(types=jnp.where(kept, graphs.edges.types, PADDING)))


def dense_edges(graphs: jraph.GraphsTuple) -> Edges:
    """Each pair's edges as matrices of shape [pairs, receivers, senders]."""
    size, pairs = graphs.globals.size, len(graphs.n_node)
    places = jnp.where(
        graphs.edges.types == PADDING, pairs * size * size, graphs.receivers * size + graphs.senders % size
    )
    empty = jnp.full(pairs * size * size, PADDING)
    return Edges(*(empty.at[places].set(values, mode="drop").reshape(pairs, size, size) for values in graphs.edges))
