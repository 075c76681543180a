import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit, log_softmax, logit, softmax

from jaxgraph_sts.models.align import sum_of_pieces
from jaxgraph_sts.models.check import CheckConfig
from jaxgraph_sts.models.head import COSINE_MIDDLE
from jaxgraph_sts.models.relatedness import ContextLayer, TextEncoder
from jaxgraph_sts.models.two_stage import TASKS, TwoStage, TwoStageConfig, corrected_logits
from jaxgraph_sts.runtime.weights import weights_of
from jaxgraph_sts.training.encoder_steps import pack_texts
from jaxgraph_sts.training.losses import group_loss
from jaxgraph_sts.training.scales import with_fitted_scales
from tests.builders import randomized

CONFIG = TwoStageConfig(20, 0, 0.0, 8, 6, 1, check=CheckConfig(6, 5, 2, 2, 1, 1, 4))


@pytest.fixture(scope="module")
def model():
    return TwoStage(CONFIG, rngs=nnx.Rngs(0))


def random_logits(count, seed=0):
    rng = np.random.default_rng(seed)
    return {task.name: rng.normal(0, 2, (count, len(task.values))).astype("f") for task in TASKS}


def test_a_context_layer_equals_its_equation():
    layer = randomized(ContextLayer(4, 5, rngs=nnx.Rngs(0)))
    w, h = weights_of(layer), np.random.default_rng(0).normal(size=(6, 4)).astype("f")
    x, expected = h / np.sqrt((h**2).mean(1, keepdims=True) + 1e-6) * w["norm.scale"], h.copy()
    for i in range(6):
        near = sum(c * x[i + k] for c, k in zip(w["neighbours"], (-2, -1, 1, 2), strict=True) if 0 <= i + k < 6)
        hidden = (x[i] + near) @ w["expand.kernel"] + w["expand.bias"] + x.mean(0) @ w["whole.kernel"]
        expected[i] += np.maximum(hidden, 0) @ w["contract.kernel"] + w["contract.bias"]
    assert_allclose(layer(jnp.asarray(h)[None], jnp.ones((1, 6), int), jnp.ones((1, 1, 6)))[0], expected, atol=1e-4)


def test_packed_texts_do_not_read_each_other():
    rng, encoder = np.random.default_rng(0), randomized(TextEncoder(8, 6, 2, rngs=nnx.Rngs(0)))
    table = jnp.asarray(rng.normal(size=(20, 8)), jnp.float32).at[0].set(0)
    pieces = pack_texts([np.ones((1, 1), int)], 1, 1).pieces.shape[2]
    texts = [rng.integers(1, 20, (length, pieces)) for length in (3, 3, 3, 3, 30)]
    batch = pack_texts(texts, 2, 8)
    together = encoder(sum_of_pieces(table[batch.used], batch.pieces), jnp.asarray(batch.text_ids), 12).reshape(-1, 8)
    assert (batch.slots >= 0).tolist() == [True] * 4 + [False]
    alone = encoder(sum_of_pieces(table, np.stack(texts[:4])), jnp.ones((4, 3), int))[:, 0]
    assert_allclose(together[batch.slots[:4]], alone, atol=1e-5)


def test_the_group_loss_equals_its_definition():
    vectors, groups = np.random.default_rng(0).normal(0, 0.2, (6, 3)), np.array([0, 0, 0, 1, -1, 2])
    losses = []
    for row in range(3):
        others = [other for other in (0, 1, 2, 3, 5) if other != row]
        losses.append(-log_softmax(vectors[others] @ vectors[row] / 0.1)[:2].mean())
    assert group_loss(jnp.asarray(vectors), jnp.asarray(groups), 0.1) == pytest.approx(np.mean(losses), abs=1e-4)


def test_the_scores_equal_their_equations(model):
    scales, checked, cosines = model.scales.weights(np), random_logits(9), np.linspace(0.1, 0.9, 9, dtype="f")
    scales["duplicate_output"] = np.array([0.7, -1])
    found = jax.tree.map(lambda x: softmax(x, 1), corrected_logits(CONFIG, scales, cosines, checked, np))
    gate = np.interp(cosines, [CONFIG.check_from, CONFIG.check_fully_from], [0, 1])
    conflict = gate * expit(np.polyval(scales["conflict"], np.diff(checked["conflict"])[:, 0]))
    correction = gate * scales["duplicate_check"] * np.diff(checked["duplicate"])[:, 0].clip(-4, 4)
    related = expit(np.polyval(scales["duplicate"], cosines - COSINE_MIDDLE) + correction)
    duplicate = expit(0.7 * logit(related * (1 - conflict) ** scales["veto"]) - 1)
    assert_allclose(found["conflict"][:, 1], conflict, atol=1e-5)
    assert_allclose(found["duplicate"][:, 1], duplicate, atol=1e-5)


@given(st.integers(0, 100), st.floats(-1, CONFIG.check_from))
def test_under_the_gate_the_check_changes_no_score_but_entailment(model, seed, cosine):
    scales, cosines = model.scales.weights(np), np.array([cosine])
    first, second = (corrected_logits(CONFIG, scales, cosines, random_logits(1, own), np) for own in (seed, seed + 1))
    for task in ("similarity", "duplicate", "conflict"):
        assert_allclose(first[task], second[task], atol=1e-5)


@given(st.integers(0, 100))
def test_no_verdict_lifts_a_pair_above_the_highest_score_of_its_cosine(fast, seed):
    engine, cosines = fast.engine, np.linspace(fast.engine.model.config.check_from + 0.01, 1, 50, dtype="f")
    checked = {name: 5 * x for name, x in random_logits(50, seed).items()}
    logits = corrected_logits(engine.model.config, engine.model.scales.weights(np), cosines, checked, np)
    assert (0.999 * softmax(logits["duplicate"], 1)[:, 1] <= engine.highest_scores(cosines) + 1e-5).all()


def test_fitting_recovers_the_scales_that_made_the_labels(model):
    checked, cosines = random_logits(500), np.linspace(0.2, 1, 500, dtype="f")
    true = model.scales.weights(np) | {"duplicate": np.array([9, -1], "f")}
    targets = softmax(corrected_logits(CONFIG, true, cosines, checked, np)["duplicate"], 1)
    fitted = with_fitted_scales(model, ["duplicate"], cosines, checked, {"duplicate": targets})
    assert_allclose(fitted.scales.weights(np)["duplicate"], [9, -1], atol=0.2)
    assert not np.allclose(model.scales.weights(np)["duplicate"], [9, -1], atol=0.2)
