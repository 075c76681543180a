"""Builds HGAT-CP's graphs from parse arrays. It can be jitted, and it never sees a label."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import jraph
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxgraph_sts.features.tags import FIRST_PENN_TAG
from jaxgraph_sts.graphs.blocks import Blocks, Layout
from jaxgraph_sts.graphs.schema import PADDING, Edges, EdgeType, Nodes, NodeType
from jaxgraph_sts.syntax.arrays import CHAIN, ParseArrays
from jaxgraph_sts.syntax.labels import PHRASE_LABELS

_NP, _VP = PHRASE_LABELS.index("NP"), PHRASE_LABELS.index("VP")


class PhraseNodes(NamedTuple):
    """The rule for which phrases of a constituency tree become nodes.

    Attributes:
        layers: How many layers of phrases under the sentence become nodes.
        pruned_up_to: A phrase of up to this many words is left out, unless it is an NP or a VP of the top layer.
    """

    layers: int
    pruned_up_to: int = 0


NO_PHRASES = PhraseNodes(0)
"""The `PhraseNodes` under which no phrase becomes a node."""


class _Phrases(NamedTuple):
    """One sentence's phrase slots: its NP, its VP, then the rest. An unused slot has depth 0."""

    labels: Int[Array, " phrases"]
    depths: Int[Array, " phrases"]
    covers: Bool[Array, "phrases words"]


def _depths(parse: ParseArrays, rule: PhraseNodes) -> Int[Array | np.ndarray, "*texts spans chain"]:
    """Each phrase's layer, or 0 for one that is no phrase node. Written to run in NumPy as well."""
    starts, ends, used = parse.span_starts[..., None], parse.span_ends[..., None], parse.span_labels > 0
    above = (starts.mT <= starts) & (ends <= ends.mT) & ((ends - starts).mT > ends - starts)
    places_in_chain = np.array(range(CHAIN), ndmin=used.ndim)
    depths = (above * used.sum(-1)[..., None, :]).sum(-1)[..., None] + places_in_chain
    is_main = (depths == 1) & ((parse.span_labels == _NP) | (parse.span_labels == _VP))
    return depths * (used & (depths <= rule.layers) & (is_main | (ends - starts > rule.pruned_up_to)))


def phrase_slots_needed(parses: ParseArrays, rule: PhraseNodes) -> Int[np.ndarray, "*texts"]:
    """How many phrase nodes each text has beside its NP and VP."""
    depths = _depths(parses, rule)
    main = sum(((depths == 1) & (parses.span_labels == label)).any((-2, -1)).astype(int) for label in (_NP, _VP))
    return np.asarray((depths > 0).sum((-2, -1)) - main)


def _phrases(parse: ParseArrays, layout: Layout, rule: PhraseNodes) -> _Phrases:
    depths, labels = jnp.ravel(_depths(parse, rule)), jnp.ravel(parse.span_labels)
    starts, ends = jnp.repeat(parse.span_starts, CHAIN), jnp.repeat(parse.span_ends, CHAIN)

    def leftmost(label: int) -> Array:
        candidates = (depths == 1) & (labels == label)
        return candidates & (starts == jnp.where(candidates, starts, layout.word_slots).min())

    is_np, is_vp = leftmost(_NP), leftmost(_VP)
    slots = jnp.where(is_np, 0, jnp.where(is_vp, 1, 1 + jnp.cumsum((depths > 0) & ~is_np & ~is_vp)))
    placed = (slots[None, :] == jnp.arange(2 + layout.phrase_slots)[:, None]) & (depths > 0)[None, :]
    labels, depths, starts, ends = ((placed * values[None, :]).sum(1) for values in (labels, depths, starts, ends))
    words = jnp.arange(layout.word_slots)[None, :]
    return _Phrases(labels, depths, (starts[:, None] <= words) & (words < ends[:, None]))


def _nodes(
    phrases: _Phrases,
    is_word: Bool[Array, " words"],
    word_tags: Int[Array, " words"],
    vectors: Float[Array, "words width"],
) -> Nodes:
    """One sentence's nodes. The sentence and each phrase start as the mean of their words."""
    vectors = jnp.where(is_word[:, None], vectors.astype(jnp.float32), 0)
    covers = jnp.concatenate([is_word[None], phrases.covers])
    pooled = (covers / jnp.maximum(covers.sum(1, keepdims=True), 1)) @ vectors
    types = [NodeType.SENTENCE, NodeType.NP, NodeType.VP] + [NodeType.PHRASE] * (len(covers) - 3)
    types += [NodeType.WORD] * len(is_word)
    starts = jnp.concatenate([covers.argmax(1), jnp.arange(len(is_word))])
    return Nodes(
        types=jnp.where(jnp.concatenate([covers.any(1), is_word]), jnp.array(types), PADDING),
        depths=jnp.pad(phrases.depths, (1, len(is_word))),
        vectors=jnp.concatenate([pooled, vectors]),
        spans=jnp.stack([starts, starts + jnp.concatenate([covers.sum(1), is_word])], axis=1),
        tags=jnp.concatenate([jnp.pad(phrases.labels, (1, 0)), word_tags]),
    )


