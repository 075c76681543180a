"""What the nodes and edges of our `jraph.GraphsTuple`s hold.

Every graph of a batch has the same number of node slots and of edge slots, so its shapes are static and its nodes
reshape to dense blocks for free. An unused slot has the type `PADDING`. An unused edge runs from and to the index past
the last node, so segment operations, and with them `jraph.GraphNetwork`, pass no message along it.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import jax
import jax.numpy as jnp
import jraph
from jaxtyping import Array, Bool, Float, Int

from jaxgraph_sts.graphs.edges import PADDING, Edges


class NodeType(IntEnum):
    """The types of node in a constituency graph.

    Attributes:
        SENTENCE: A whole text.
        NP: Its first noun phrase in the top layer.
        VP: Its first verb phrase in the top layer.
        PHRASE: Any other phrase.
        WORD: A word.
    """

    SENTENCE = 0
    NP = 1
    VP = 2
    PHRASE = 3
    WORD = 4


class EdgeType(IntEnum):
    """The types of edge in a constituency graph, each named for its sender and then its receiver.

    Attributes:
        WORD_PHRASE: From a word to each phrase that holds it.
        PHRASE_PHRASE: From a phrase to its parent phrase.
        NP_NP: From each text's NP to the other's.
        VP_VP: From each text's VP to the other's.
        PHRASE_SENTENCE: From a phrase of the top layer to its sentence.
        WORD_SENTENCE: From a word to its sentence.
        SENTENCE_SENTENCE: From each sentence to the other.
    """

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
    """The `nodes` of our `jraph.GraphsTuple`s. An unused slot has the type `PADDING`.

    Attributes:
        types: A `NodeType` in a constituency graph, and an index into `UNIVERSAL_TAGS` in a dependency graph.
        vectors: Each node's vector.
        depths: In a constituency graph, a phrase's layer, from 1 under the sentence. Other nodes have 0.
    """

    types: Int[Array, " nodes"]
    vectors: Float[Array, "nodes width"]
    depths: Int[Array, " nodes"] | None = None


@jax.tree_util.register_static
@dataclass(frozen=True)
class Layout:
    """The slots that each sentence has, which a `GraphsTuple` carries as its globals.

    A pair's nodes are its sentences, NPs, VPs, other phrases and words, in that order, with sentence A in the even
    places and B in the odd ones. So every kind of node is one slice, and a batch reshapes to dense blocks for free.
    """

    word_slots: int
    phrase_slots: int
    """The slots for phrases other than the NP and the VP."""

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


def batched_graphs(
    nodes: Nodes,
    edges: Edges,
    senders: Int[Array, "graphs edges"],
    receivers: Int[Array, "graphs edges"],
    layout: Layout | None = None,
) -> jraph.GraphsTuple:
    """One batch, from arrays whose first axis is the graph, and whose edges count the nodes of their own graph."""
    count, size = nodes.types.shape
    offsets = size * jnp.arange(count)[:, None]
    nodes, edges = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), (nodes, edges))
    graphs = jraph.GraphsTuple(
        nodes=nodes,
        edges=edges,
        senders=(senders + offsets).ravel(),
        receivers=(receivers + offsets).ravel(),
        globals=layout,
        n_node=jnp.full(count, size),
        n_edge=jnp.full(count, senders.shape[1]),
    )
    return keep_edges(graphs, edges.types != PADDING)


def keep_edges(graphs: jraph.GraphsTuple, kept: Bool[Array, " edges"]) -> jraph.GraphsTuple:
    """The graphs with every edge that is not `kept` turned into padding."""
    senders, receivers = (jnp.where(kept, x, len(graphs.nodes.types)) for x in (graphs.senders, graphs.receivers))
    edges = graphs.edges._replace(types=jnp.where(kept, graphs.edges.types, PADDING))
    return graphs._replace(edges=edges, senders=senders, receivers=receivers)


def keep_paths(graphs: jraph.GraphsTuple, paths: MetaPaths) -> jraph.GraphsTuple:
    """The graphs under a meta-path mask: every edge off the paths becomes padding."""
    return keep_edges(graphs, jnp.isin(graphs.edges.types, jnp.array(sorted(paths), jnp.int32)))


def with_vectors(graphs: jraph.GraphsTuple, vectors: Float[Array, "*nodes width"]) -> jraph.GraphsTuple:
    """The same graphs with other node vectors."""
    return graphs._replace(nodes=graphs.nodes._replace(vectors=vectors.reshape(-1, vectors.shape[-1])))


def dense_edges(graphs: jraph.GraphsTuple) -> Edges:
    """Each graph's edges as matrices of shape [graphs, receivers, senders], with `PADDING` where there is none."""
    count = len(graphs.n_node)
    size = len(graphs.nodes.types) // count
    places = jnp.where(
        graphs.edges.types == PADDING, count * size * size, graphs.receivers * size + graphs.senders % size
    )
    empty = jnp.full(count * size * size, PADDING)
    return jax.tree.map(lambda x: empty.at[places].set(x, mode="drop").reshape(count, size, size), graphs.edges)
