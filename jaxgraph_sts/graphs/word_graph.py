"""The graphs that the check and `align` read: a text's words, each with an edge to its head. It can be jitted.

A batch of them is stacked by `jax.vmap`. Joined into one graph, it could not be split among devices without traffic.
"""

from typing import NamedTuple

import jax.numpy as jnp
import jraph
import numpy as np
from jaxtyping import Array, Bool, Int

from jaxgraph_sts.graphs.schema import PADDING, Edges
from jaxgraph_sts.syntax.arrays import ParseArrays
from jaxgraph_sts.syntax.labels import RELATIONS

# Relations that say the same in another construction: the passive, the dative shift and the possessive.
_SAME_ROLE = {
    "nsubj:pass": "obj",
    "obl:agent": "nsubj",
    "csubj:pass": "ccomp",
    "aux:pass": "aux",
    "iobj": "obl",
    "nmod:poss": "nmod",
}
ROLES = np.array([RELATIONS.index(_SAME_ROLE.get(relation, relation)) for relation in RELATIONS])
_CONJUNCT, _CASE, _MARK = (RELATIONS.index(name) for name in ("conj", "case", "mark"))


class WordNodes(NamedTuple):
    """The `nodes` of a text's graph. A word without a governor or a marker has its own place there."""

    is_word: Bool[Array, " *words"]
    tags: Int[Array, " *words"]
    relations: Int[Array, " *words"]
    governors: Int[Array, " *words"]
    """Each word's head, except that a conjunct shares the head of the first conjunct."""
    roles: Int[Array, " *words"]
    """Relations to the governors, the same in the active and the passive."""
    markers: Int[Array, " *words"]
    """The place of the word's preposition or subordinator."""
    phrase_labels: Int[Array, " *words"]
    """The label of the smallest phrase that holds the word and another. The next two fields give its span."""
    phrase_starts: Int[Array, " *words"]
    phrase_ends: Int[Array, " *words"]


def syntax_graph(parse: ParseArrays) -> jraph.GraphsTuple:
    """One text's graph, from its parse."""
    heads, relations, starts, ends = map(
        jnp.asarray, (parse.heads, parse.relations, parse.span_starts, parse.span_ends)
    )
    words = jnp.arange(len(heads))
    is_word = words < parse.length
    first = jnp.where(relations == _CONJUNCT, heads, words)

    marks = (heads[None, :] == words[:, None]) & (is_word & ((relations == _CASE) | (relations == _MARK)))[None, :]
    markers = jnp.where(marks.any(1), marks.argmax(1), words)
    markers = jnp.where((markers == words) & (markers[first] != first), markers[first], markers)

    labels = jnp.asarray(parse.span_labels)[:, 0]
    holds = (starts[None, :] <= words[:, None]) & (words[:, None] < ends[None, :])
    holds &= ((labels > 0) & (ends - starts > 1))[None, :]
    phrases, has_phrase = jnp.where(holds, (ends - starts)[None, :], len(words) + 1).argmin(1), holds.any(1)
    nodes = WordNodes(
        is_word=is_word,
        tags=jnp.asarray(parse.penn_tags),
        relations=relations,
        governors=heads[first],
        roles=jnp.asarray(ROLES)[relations[first]],
        markers=markers,
        phrase_labels=jnp.where(has_phrase, labels[phrases], 0),
        phrase_starts=jnp.where(has_phrase, starts[phrases], words),
        phrase_ends=jnp.where(has_phrase, ends[phrases], words + 1),
    )
    return _with_edges(nodes, heads)


def order_graph(parse: ParseArrays) -> jraph.GraphsTuple:
    """One text's graph from word order alone: the control for what the parse is worth."""
    words = jnp.arange(parse.heads.shape[0])
    nothing, second_left = jnp.zeros_like(words), jnp.maximum(words - 2, 0)
    nodes = WordNodes(
        is_word=words < parse.length,
        tags=nothing,
        relations=nothing,
        governors=second_left,
        roles=nothing,
        markers=jnp.maximum(words - 1, 0),
        phrase_labels=nothing,
        phrase_starts=second_left,
        phrase_ends=jnp.minimum(words + 3, parse.length),
    )
    return _with_edges(nodes, second_left)


def _with_edges(nodes: WordNodes, heads: Int[Array, " words"]) -> jraph.GraphsTuple:
    """The graph whose edge k runs from word k to its head, with their relation as its type. A root's is padding."""
    words, size = jnp.arange(len(heads)), jnp.array([len(heads)])
    has_head = nodes.is_word & (heads != words)
    return jraph.GraphsTuple(
        nodes=nodes,
        edges=Edges(jnp.where(has_head, nodes.relations, PADDING)),
        senders=jnp.where(has_head, words, len(words)),
        receivers=jnp.where(has_head, heads, len(words)),
        globals=None,
        n_node=size,
        n_edge=size,
    )
