import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit, log_softmax, logit, softmax

from jaxgraph_sts.models.modules import ContextLayer, TextEncoder, TwoStage
from jaxgraph_sts.models.two_stage import (
    TASKS,
    CheckConfig,
    TwoStageConfig,
    context_layer,
    score,
    task_logits,
    text_encoder,
    upper_bound,
)
from jaxgraph_sts.nn.backend import Params
from jaxgraph_sts.nn.functional import neighbour_masks, sum_of_pieces
from jaxgraph_sts.runtime.weights import weights_of
from jaxgraph_sts.tasks import COSINE_MIDDLE, DUPLICATE
from jaxgraph_sts.text.tokenized import PairFeatures
from jaxgraph_sts.training.encoder_steps import pack_texts
from jaxgraph_sts.training.losses import group_loss
from jaxgraph_sts.training.output_layer import output_weights, with_fitted_output, with_output_weights
from tests.builders import randomized

CONFIG = TwoStageConfig(20, 0, 0.0, 8, 6, 1, check=CheckConfig(6, 5, 2, 2, 1, 1, 4))


@pytest.fixture(scope="module")
def bundle(fast):
    return fast.bundle.with_model(TwoStage(CONFIG, rngs=nnx.Rngs(0)))


def logits_of(bundle, cosines, checked):
    params = Params(bundle.config, bundle.weights)
    return {task.name: task_logits(params, task, cosines, checked) for task in TASKS}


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
    for params, xp in ((layer, jnp), (Params(None, w), np)):
        found = context_layer(
            params, xp.asarray(h)[None], neighbour_masks(xp.ones((1, 6), int)), xp.ones((1, 1, 6), "f")
        )
        assert_allclose(found[0], expected, atol=1e-4)


def test_packed_texts_do_not_read_each_other():
    rng, encoder = np.random.default_rng(0), randomized(TextEncoder(8, 6, 2, rngs=nnx.Rngs(0)))
    table = jnp.asarray(rng.normal(size=(20, 8)), jnp.float32).at[0].set(0)
    pieces = pack_texts([np.ones((1, 1), int)], 1, 1).pieces.shape[2]
    texts = [rng.integers(1, 20, (length, pieces)) for length in (3, 3, 3, 3, 30)]
    batch = pack_texts(texts, 2, 8)
    together = text_encoder(
        encoder,
        sum_of_pieces(Params(None, {"embedding": table}), batch.pieces),
        jnp.asarray(batch.text_ids),
        12,
    ).reshape(-1, 8)
    assert (batch.slots >= 0).tolist() == [True] * 4 + [False]
    alone = text_encoder(
        encoder, sum_of_pieces(Params(None, {"embedding": table}), np.stack(texts[:4])), jnp.ones((4, 3), int), 1
    )[:, 0]
    assert_allclose(together[batch.slots[:4]], alone, atol=1e-5)


def test_the_group_loss_equals_its_definition():
    vectors, groups = np.random.default_rng(0).normal(0, 0.2, (6, 3)), np.array([0, 0, 0, 1, -1, 2])
    losses = []
    for row in range(3):
        others = [other for other in (0, 1, 2, 3, 5) if other != row]
        losses.append(-log_softmax(vectors[others] @ vectors[row] / 0.1)[:2].mean())
    assert group_loss(jnp.asarray(vectors), jnp.asarray(groups), 0.1) == pytest.approx(np.mean(losses), abs=1e-4)


def test_the_scores_equal_their_equations(bundle):
    weights, checked, cosines = output_weights(bundle), random_logits(9), np.linspace(0.1, 0.9, 9, dtype="f")
    found = logits_of(with_output_weights(bundle, {"duplicate_output": [0.7, -1]}), cosines, checked)
    gate = np.interp(cosines, [CONFIG.check_from, CONFIG.check_fully_from], [0, 1])
    conflict = gate * expit(np.polyval(weights["conflict"], np.diff(checked["conflict"])[:, 0]))
    correction = gate * weights["duplicate_check"] * np.diff(checked["duplicate"])[:, 0].clip(-4, 4)
    related = expit(np.polyval(weights["duplicate"], cosines - COSINE_MIDDLE) + correction)
    duplicate = expit(0.7 * logit(related * (1 - conflict) ** weights["veto"]) - 1)
    assert_allclose(softmax(found["conflict"], 1)[:, 1], conflict, atol=1e-5)
    assert_allclose(softmax(found["duplicate"], 1)[:, 1], duplicate, atol=1e-5)


@given(st.integers(0, 100), st.floats(-1, CONFIG.check_from))
def test_under_the_gate_the_check_changes_no_score_but_entailment(bundle, seed, cosine):
    first, second = (logits_of(bundle, np.array([cosine]), random_logits(1, x)) for x in (seed, seed + 1))
    for task in ("similarity", "duplicate", "conflict"):
        assert_allclose(first[task], second[task], atol=1e-5)


@given(st.integers(0, 100))
def test_no_verdict_lifts_a_pair_above_its_upper_bound(fast, seed):
    model, cosines = (fast.engine.stages.params, fast.bundle.calibration), np.linspace(-1, 1, 99, dtype="f")
    checked = {name: 5 * x for name, x in random_logits(99, seed).items()}
    features = PairFeatures(*np.random.default_rng(seed).random((len(PairFeatures._fields), 99)) < 0.1)
    features = features._replace(shared=features.shared / 2)
    assert (score(*model, DUPLICATE, cosines, checked, features) <= upper_bound(*model, cosines, features) + 1e-5).all()


def test_fitting_recovers_the_weights_that_made_the_labels(bundle):
    checked, cosines = random_logits(500), np.linspace(0.2, 1, 500, dtype="f")
    targets = softmax(logits_of(with_output_weights(bundle, {"duplicate": [9, -1]}), cosines, checked)["duplicate"], 1)
    fitted = with_fitted_output(bundle, ["duplicate"], cosines, checked, {"duplicate": targets})
    assert_allclose(output_weights(fitted)["duplicate"], [9, -1], atol=0.2)
    assert not np.allclose(output_weights(bundle)["duplicate"], [9, -1], atol=0.2)
