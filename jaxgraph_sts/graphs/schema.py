"""What the nodes and edges of our graphs hold. Nothing here needs JAX."""

from enum import IntEnum
from typing import NamedTuple

from jaxtyping import Float, Int

from jaxgraph_sts.nn.backend import Array

PADDING = -1
"""The type of a node or an edge that is only padding."""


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
WS: MetaPaths = frozenset({EdgeType.WORD_SENTENCE})
"""The meta-paths of the variant `ws`."""
CP: MetaPaths = WS | {EdgeType.WORD_PHRASE, EdgeType.PHRASE_PHRASE, EdgeType.PHRASE_SENTENCE}
"""Those of `cp`, which are all that stay inside a sentence."""
NPVP: MetaPaths = CP | {EdgeType.NP_NP, EdgeType.VP_VP}
"""Those of `npvp`."""


class Nodes(NamedTuple):
    """The `nodes` of our `jraph.GraphsTuple`s. Only a constituency graph has the last four fields.

    Attributes:
        types: A `NodeType` in a constituency graph, and an index into `UNIVERSAL_TAGS` in a dependency graph. A padding
            node has `PADDING`.
        vectors: Each node's vector.
        depths: A phrase's layer, from 1 under the sentence. Other nodes have 0.
        sides: 0 for a node of the pair's first text, and 1 for one of the second.
        spans: The words of its text that the node covers, as `start, end`.
        tags: A word's Penn tag or a phrase's label, as an index into `EDGE_TAGS`.
    """

    types: Int[Array, "*nodes"]
    vectors: Float[Array, "*nodes width"]
    depths: Int[Array, "*nodes"] | None = None
    sides: Int[Array, "*nodes"] | None = None
    spans: Int[Array, "*nodes 2"] | None = None
    tags: Int[Array, "*nodes"] | None = None


class Edges(NamedTuple):
    """The `edges` of our `jraph.GraphsTuple`s. A padding edge has the type `PADDING`.

    Attributes:
        types: An `EdgeType` in a constituency graph, and a relation with its direction in a dependency graph.
        tags: In a constituency graph, the sender's Penn tag or phrase label, as an index into `EDGE_TAGS`.
    """

    types: Int[Array, "*edges"]
    tags: Int[Array, "*edges"] | None = None