def _edges(
    phrases: _Phrases, is_word: Bool[Array, " words"], word_tags: Int[Array, " words"], layers: int
) -> Int[Array, "4 edges"]:
    """Type, tag, sender and receiver of the edges inside a sentence. Node 0 is the sentence itself."""
    phrase_nodes = 1 + jnp.arange(len(phrases.depths))
    word_nodes = 1 + len(phrase_nodes) + jnp.arange(len(is_word))
    groups = [_edge_group(EdgeType.WORD_SENTENCE, is_word, word_tags, word_nodes, 0)]
    for depth in range(1, layers + 1):
        holds = phrases.covers & (phrases.depths == depth)[:, None]
        groups.append(_edge_group(EdgeType.WORD_PHRASE, holds.any(0), word_tags, word_nodes, 1 + holds.argmax(0)))
    overlaps = (phrases.covers[:, None] & phrases.covers[None, :]).any(2)
    parents = 1 + (overlaps & (phrases.depths[None, :] == phrases.depths[:, None] - 1)).argmax(1)
    groups.append(_edge_group(EdgeType.PHRASE_PHRASE, phrases.depths > 1, phrases.labels, phrase_nodes, parents))
    groups.append(_edge_group(EdgeType.PHRASE_SENTENCE, phrases.depths == 1, phrases.labels, phrase_nodes, 0))
    return jnp.concatenate(groups, axis=1)


def _edge_group(
    kind: int | Array, exists: Bool[Array, " edges"], tags: Array, senders: Array, receivers: int | Array
) -> Int[Array, "4 edges"]:
    return jnp.stack([jnp.where(exists, kind, PADDING), tags, senders, jnp.broadcast_to(receivers, exists.shape)])


def _sentence_graph(
    parse: ParseArrays, vectors: Float[Array, "words width"], layout: Layout, rule: PhraseNodes
) -> tuple[Nodes, Int[Array, "4 edges"]]:
    phrases, is_word = _phrases(parse, layout, rule), jnp.arange(layout.word_slots) < parse.length
    word_tags = FIRST_PENN_TAG + jnp.asarray(parse.penn_tags)
    return _nodes(phrases, is_word, word_tags, vectors), _edges(phrases, is_word, word_tags, rule.layers)


def _pair_graph(
    parses: ParseArrays, vectors: Float[Array, "2 words width"], layout: Layout, rule: PhraseNodes
) -> tuple[Nodes, Int[Array, "4 edges"]]:
    nodes, inside = jax.vmap(partial(_sentence_graph, layout=layout, rule=rule))(parses, vectors)
    nodes = jax.tree.map(lambda x: x.swapaxes(0, 1).reshape(layout.size, *x.shape[2:]), nodes)
    sides = [inside[side].at[2:].set(2 * inside[side, 2:] + side) for side in (0, 1)]
    # The first six nodes are the two sentences, the two NPs and the two VPs. Each links to its counterpart.
    ends = jnp.arange(6)
    kinds = jnp.repeat(jnp.array([EdgeType.SENTENCE_SENTENCE, EdgeType.NP_NP, EdgeType.VP_VP]), 2)
    both_exist = (nodes.types[ends] != PADDING) & (nodes.types[ends ^ 1] != PADDING)
    across = _edge_group(kinds, both_exist, jnp.repeat(jnp.array([0, _NP, _VP]), 2), ends, ends ^ 1)
    return nodes._replace(sides=jnp.arange(layout.size) % 2), jnp.concatenate([*sides, across], axis=1)


def constituency_blocks(
    parses: ParseArrays, vectors: Float[Array | np.ndarray, "pairs 2 words width"], layout: Layout, rule: PhraseNodes
) -> Blocks:
    """`constituency_graphs` as blocks, whose nodes stand where the layout says."""
    nodes, edges = jax.vmap(partial(_pair_graph, layout=layout, rule=rule))(parses, jnp.asarray(vectors))
    types, tags, senders, receivers = edges.swapaxes(0, 1)
    return Blocks(nodes, Edges(types, tags), senders, receivers)


def constituency_graphs(
    parses: ParseArrays, vectors: Float[Array | np.ndarray, "pairs 2 words width"], layout: Layout, rule: PhraseNodes
) -> jraph.GraphsTuple:
    """HGAT-CP's graphs: one for each pair, with nodes for its sentences, phrases and words.

    Args:
        parses: A `PairBatch`'s parses, whose batch axes are [pairs, 2].
        vectors: The words' vectors, such as a `PairBatch`'s. A sentence or a phrase gets the mean of its words'.
        layout: A `PairBatch`'s layout. Its `phrase_slots` must be at least `phrase_slots_needed` of every sentence.
        rule: Which phrases become nodes.

    Returns:
        The pairs' graphs with `Nodes` and `Edges`, and then jraph's padding. Each starts with its two sentence nodes.
    """
    return constituency_blocks(parses, vectors, layout, rule).graphs_tuple()
