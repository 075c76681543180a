"""Batches of graphs in two forms: blocks of equal size, and `jraph.GraphsTuple`s padded as jraph pads them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import jraph
from jaxtyping import Array, Bool, Int

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.graphs.schema import PADDING, Edges, MetaPaths, Nodes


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


class Blocks(NamedTuple):
    """Graphs that all have the same slots for nodes and for edges, stacked. An unused slot has the type `PADDING`."""

    nodes: Nodes
    edges: Edges
    senders: Int[Array, "graphs edges"]
    """Places among the slots of the edge's own graph."""
    receivers: Int[Array, "graphs edges"]

    def on_paths(self, paths: MetaPaths) -> "Blocks":
        """The blocks without the edges off these meta-paths."""
        types = jnp.where(_is_on(self.edges, paths), self.edges.types, PADDING)
        return self._replace(edges=self.edges._replace(types=types))

    def dense_edges(self) -> Edges:
        """Each graph's edges as matrices of shape [graphs, receivers, senders], with `PADDING` where there is none."""
        count, size = self.nodes.types.shape
        places = (jnp.arange(count)[:, None] * size + self.receivers) * size + self.senders
        places = jnp.where(self.edges.types == PADDING, count * size**2, places)
        empty = jnp.full(count * size**2, PADDING)
        return jax.tree.map(lambda x: empty.at[places].set(x, mode="drop").reshape(count, size, size), self.edges)

    def graphs_tuple(self) -> jraph.GraphsTuple:
        """The graphs as `jraph.pad_with_graphs` would leave them. Empty blocks at the end become its empty graphs."""
        is_node, is_edge = self.nodes.types != PADDING, self.edges.types != PADDING
        places = (jnp.cumsum(is_node) - 1).reshape(is_node.shape)
        senders, receivers = (jnp.take_along_axis(places, x, 1).ravel() for x in (self.senders, self.receivers))
        nodes, edges = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), (self.nodes, self.edges))
        padding_graph = jnp.where(is_node.any(1), jnp.arange(len(is_node)) + 1, 0).max()
        # Jraph needs a padding node even where every slot is used.
        n_node = jnp.append(is_node.sum(1), 0).at[padding_graph].set((~is_node).sum() + 1)
        nodes = _moved_to_front(nodes, is_node.ravel(), is_node.size + 1)
        n_edge = jnp.append(jnp.full(len(is_edge), is_edge.shape[1]), 0)
        return _keep_edges(jraph.GraphsTuple(nodes, edges, receivers, senders, None, n_node, n_edge), is_edge.ravel())


def keep_paths(graphs: jraph.GraphsTuple, paths: MetaPaths) -> jraph.GraphsTuple:
    """HGAT-CP's meta-path mask: the graphs, in which every edge off the paths has moved to the padding graph.

    Args:
        graphs: Padded graphs, such as `constituency_graphs` gives.
        paths: The `EdgeType`s to keep, such as `CP`.

    Raises:
        ValueError: If the graphs have no padding. Under `jax.jit` that cannot be checked.
    """
    if not isinstance(last := graphs.nodes.types[-1], jax.core.Tracer) and last != PADDING:
        raise InputError("keep_paths needs graphs that end in a padding graph, as constituency_graphs gives them")
    return _keep_edges(graphs, _is_on(graphs.edges, paths))


def graph_of_each_node(graphs: jraph.GraphsTuple) -> Int[Array, " nodes"]:
    """The number of the graph that each node belongs to, for pooling with `jraph.segment_sum` and its kin.

    Args:
        graphs: Any batch of graphs.
    """
    return _owners(graphs.n_node, len(jax.tree.leaves(graphs.nodes)[0]))


def _is_on(edges: Edges, paths: MetaPaths) -> Bool[Array, "*edges"]:
    return jnp.isin(edges.types, jnp.array(sorted(paths), jnp.int32))


def _owners(counts: Int[Array, " graphs"], total: int) -> Int[Array, " items"]:
    return jnp.repeat(jnp.arange(len(counts)), counts, total_repeat_length=total)


def _moved_to_front(items: Any, kept: Bool[Array, " items"], size: int) -> Any:
    """The kept `Nodes` or `Edges`, followed by padding up to `size`."""
    chosen = jnp.flatnonzero(kept, size=size, fill_value=len(kept))
    moved = jax.tree.map(lambda x: jnp.take(x, chosen, 0, fill_value=0), items)
    return moved._replace(types=jnp.where(chosen < len(kept), moved.types, PADDING))


def _keep_edges(graphs: jraph.GraphsTuple, kept: Bool[Array, " edges"]) -> jraph.GraphsTuple:
    """The graphs, in which the other edges are loops on the padding graph's first node."""
    padding_graph = len(graphs.n_node) - jraph.get_number_of_padding_with_graphs_graphs(graphs)
    first_padding = len(graphs.nodes.types) - graphs.n_node[padding_graph]
    chosen = jnp.flatnonzero(kept, size=len(kept), fill_value=len(kept))
    senders, receivers = (jnp.append(x, first_padding)[chosen] for x in (graphs.senders, graphs.receivers))
    owners = jnp.where(kept, _owners(graphs.n_edge, len(kept)), padding_graph)
    n_edge, edges = jnp.bincount(owners, length=len(graphs.n_node)), _moved_to_front(graphs.edges, kept, len(kept))
    return graphs._replace(edges=edges, senders=senders, receivers=receivers, n_edge=n_edge)
