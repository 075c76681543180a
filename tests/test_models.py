from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from hypothesis import assume, given
from numpy.testing import assert_allclose

from jaxgraph_sts.graphs.blocks import Layout
from jaxgraph_sts.graphs.constituency import PhraseNodes, constituency_blocks
from jaxgraph_sts.graphs.schema import PADDING, EdgeType, NodeType
from jaxgraph_sts.models.attention import GraphAttention, PropagationStep
from jaxgraph_sts.models.head import PairHead, WordComparison
from jaxgraph_sts.runtime.weights import weights_of
from jaxgraph_sts.syntax.arrays import CHAIN
from jaxgraph_sts.syntax.treebanks import from_penn
from jaxgraph_sts.tasks import NLI, ONE_TO_FIVE, ZERO_TO_FIVE, expected_score
from tests import reference
from tests.builders import DOG, MAN, NOUN, ORDER, batch_of, model_of, randomized, trees

ROOMY = Layout(word_slots=12, phrase_slots=24)
EVERY_PATH = ",".join(kind.name for kind in EdgeType)
model = cache(model_of)
run = nnx.jit(lambda model, batch, key=None: model(batch, key))
propagate = nnx.jit(lambda model, blocks: model.propagate(blocks.on_paths(model.paths), ROOMY))
build = jax.jit(lambda batch: constituency_blocks(batch.parses, batch.vectors, batch.layout, PhraseNodes(2)))


@pytest.fixture
def block():
    rng = np.random.default_rng(1)
    linked = np.array([[[1, 1, 0, 1], [0, 0, 1, 0], [0, 0, 0, 0]]], bool)
    return [jnp.asarray(x) for x in (*(rng.normal(size=size) for size in ((1, 3, 12), (1, 4, 12), (1, 4, 5))), linked)]


def fits_the_chains(tree):
    spans = [phrase[1:] for phrase in from_penn(tree).phrases]
    return max(map(spans.count, spans)) <= CHAIN


def neighbours(block, node):
    _, h_j, e_ij, linked = block
    return [(h_j[0, j], e_ij[0, j]) for j in np.flatnonzero(linked[0, node])]


def dense(layer, h_i, h_j, e_ij, linked):
    return layer.dense_messages(layer.dense_weights(h_i, h_j, e_ij, linked), h_j)


def test_attention_is_equations_3_to_5(block):
    layer = randomized(GraphAttention(12, 3, 5, rngs=nnx.Rngs(0)))
    expected = [reference.attention(weights_of(layer), block[0][0, node], neighbours(block, node)) for node in (0, 1)]
    assert_allclose(dense(layer, *block)[0], [*expected, np.zeros(12)], atol=1e-5)
    # With few receivers, it sums before it multiplies.
    assert_allclose(dense(layer, block[0][:, :1], *block[1:3], block[3][:, :1])[0], expected[:1], atol=1e-5)
    h_i, h_j, e_ij, linked = (x[0] for x in block)
    receivers, senders = (jnp.append(x, 3) for x in np.nonzero(linked))  # The last edge is padding.
    assert_allclose(layer(h_i, h_j, e_ij[senders], senders, receivers), [*expected, np.zeros(12)], atol=1e-5)
    forms = (lambda module: dense(module, *block), lambda module: module(h_i, h_j, e_ij[senders], senders, receivers))
    gradients = [nnx.jit(nnx.grad(lambda module, form=form: jnp.sin(form(module)).sum()))(layer) for form in forms]
    jax.tree.map(lambda dense, over_edges: assert_allclose(dense, over_edges, atol=1e-4), *gradients)


def test_a_step_adds_a_residual_and_a_feed_forward_block(block):
    layer = randomized(PropagationStep(12, 3, 5, 7, 0.5, rngs=nnx.Rngs(0)))
    expected = [reference.step(weights_of(layer), block[0][0, node], neighbours(block, node)) for node in range(3)]
    assert_allclose(layer(block[0], dense(layer.attention, *block), block[3].any(2))[0], expected, atol=1e-5)


def test_dense_blocks_give_the_logits_of_the_edges():
    network = model_of("npvp", feedback=True, phrase_layers=3, meta_paths=EVERY_PATH)
    batch, found = batch_of((DOG, MAN), (ORDER, NOUN), rows=3, layers=3), []
    for network.dense in (True, False):
        found.append(run(network, batch).logits["similarity"])
    assert_allclose(*found, atol=1e-4, equal_nan=False)


