"""What `research` hands out is what jraph itself would make of the same graphs."""

import jax
import jax.numpy as jnp
import jraph
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from jaxgraph_sts.graphs.blocks import Layout
from jaxgraph_sts.research import (
    CP,
    PADDING,
    WS,
    PhraseNodes,
    constituency_graphs,
    dependency_graphs,
    graph_of_each_node,
    keep_paths,
)
from tests.builders import DOG, MAN, NOUN, batch_of, trees

constituents = jax.jit(lambda batch: constituency_graphs(batch.parses, batch.vectors, batch.layout, PhraseNodes(2)))
BUILDERS = {
    "dependency": (jax.jit(lambda batch: dependency_graphs(batch.parses, batch.vectors)), 2),
    "constituency": (constituents, 1),
    "masked": (jax.jit(lambda batch: keep_paths(constituents(batch), CP)), 1),
}
each_kind = pytest.mark.parametrize(("build", "graphs_a_pair"), BUILDERS.values(), ids=BUILDERS)


@each_kind
@given(st.lists(st.tuples(trees, trees), min_size=1, max_size=3))
def test_the_padding_is_jraphs_own(build, graphs_a_pair, pairs):
    graphs = jax.device_get(build(batch_of(*pairs, layout=Layout(12, 24), rows=3)))
    nodes, edges, count = len(graphs.nodes.types), len(graphs.senders), graphs_a_pair * len(pairs)
    assert_array_equal(jraph.get_node_padding_mask(graphs), graphs.nodes.types != PADDING)
    assert_array_equal(jraph.get_edge_padding_mask(graphs), graphs.edges.types != PADDING)
    assert jraph.get_graph_padding_mask(graphs).tolist() == [graph < count for graph in range(len(graphs.n_node))]
    theirs = jraph.pad_with_graphs(jraph.unpad_with_graphs(graphs), nodes, edges, len(graphs.n_node))
    for field in ("senders", "receivers", "n_node", "n_edge"):
        assert_array_equal(getattr(graphs, field), getattr(theirs, field))
    assert_array_equal(graphs.nodes.vectors, theirs.nodes.vectors)


def test_the_masks_count_the_words_even_where_no_slot_is_free():
    for pair, words in (((DOG, NOUN), 8), ((DOG, MAN), 12)):
        assert jraph.get_node_padding_mask(BUILDERS["dependency"][0](batch_of(pair))).sum() == words


@each_kind
def test_batching_keeps_padding_edges_off_the_real_nodes(build, graphs_a_pair):
    graphs = build(batch_of((DOG, MAN), (NOUN, DOG), layout=Layout(12, 24), rows=3))
    twice = jax.device_get(jraph.batch([graphs, graphs]))
    owners, is_real = np.asarray(graph_of_each_node(twice)), twice.edges.types != PADDING
    for ends in (twice.senders, twice.receivers):
        assert_array_equal(twice.nodes.types[ends] != PADDING, is_real)
        assert_array_equal(owners[ends], np.repeat(np.arange(len(twice.n_edge)), twice.n_edge))
    assert is_real.any() and not is_real.all()


@each_kind
def test_jraphs_gat_gives_each_graph_what_it_gives_it_alone(build, graphs_a_pair):
    graphs = build(batch_of((DOG, MAN), (NOUN, DOG), layout=Layout(12, 24), rows=3))
    gat = jraph.GAT(jnp.tanh, lambda sent, received, edges: (sent * received).sum(1, keepdims=True), jnp.sin)
    network = jax.jit(lambda x: gat(x._replace(nodes=x.nodes.vectors)).nodes)
    alone = np.concatenate([network(x) for x in jraph.unbatch(graphs)[: 2 * graphs_a_pair]])
    assert_allclose(network(graphs)[jraph.get_node_padding_mask(graphs)], alone, atol=1e-5)


def test_the_meta_path_mask_keeps_its_edges_and_needs_padding():
    graphs = jax.device_get(constituents(batch_of((DOG, MAN), (NOUN, DOG), layout=Layout(12, 24), rows=3)))
    masked, kept = keep_paths(graphs, WS), np.isin(graphs.edges.types, [*WS])
    assert masked.n_edge[:2].tolist() == [12, 8]
    assert_array_equal(masked.senders[:20], graphs.senders[kept])
    assert_array_equal(masked.edges.tags[:20], graphs.edges.tags[kept])
    with pytest.raises(ValueError, match="padding graph"):
        keep_paths(jraph.unpad_with_graphs(graphs), WS)
