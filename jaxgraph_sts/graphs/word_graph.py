"""The graphs that the check and `align` read: each text's words, each with an edge to its head.

A batch is a `GraphsTuple` whose arrays are stacked, as `jax.vmap` takes them. Joined into one graph, it could not be
split among devices without traffic.
"""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from jaxgraph_sts.graphs.schema import PADDING, Edges
from jaxgraph_sts.nn.backend import Array, namespace
from jaxgraph_sts.syntax.arrays import ParseArrays
from jaxgraph_sts.syntax.labels import RELATIONS

Graphs = Any
"""A `jraph.GraphsTuple` of `WordNodes`. In NumPy it is a named tuple with the same fields."""
# Relations that say the same in another construction: the passive, the dative shift and the possessive.
_SAME_ROLE = {
    "nsubj:pass": "obj",
    "obl:agent": "nsubj",
    "csubj:pass": "ccomp",
    "aux:pass": "aux",
    "iobj": "obl",
    "nmod:poss": "nmod",
}
ROLES = np.array([RELATIONS.index(_SAME_ROLE.get(relation, relation)) for relation in RELATIONS], np.int32)
_CONJUNCT, _CASE, _MARK = (RELATIONS.index(name) for name in ("conj", "case", "mark"))
Places = Int[Array, "texts words"]


class WordNodes(NamedTuple):
    """The `nodes` of the graphs. A word without a governor or a marker has its own place there."""

    is_word: Bool[Array, " *words"]
    tags: Int[Array, " *words"]
    relations: Int[Array, " *words"]
    governors: Int[Array, " *words"]
    """Each word's head, except that a conjunct shares the head of the first conjunct."""
    roles: Int[Array, " *words"]
    """Relations to the governors, the same in the active and the passive."""
    markers: Int[Array, " *words"]
    """The place of the word's preposition or subordinator."""
    phrase_labels: Any = None
    """The label of the smallest phrase that holds the word and another. The next two fields give its span."""
    phrase_starts: Any = None
    phrase_ends: Any = None


def word_graphs(is_word: Bool[Array, "texts words"], tags: Places, heads: Places, relations: Places) -> Graphs:
    """The texts' graphs, from their Penn tags and dependencies."""
    xp, words = namespace(heads), _places(heads)
    first = xp.where(relations == _CONJUNCT, heads, words)
    is_marker = is_word & ((relations == _CASE) | (relations == _MARK))
    marks = (heads[:, None, :] == words[:, :, None]) & is_marker[:, None, :]
    markers = xp.where(marks.any(2), marks.argmax(2), words)
    inherited = xp.gather(markers, first)
    markers = xp.where((markers == words) & (inherited != first), inherited, markers)
    roles = xp.asarray(ROLES)[xp.gather(relations, first)]
    return _with_edges(WordNodes(is_word, tags, relations, xp.gather(heads, first), roles, markers), heads)


def syntax_graphs(parses: ParseArrays) -> Graphs:
    """`word_graphs`, in which each word also knows its phrase."""
    xp, words = namespace(parses.heads), _places(parses.heads)
    graphs = word_graphs(words < parses.length[:, None], parses.penn_tags, parses.heads, parses.relations)
    starts, ends, labels = parses.span_starts, parses.span_ends, parses.span_labels[..., 0]
    holds = (starts[:, None, :] <= words[:, :, None]) & (words[:, :, None] < ends[:, None, :])
    holds &= ((labels > 0) & (ends - starts > 1))[:, None, :]
    phrases, has_phrase = xp.where(holds, (ends - starts)[:, None, :], words.shape[1] + 1).argmin(2), holds.any(2)
    nodes = graphs.nodes._replace(
        phrase_labels=xp.where(has_phrase, xp.gather(labels, phrases), 0),
        phrase_starts=xp.where(has_phrase, xp.gather(starts, phrases), words),
        phrase_ends=xp.where(has_phrase, xp.gather(ends, phrases), words + 1),
    )
    return graphs._replace(nodes=nodes)


def order_graphs(parses: ParseArrays) -> Graphs:
    """The texts' graphs from word order alone: the control for what the parse is worth."""
    xp, words = namespace(parses.heads), _places(parses.heads)
    nothing, second_left = xp.zeros_like(words), xp.maximum(words - 2, 0)
    nodes = WordNodes(
        is_word=words < parses.length[:, None],
        tags=nothing,
        relations=nothing,
        governors=second_left,
        roles=nothing,
        markers=xp.maximum(words - 1, 0),
        phrase_labels=nothing,
        phrase_starts=second_left,
        phrase_ends=xp.minimum(words + 3, parses.length[:, None]),
    )
    return _with_edges(nodes, second_left)


def _places(heads: Places) -> Places:
    xp = namespace(heads)
    return xp.zeros_like(heads) + xp.arange(heads.shape[1], dtype=heads.dtype)[None]


def _with_edges(nodes: WordNodes, heads: Places) -> Graphs:
    """The graphs whose edge k runs from word k to its head, with their relation as its type. A root's is padding."""
    xp, words, slots = namespace(heads), _places(heads), heads.shape[1]
    has_head, size = nodes.is_word & (heads != words), xp.full((len(heads), 1), slots)
    return xp.GraphsTuple(
        nodes=nodes,
        edges=Edges(xp.where(has_head, nodes.relations, PADDING)),
        senders=xp.where(has_head, words, slots),
        receivers=xp.where(has_head, heads, slots),
        globals=None,
        n_node=size,
        n_edge=size,
    )