def test_each_word_is_compared_with_what_it_attends_to_in_the_other_sentence():
    layer = randomized(WordComparison(4, rngs=nnx.Rngs(0)))
    w, words = weights_of(layer), np.random.default_rng(0).normal(size=(6, 4)).astype("f")
    found, keys = layer(jnp.asarray(words[None]), jnp.arange(6)[None] != 5)[0][0], words @ w["key.kernel"]
    for word, others in ((0, [1, 3]), (3, [0, 2, 4])):
        x, partner = words[word], reference.softmax(keys[others] @ keys[word] / 2) @ words[others]
        hidden = np.concatenate([x, x - partner, x * partner]) @ w["expand.kernel"] + w["expand.bias"]
        assert_allclose(found[word], x + np.maximum(hidden, 0) @ w["contract.kernel"] + w["contract.bias"], atol=1e-5)
    vectors = nnx.jit(lambda network, batch: network.encode(batch))(
        model("ws", compare_words=True), batch_of((DOG, MAN), (DOG, NOUN))
    )
    assert_allclose(vectors[0, 0], vectors[1, 0], atol=1e-5)


@pytest.mark.parametrize("task", [ONE_TO_FIVE, NLI])
@pytest.mark.parametrize("extended", [False, True])
def test_the_head_is_equations_6_to_9(task, extended):
    head = randomized(PairHead(12, 6, task, extended=extended, rngs=nnx.Rngs(0)))
    left, right = jnp.asarray(np.random.default_rng(0).normal(size=(2, 12)))
    assert_allclose(head(left, right), reference.head(weights_of(head), left, right), atol=1e-5)
    assert np.allclose(head(left, right), head(right, left)) != (extended and task == NLI)


def test_the_score_is_equation_10():
    assert_allclose(expected_score(np.array([[0, 0, 0.4, 0.6, 0]]), ONE_TO_FIVE), [3.6])
    assert_allclose(expected_score(np.array([[0.5, 0.5, 0, 0, 0, 0]]), ZERO_TO_FIVE), [0.5])


@pytest.mark.parametrize(
    ("variant", "layers", "extras"), [("ws", 2, True), ("cp", 1, True), ("npvp", 2, False), ("npvp", 3, True)]
)
@given(trees, trees)
def test_the_model_equals_a_walk_over_the_trees(variant, layers, extras, a, b):
    assume(fits_the_chains(a) and fits_the_chains(b))
    network = model(variant, phrase_layers=layers, extended_head=extras, compare_phrases=extras)
    found = run(network, batch_of((a, b), (DOG, MAN), layout=ROOMY, layers=layers)).logits["similarity"]
    assert_allclose(found, [reference.logits(network, a, b), reference.logits(network, DOG, MAN)], atol=1e-4)


def test_attention_weights_get_a_gradient():
    # A receiver's weights cancel in the softmax unless its scores fall on both sides of the Leaky ReLU's bend.
    pairs = [(DOG, MAN), *((MAN.replace("red", word).replace("man", word * 2), DOG) for word in "bcdefghijklmnopq")]
    gradients = nnx.jit(nnx.grad(lambda model, batch: model(batch).logits["similarity"][:, 0].sum()))(
        model("npvp"), batch_of(*pairs)
    )
    for step in ("word_to_phrase", "phrase_to_phrase", "phrase_to_sentence", "word_to_sentence"):
        for path, gradient in nnx.to_flat_state(gradients["steps"][step]["attention"]):
            assert np.abs(gradient[...]).max() > 1e-7, (step, path)
    # A link across the pair is its node's only edge, so its attention is 1 and only the message is learned.
    assert np.abs(gradients["steps"]["across_pair"]["attention"]["w_q"]["kernel"][...]).max() > 1e-7
    assert np.abs(gradients["edge_types"][...]).max() > 1e-7
    assert np.abs(gradients["edge_tags"][...]).max() > 1e-7


@given(trees, trees)
def test_a_score_depends_neither_on_padding_nor_on_the_batch(a, b):
    alone = run(model("npvp"), batch_of((DOG, MAN))).logits["similarity"][0]
    crowded = batch_of((a, b), (DOG, MAN), (b, a), layout=ROOMY, rows=5)
    padding = np.arange(ROOMY.word_slots) >= crowded.parses.length[..., None]
    crowded.vectors[padding] = np.nan
    crowded.parses.penn_tags[padding] = 7
    logits = run(model("npvp"), crowded).logits["similarity"]
    assert_allclose(logits[1], alone, atol=1e-5)
    assert_allclose(logits[0], logits[2], atol=1e-5)
    assert np.isfinite(logits).all()


