from functools import cache

import jax
import jax.numpy as jnp
import jraph
import numpy as np
import pytest
from flax import nnx
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from jaxgraph_sts.features.records import parse_of
from jaxgraph_sts.features.texts import featurize_texts
from jaxgraph_sts.graphs.batches import padded_batch
from jaxgraph_sts.graphs.blocks import Layout
from jaxgraph_sts.graphs.schema import PADDING
from jaxgraph_sts.graphs.word_graph import order_graphs, syntax_graphs
from jaxgraph_sts.models.comparison import Similarities, agreement_features, cross_attention, relational_layer
from jaxgraph_sts.models.modules import CrossAttention, RelationalLayer
from jaxgraph_sts.nn.backend import Params
from jaxgraph_sts.runtime.weights import weights_of
from jaxgraph_sts.syntax.labels import PHRASE_LABELS, RELATIONS
from jaxgraph_sts.syntax.parser import bundled_parser
from jaxgraph_sts.text.lexemes import identity_of
from jaxgraph_sts.text.tokenizer import LONGEST_SENTENCE, split_sentences, tokenize
from tests.builders import randomized, small_align
from tests.reference import softmax

ACTIVE, SWAPPED, PASSIVE = "the dog chased a cat", "a cat chased the dog", "a cat was chased by the dog"
model = cache(small_align)
run = nnx.jit(lambda model, batch: model(batch))


def batch_of(*pairs, words=8, rows=None):
    records = [featurize_texts([tokenize(text) for text in pair], bundled_parser(), None) for pair in pairs]
    return padded_batch(records, Layout(words, 0), rows or len(pairs))


def graphs_of(a, b, build=syntax_graphs):
    parses = jax.tree.map(lambda x: x[0], batch_of((a, b)).parses)
    return jax.tree.map(np.asarray, jax.jit(build)(parses))


def nodes_of(a, b):
    return graphs_of(a, b).nodes


def test_a_plain_graph_network_runs_on_the_checks_graphs():
    count_dependents = jraph.GraphNetwork(
        update_edge_fn=lambda edges, senders, receivers, globals_: jnp.ones(len(edges.types)),
        update_node_fn=lambda nodes, sent, received, globals_: received,
    )
    graphs = graphs_of(ACTIVE, PASSIVE)
    assert jax.vmap(count_dependents)(graphs).nodes.tolist() == [[0, 1, 2, 0, 1, 0, 0, 0], [0, 1, 0, 3, 0, 0, 2, 0]]
    assert graphs.senders[0].tolist() == [0, 1, 8, 3, 4, 8, 8, 8]
    assert [RELATIONS[x] for x in graphs.edges.types[0] if x != PADDING] == ["det", "nsubj", "det", "obj"]


def test_the_passive_has_the_roles_of_the_active():
    graph = nodes_of(ACTIVE, PASSIVE)
    assert [RELATIONS[role] for role in graph.roles[0, [1, 4]]] == ["nsubj", "obj"]
    assert [RELATIONS[role] for role in graph.roles[1, [6, 1]]] == ["nsubj", "obj"]
    assert (graph.markers[1, 6], graph.markers[0, 1]) == (4, 1)
    assert (PHRASE_LABELS[graph.phrase_labels[0, 4]], graph.phrase_starts[0, 4], graph.phrase_ends[0, 4]) == (
        "NP",
        3,
        5,
    )


def test_a_conjunct_has_the_place_of_the_first():
    graph = nodes_of("we flew to Rome and Paris", ACTIVE)
    for field in (graph.governors, graph.roles, graph.markers):
        assert field[0, 5] == field[0, 3]


def test_the_control_sees_nothing_of_the_parse():
    for field in jax.tree.leaves(graphs_of(ACTIVE, "close all of the doors", order_graphs)):
        assert np.array_equal(field[0], field[1])


def test_a_relational_layer_equals_its_formula():
    graph, layer = graphs_of(ACTIVE, PASSIVE), randomized(RelationalLayer(6, 5, rngs=nnx.Rngs(0)))
    w, h = weights_of(layer), np.random.default_rng(0).normal(size=(2, 8, 6)).astype("f")
    found, parses = relational_layer(Params(None, w), h, graph), batch_of((ACTIVE, PASSIVE)).parses
    for text, length in enumerate((5, 7)):
        nodes = jax.tree.map(lambda field, text=text: field[text], graph.nodes)
        heads = parses.heads[0, text]
        x = h[text, :length] / np.sqrt((h[text, :length] ** 2).mean(1, keepdims=True) + 1e-6) * w["norm.scale"][None]
        edged = np.pad(x, ((1, 1), (0, 0)))
        for i in range(length):
            beside = x[i] + w["neighbours"][0] * edged[i] + w["neighbours"][1] * edged[i + 2]
            above = w["phrases"][nodes.phrase_labels[i]] * x[nodes.phrase_starts[i] : nodes.phrase_ends[i]].mean(0)
            above += w["down"][nodes.relations[i]] * x[heads[i]] * (heads[i] != i)
            below = sum(w["up"][nodes.relations[c]] * x[c] * (heads[c] == i != c) for c in range(length))
            hidden = np.maximum(np.concatenate([beside, above, below]) @ w["expand.kernel"] + w["expand.bias"], 0)
            assert_allclose(found[text, i], h[text, i] + hidden @ w["contract.kernel"] + w["contract.bias"], atol=1e-4)


