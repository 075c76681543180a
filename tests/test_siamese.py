"""GCN, R-GCN, GMN and the baselines, against their equations in NumPy, a word at a time."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from jaxgraph_sts.features.records import empty_records
from jaxgraph_sts.graphs.batches import padded_batch
from jaxgraph_sts.graphs.blocks import Layout
from jaxgraph_sts.graphs.dependency import LOOP, dependency_blocks, stop_word_identities
from jaxgraph_sts.graphs.schema import PADDING
from jaxgraph_sts.models.siamese import SiameseConfig
from jaxgraph_sts.models.variants import VARIANTS
from jaxgraph_sts.nn.typed import tiles_of, typed_product
from jaxgraph_sts.runtime.weights import weights_of
from jaxgraph_sts.syntax.labels import RELATIONS, UNIVERSAL_TAGS
from jaxgraph_sts.tasks import DUPLICATE, ONE_TO_FIVE
from jaxgraph_sts.text.lexemes import identity_of
from jaxgraph_sts.training.settings import Settings
from tests import reference
from tests.builders import randomized
from tests.reference import softmax, under

SLOTS = 7
STOP = identity_of("the")
run = nnx.jit(lambda model, batch: model(batch))
seeds = st.integers(0, 10_000)


def text(seed):
    """A random tree, in which some words are stop words and some have no vector."""
    rng = np.random.default_rng(seed)
    records = empty_records(count := rng.integers(1, SLOTS + 1), 10)
    order = rng.permutation(count)
    records["heads"][order] = [order[rng.integers(max(place, 1))] for place in range(count)]
    records["tags"], records["relations"] = (rng.integers(len(x), size=count) for x in (UNIVERSAL_TAGS, RELATIONS))
    records["identities"] = rng.choice([STOP, 1, 2], count)
    records["vectors"] = rng.normal(size=(count, 10)) * (rng.random((count, 1)) > 0.15)
    return records


@cache
def model_of(variant, task=DUPLICATE, **changes):
    sizes = {"variant": variant, "width": 6, "first_hidden": 8, "second_hidden": 5, "temperature": 0.7}
    config = SiameseConfig((task,), 10, head_width=4, **Settings.of(sizes | changes).model)
    model = VARIANTS[variant].build(config, rngs=nnx.Rngs(0))
    stop_words, model.stop_words = model.stop_words, nnx.data(None)
    randomized(model).stop_words = stop_words and nnx.Variable(jnp.asarray(stop_word_identities()))
    return model


def leaky(x, slope=0.01):
    return np.where(x > 0, x, slope * x)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def incoming_edges(records, drop):
    """For each word that stays, its senders with the edge's type."""
    heads = records["heads"].tolist()
    kept = [i for i, head in enumerate(heads) if head == i or not (drop and records["identities"][i] == STOP)]
    edges = {i: [(i, LOOP)] for i in kept}
    for word in (i for i in kept if heads[i] != i):
        head = heads[word]
        while head not in kept:
            head = heads[head]
        edges[head].append((word, records["relations"][word]))
        edges[word].append((head, len(RELATIONS) + records["relations"][word]))
    return edges


def gcn_layer(w, x, edges, tags):
    return {
        i: sum(x[j] @ w["w.kernel"] / np.sqrt(len(edges[i]) * len(edges[j])) for j, _ in edges[i]) + w["b"]
        for i in edges
    }


def rgcn_layer(w, x, edges, tags):
    if "w.kernel" in w:
        matrices = w["w.kernel"]
    else:
        matrices = np.einsum("tb,bio->tio", w["w.shares"], np.split(w["w.bases.kernel"], w["w.shares"].shape[1], 1))
    sent, h = {j: x[j] @ matrices[tags[j]] for j in edges}, {}
    for i, incoming in edges.items():
        scores = np.array([w["a_src.kernel"][:, r] @ sent[j] + w["a_dst.kernel"][:, r] @ x[i] for j, r in incoming])
        alpha = softmax(leaky(scores, 0.1) / 0.7)
        h[i] = np.mean([share * sent[j] for share, (j, _) in zip(alpha, incoming, strict=True)], axis=0)
    return h


def lstm(w, words):
    h = c = np.zeros(len(w["from_state.kernel"]))
    for x in words:
        i, f, g, o = np.split(x @ w["from_input.kernel"] + w["from_input.bias"] + h @ w["from_state.kernel"], 4)
        c = sigmoid(f + 1) * c + sigmoid(i) * np.tanh(g)
        h = sigmoid(o) * np.tanh(c)
    return h


def read(variant, w, x, edges, tags):
    if variant in ("gcn", "rgcn", "gmn"):
        for layer in range(3):
            x = {i: leaky(x[i]) if layer else x[i] for i in edges}
            x = (gcn_layer if variant == "gcn" else rgcn_layer)(under(w, f"layers.{layer}"), x, edges, tags)
        return np.mean(list(x.values()), axis=0)
    words = [x[i] for i in edges]
    if variant in ("lstm", "bilstm"):
        orders = [words, words[::-1]][: 1 + (variant == "bilstm")]
        return np.concatenate([lstm(under(w, f"directions.{n}"), order) for n, order in enumerate(orders)])
    shares = {i: x[i].any() * (np.exp(10 * w["log_weights"][tags[i], 0]) if w else 1) for i in edges}
    return sum(shares[i] * x[i] for i in edges) / (sum(shares.values()) + 1e-6)


