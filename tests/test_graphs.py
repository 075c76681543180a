import jax
import jraph
import numpy as np
from flax import nnx
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxgraph_sts.features.records import parse_of
from jaxgraph_sts.features.tags import EDGE_TAGS
from jaxgraph_sts.graphs.batches import BucketedPairs, PairBatch
from jaxgraph_sts.graphs.blocks import Layout
from jaxgraph_sts.graphs.constituency import PhraseNodes, constituency_blocks, constituency_graphs, phrase_slots_needed
from jaxgraph_sts.graphs.schema import PADDING, EdgeType, NodeType
from jaxgraph_sts.nn.backend import Params
from jaxgraph_sts.runtime.batching import pad_rows
from jaxgraph_sts.syntax.network import parse_arrays
from jaxgraph_sts.syntax.parser import bundled_parser, sentence_inputs
from jaxgraph_sts.syntax.treebanks import to_penn
from tests.builders import DOG, MAN, NOUN, ORDER, batch_of, model_of, records, trees

build = jax.jit(lambda batch: constituency_graphs(batch.parses, batch.vectors, batch.layout, PhraseNodes(2)))
blocks_of = jax.jit(lambda batch: constituency_blocks(batch.parses, batch.vectors, batch.layout, PhraseNodes(2)))


def test_a_pair_has_five_node_types_and_seven_edge_types():
    graphs = build(batch_of((DOG, MAN)))
    assert isinstance(graphs, jraph.GraphsTuple)
    assert set(graphs.nodes.types.tolist()) - {PADDING} == set(NodeType)
    assert set(graphs.edges.types.tolist()) - {PADDING} == set(EdgeType)
    assert (len(NodeType), len(EdgeType)) == (5, 7)


def test_the_edges_of_an_order():
    graph = jraph.unbatch(build(batch_of((DOG, MAN), (ORDER, DOG))))[1]
    types, sides = np.asarray(graph.nodes.types), np.asarray(graph.nodes.sides)
    edges = zip(*(np.asarray(x) for x in (*graph.edges, graph.senders, graph.receivers)), strict=True)
    into_a = [
        (EdgeType(kind).name, EDGE_TAGS[tag], NodeType(types[receiver]).name)
        for kind, tag, _, receiver in edges
        if sides[receiver] == 0
    ]
    assert sorted(into_a) == sorted(
        [("WORD_SENTENCE", tag, "SENTENCE") for tag in ("VB", "DT", "NN")]
        + [("WORD_PHRASE", tag, "VP") for tag in ("VB", "DT", "NN")]
        + [("WORD_PHRASE", tag, "PHRASE") for tag in ("DT", "NN")]
        + [("PHRASE_PHRASE", "NP", "VP"), ("PHRASE_SENTENCE", "VP", "SENTENCE")]
        + [("VP_VP", "VP", "VP"), ("SENTENCE_SENTENCE", "", "SENTENCE")]
    )


@given(trees, trees)
def test_edges_join_real_nodes_of_one_pair_and_no_phrase_is_lost(a, b):
    layout = Layout(12, 24)
    batch = batch_of((a, b), (b, a), layout=layout, rows=3)
    nodes, edges, senders, receivers = jax.device_get(blocks_of(batch))
    for pair, real in enumerate(edges.types != PADDING):
        assert (nodes.types[pair, np.append(senders[pair, real], receivers[pair, real])] != PADDING).all()
    assert (nodes.types[2] == PADDING).all() and (edges.types[2] == PADDING).all()
    assert (nodes.types[0, ::2] == NodeType.PHRASE).sum() == phrase_slots_needed(parse_of(records(a)), PhraseNodes(2))


@settings(max_examples=15)
@given(st.lists(trees, min_size=1, max_size=6), st.integers(20, 300))
def test_buckets_hold_every_pair_once_and_whole(some_trees, rows):
    sentences = [records(tree) for tree in [*some_trees, NOUN, NOUN, NOUN, MAN]]
    pairs = [(sentences[index % len(sentences)], sentences[index % 3]) for index in range(1100)]
    buckets = BucketedPairs(pairs, PhraseNodes(2))
    runs = buckets.plan(np.arange(1100), rows, np.random.default_rng(0), together=3)
    assert all(len(run) in (1, 3) and len({plan.shape for plan in run}) == 1 for run in runs)
    plans = [plan for run in runs for plan in run]
    assert sorted(np.concatenate([plan.members for plan in plans])) == list(range(1100))
    assert len(buckets.slots) <= 4
    for members, (_, word_slots, phrase_slots) in plans:
        assert len(members) <= rows
        for sentence in pairs[members[0]]:
            assert len(sentence) <= word_slots
            assert phrase_slots_needed(parse_of(sentence), PhraseNodes(2)) <= phrase_slots


def test_parser_graph_and_model_compile_as_one():
    parser, model = bundled_parser(), model_of("npvp")
    sentences = [tuple("the dog chased a cat .".split()), tuple("a man sings".split())]
    apart = batch_of(tuple(map(to_penn, parser.parse_words(sentences))), layout=Layout(8, 16))

    params = Params(parser.params.config, jax.device_put(parser.params.arrays))

    @jax.jit
    def score(words, vectors):
        parses = jax.tree.map(lambda x: x[None], parse_arrays(params, words))
        return model(PairBatch(parses, apart.lexemes, vectors, apart.layout)).logits["similarity"]

    words = pad_rows(sentence_inputs(parser.tokenizer, sentences), (2, 8))
    np.testing.assert_allclose(
        score(words, apart.vectors), nnx.jit(lambda m, b: m(b).logits["similarity"])(model, apart), atol=1e-5
    )