def nudged(graphs, *types):
    chosen = np.isin(graphs.nodes.types, types)[..., None]
    return graphs._replace(nodes=graphs.nodes._replace(vectors=graphs.nodes.vectors + chosen))


@pytest.mark.parametrize(("variant", "phrases_count"), [("ws", False), ("cp", True), ("npvp", True)])
def test_the_mask_decides_whether_phrases_reach_the_sentence(variant, phrases_count):
    graphs = build(batch_of((DOG, MAN), layout=ROOMY))
    before = propagate(model(variant), graphs).sentences
    for kind, counts in [
        (NodeType.WORD, True),
        *((kind, phrases_count) for kind in (NodeType.NP, NodeType.VP, NodeType.PHRASE)),
    ]:
        assert np.array_equal(propagate(model(variant), nudged(graphs, kind)).sentences, before) != counts


def test_the_variants_are_one_model_with_edges_removed():
    graphs = build(batch_of((DOG, MAN), layout=ROOMY))
    for variant in ("ws", "cp"):
        kept = np.isin(graphs.edges.types, list(model(variant).paths))
        cut = graphs._replace(edges=graphs.edges._replace(types=np.where(kept, graphs.edges.types, PADDING)))
        assert_allclose(
            propagate(model("npvp"), cut).logits["similarity"],
            propagate(model(variant), graphs).logits["similarity"],
            atol=1e-6,
        )
    assert model("npvp").paths == set(EdgeType) - {EdgeType.SENTENCE_SENTENCE}


def test_meta_paths_choose_the_steps_and_edge_types_can_be_left_out():
    batch = batch_of((DOG, MAN), (DOG, NOUN), layout=ROOMY)
    as_ws, linked = (model("npvp", meta_paths=x) for x in ("word-sentence", "word-sentence, sentence-sentence"))
    assert_allclose(*(run(x, batch).logits["similarity"] for x in (as_ws, model("ws"))), atol=1e-6)
    outputs, alone = run(linked, batch), nnx.jit(lambda network: network.encode(batch))(linked)
    assert sorted(outputs.attention) == ["sentence_to_sentence", "word_to_sentence"]
    assert not np.allclose(*outputs.sentences[:, 0], atol=1e-3) and np.allclose(*alone[:, 0], atol=1e-5)

    without, zeroed = model_of("npvp", edge_types=False), model_of("npvp")
    assert "edge_types" not in weights_of(without)
    nnx.update(zeroed, nnx.state(without))
    assert not np.allclose(*(run(x, batch).sentences for x in (without, zeroed)), atol=1e-4)
    zeroed.edge_types[...] *= 0
    assert_allclose(*(run(x, batch).sentences for x in (without, zeroed)), atol=1e-5)


@pytest.mark.parametrize(("variant", "linked"), [("ws", False), ("cp", False), ("npvp", True)])
def test_links_across_the_pair_change_the_sentence_vectors(variant, linked):
    outputs = run(model(variant), batch_of((DOG, MAN), (DOG, ORDER), (DOG, NOUN)))
    assert np.allclose(outputs.sentences[0, 0], outputs.sentences[2, 0], atol=1e-4) != linked
    assert np.allclose(outputs.sentences[1, 0], outputs.sentences[2, 0], atol=1e-4) != linked
    assert outputs.phrase_links.tolist() == [[linked, linked], [False, linked], [False, False]]


def test_dropout_follows_its_key():
    batch = batch_of((DOG, MAN))
    first, again, other = (run(model("npvp"), batch, jax.random.key(seed)).logits["similarity"] for seed in (0, 0, 1))
    assert np.array_equal(first, again)
    assert not np.allclose(first, other)


@pytest.mark.parametrize(("variant", "changes"), [("npvp", {"prune_phrases": 2}), ("cp", {"feedback": True})])
@given(trees, trees)
def test_pruning_and_feedback_equal_a_walk_over_the_trees(variant, changes, a, b):
    assume(fits_the_chains(a) and fits_the_chains(b))
    network = model(variant, **changes)
    found = run(network, batch_of((a, b), layout=ROOMY)).logits["similarity"][0]
    assert_allclose(found, reference.logits(network, a, b), atol=2e-3)