def expected_logits(variant, model, pair):
    w, vectors = weights_of(model), []
    for records in pair:
        x = records["vectors"].astype(float)
        x = (x - w["projection.mean"]) @ w["projection.axes"] * x.any(1, keepdims=True)
        edges = incoming_edges(records, model.config.drop_stop_words)
        vector = read(variant, under(w, "reader"), x, edges, records["tags"])
        vectors.append(vector / np.sqrt(vector @ vector + 1e-9) * np.sqrt(6))
    (a, b), w = vectors, under(w, "head")
    if "scales" in w:
        return 8 * ((a @ b / np.sqrt((a @ a) * (b @ b) + 1e-6) - 0.6) * w["scales"] + w["shifts"])
    if variant != "gmn":
        return reference.head(w, a, b)
    h = np.concatenate([a * b, np.abs(a - b), (a + b) / 2])
    for layer in range(2):
        h = leaky(h @ w[f"hidden.{layer}.kernel"] + w[f"hidden.{layer}.bias"])
    return np.append(0, h @ w["output.kernel"] + w["output.bias"])


@pytest.mark.parametrize(
    ("variant", "changes"),
    [
        *((variant, {}) for variant in ("mean", "bert", "lstm", "gcn", "rgcn")),
        *((variant, {"drop_stop_words": True}) for variant in ("weighted", "gcn", "gmn")),
        ("bilstm", {"task": ONE_TO_FIVE}),
        ("rgcn", {"bases": 3}),
    ],
)
@given(seeds, seeds)
def test_a_model_equals_its_equations(variant, changes, a, b):
    model, pair = model_of(variant, **changes), (text(a), text(b))
    (found,) = run(model, padded_batch([pair, pair[::-1]], Layout(SLOTS, 0), 3)).logits.values()
    assert_allclose(found[0], expected_logits(variant, model, pair), atol=5e-3, rtol=2e-3)
    assert_allclose(found[0], found[1], atol=1e-3, rtol=1e-4)
    assert np.isfinite(found).all()


def test_the_default_sizes_are_the_papers():
    config = SiameseConfig((DUPLICATE,), 300, **Settings.of({"variant": "gmn"}).model)
    model = nnx.eval_shape(lambda: VARIANTS["gmn"].build(config, rngs=nnx.Rngs(0)))
    assert [layer.w.kernel.shape[1:] for layer in model.reader.layers] == [(300, 384), (384, 192), (192, 300)]
    assert [layer.out_features for layer in (*model.head.hidden, model.head.output)] == [256, 128, 1]


@given(seeds)
def test_dropping_stop_words_keeps_the_graph_connected(seed):
    batch = padded_batch([(text(seed), text(seed))], Layout(SLOTS, 0), 1)
    dropped = batch.lexemes.identities == STOP
    graphs = jax.device_get(jax.jit(dependency_blocks)(batch.parses, batch.vectors, dropped))
    real = (graphs.edges.types != PADDING) & np.array([[True], [False]])
    found = zip(graphs.receivers[real], graphs.senders[real], graphs.edges.types[real], strict=True)
    assert sorted(found) == sorted(
        (i, *edge) for i, incoming in incoming_edges(text(seed), True).items() for edge in incoming
    )
    tags, types = graphs.nodes.types[0], jax.jit(lambda x: x.dense_edges().types)(graphs)[0]
    kept = np.flatnonzero(tags != PADDING)
    assert dropped[0, 0, kept].sum() <= 1
    assert np.linalg.matrix_power(np.asarray(types != PADDING)[np.ix_(kept, kept)] * 1.0, SLOTS).all()


def test_the_gradients_over_edges_are_finite_with_padding():
    batch = padded_batch([(text(seed), text(seed + 9)) for seed in range(3)], Layout(SLOTS, 0), 4)
    gradients = nnx.jit(nnx.grad(lambda model: model(batch).logits["duplicate"][:3, 1].sum()))(model_of("rgcn"))
    assert all(np.isfinite(x).all() and x.any() for x in jax.tree.leaves(gradients["reader"]))


@jax.jit
def tiled_and_gathered(x, kernels, types):
    def tiled(x, kernels):
        return jnp.sin(typed_product(x, kernels, tiles_of(types, 5))).sum()

    def gathered(x, kernels):
        return jnp.sin(jnp.einsum("ni,nio->no", x, kernels[types]) * (types >= 0)[:, None]).sum()

    return [jax.value_and_grad(loss, (0, 1))(x, kernels) for loss in (tiled, gathered)]


@given(seeds, st.integers(0, 5))
def test_tiles_give_the_values_and_gradients_of_a_matrix_for_each_node(seed, kinds):
    rng = np.random.default_rng(seed)
    found = tiled_and_gathered(rng.normal(size=(70, 3)), rng.normal(size=(5, 3, 4)), rng.integers(-1, kinds, 70))
    jax.tree.map(lambda ours, plain: assert_allclose(ours, plain, atol=1e-4), *found)


def test_the_accelerators_tiles_give_the_same_with_no_loop(monkeypatch):
    rng = np.random.default_rng(0)
    given = rng.normal(size=(70, 3)), rng.normal(size=(5, 3, 4)), rng.integers(-1, 4, 70)
    assert "while" not in jax.export.export(tiled_and_gathered, platforms=["cuda"])(*given).mlir_module()
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda cpu, default: default())
    found = jax.jit(lambda *args: tiled_and_gathered.__wrapped__(*args))(*given)
    jax.tree.map(lambda ours, plain: assert_allclose(ours, plain, atol=1e-4), *found)