def test_attention_across_the_pair_equals_its_formula():
    graph, layer = nodes_of(ACTIVE, PASSIVE), randomized(CrossAttention(6, rngs=nnx.Rngs(0)))
    rng, w = np.random.default_rng(0), weights_of(layer)
    x, similarities = (
        rng.normal(size=(2, 8, 6)).astype("f"),
        Similarities(*rng.uniform(-0.5, 1, (3, 2, 8, 8)).astype("f")),
    )
    meaning, polarity, identity = (matrix[0, :5, :7] for matrix in similarities)
    scores = 5 * (np.stack([meaning, identity, abs(polarity), polarity], 2) @ w["likeness_weights"] - w["nothing"])
    scores += (x[0, :5] @ w["context.kernel"]) @ (x[1, :7] @ w["context.kernel"]).T * 2 / 3
    guess = 1 / (1 + np.exp(1 - scores))
    for i, j in np.ndindex(5, 7):
        left = guess[i - 1, j - 1] if i and j else i == j
        right = guess[i + 1, j + 1] if i < 4 and j < 6 else 0
        governors, roles = guess[graph.governors[0, i], graph.governors[1, j]], graph.roles[0, i] == graph.roles[1, j]
        scores[i, j] += 5 * w["place_weights"] @ [governors, left, right, roles]
    expected = [softmax(np.append(row, 0))[:-1] for row in scores]
    found = cross_attention(Params(None, w), x, similarities, graph)[0]
    assert_allclose(found[:5, :7], expected, atol=1e-5)
    assert not np.any(found[:, 7:]) and not np.any(found[5:])


@pytest.mark.parametrize(("other", "agrees"), [(ACTIVE, 1), (PASSIVE, 1), (SWAPPED, 0)])
def test_roles_agree_in_the_passive_and_not_after_a_swap(other, agrees):
    words = np.array([[*text.split(), *[f"pad{side}"] * 8][:8] for side, text in enumerate((ACTIVE, other))])
    links = (words[:, :, None] == words[::-1, None, :]).astype("f")
    features = agreement_features(links, Similarities(links, links, links), nodes_of(ACTIVE, other))
    same_role, same_role_and_governor, another_in_my_place = features[0, 1, np.array([3, 15, 16])]
    assert (same_role, same_role_and_governor, another_in_my_place) == (agrees, agrees, 1 - agrees)


@pytest.mark.parametrize("syntax", [True, False])
def test_outputs_depend_on_neither_padding_nor_batch_nor_side(syntax):
    alone = run(model(syntax=syntax), batch_of((ACTIVE, PASSIVE)))
    crowded = run(model(syntax=syntax), batch_of((PASSIVE, ACTIVE), (ACTIVE, PASSIVE), words=12, rows=3))
    for task, logits in crowded.logits.items():
        assert_allclose(logits[1], alone.logits[task][0], atol=1e-4)
        assert np.allclose(logits[0], logits[1], atol=1e-4) == (task != "nli")
        assert np.isfinite(logits).all()


def test_a_sentence_vector_does_not_see_the_other_text():
    sentences = run(model(syntax=True), batch_of((ACTIVE, PASSIVE), (ACTIVE, "no"), words=12, rows=3)).sentences
    assert_allclose(sentences[0, 0], sentences[1, 0], atol=1e-6)


def test_every_weight_gets_a_finite_gradient():
    def loss(model, batch):
        return sum(logits[0, 0] for logits in model(batch).logits.values())

    gradients = nnx.jit(nnx.grad(loss))(model(syntax=True), batch_of((ACTIVE, f"{PASSIVE} 猫"), rows=2))
    for path, gradient in jax.tree.leaves_with_path(gradients):
        assert np.isfinite(gradient).all() and np.any(gradient), path


def test_a_texts_sentences_are_parsed_alone():
    texts = [tokenize(text) for text in ("Dogs bark. The cat sleeps!", "The cat sleeps!")]
    whole, last = map(parse_of, featurize_texts(texts, bundled_parser(), None))
    assert whole.heads[3:].tolist() == (last.heads + 3).tolist()
    assert whole.relations[3:].tolist() == last.relations.tolist()


def test_sentences_end_after_their_closing_marks():
    sentences = split_sentences(tokenize('Dr. Lee said "Go!" It rained... all day. (Why?) So'))
    assert [" ".join(words) for words in sentences] == [
        'Dr. Lee said " Go ! "',
        "It rained ... all day .",
        "( Why ? )",
        "So",
    ]


@given(st.lists(st.sampled_from(["a", ".", "?", '"', ")", "..."])), st.integers(0, 300))
def test_splitting_loses_no_word(start, run_on):
    words = (*start, *["b"] * run_on)
    sentences = split_sentences(words)
    assert sum(sentences, ()) == words
    assert all(0 < len(sentence) <= LONGEST_SENTENCE for sentence in sentences)


@pytest.mark.parametrize(
    ("a", "b", "same"),
    [("Three", "3", True), ("1,000", "1000", True), ("-LRB-", "(", True), ("30", "3", False), ("1.5", "15", False)],
)
def test_identity_ignores_spelling_alone(a, b, same):
    assert (identity_of(a) == identity_of(b)) == same
