"""What the nodes and edges of our graphs hold."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import jax
from jaxtyping import Array, Float, Int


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


@jax.tree_util.register_static
@dataclass(frozen=True)
class Layout:
    """The slots that each sentence has in a batch.

    A pair's nodes are its sentences, NPs, VPs, other phrases and words, in that order, with sentence A in the even
    places and B in the odd ones. So every kind of node is one slice of its block.
    """

    word_slots: int
    phrase_slots: int
    """The slots for phrases other than the NP and the VP."""
    piece_slots: int = 0
    """The slots for word pieces, where the encoder is trained too."""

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
