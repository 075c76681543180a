import jax
import numpy as np
import pytest
from flax import nnx
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from jaxgraph_sts.datasets.pairs import Pair, Sentence
from jaxgraph_sts.evaluation.metrics import metrics
from jaxgraph_sts.tasks import DUPLICATE, NLI, NLI_CLASSES, ONE_TO_FIVE, ZERO_TO_FIVE
from jaxgraph_sts.training.losses import (
    batch_loss,
    contrastive_loss,
    entailment_of,
    kl_loss,
    phrase_loss,
    sparse_targets,
    targets_of,
)
from jaxgraph_sts.training.optimizers import optimizer
from jaxgraph_sts.training.settings import LossSettings, OptimizerSettings
from tests.builders import DOG, MAN, NOUN, ORDER, batch_of, model_of
from tests.reference import softmax


def pair(label, entailment=None):
    return Pair(Sentence("a"), Sentence("b"), label, "test", entailment)


@pytest.fixture(scope="module")
def outputs():
    batch = batch_of((DOG, MAN), (DOG, ORDER), (DOG, NOUN))
    return nnx.jit(lambda model, batch: model(batch))(model_of("npvp"), batch)


@given(st.floats(1, 5))
def test_a_sparse_target_has_the_score_as_its_mean(score):
    (target,) = sparse_targets(np.array([score]), ONE_TO_FIVE)
    assert_allclose([target.sum(), target @ [1, 2, 3, 4, 5]], [1, score], rtol=1e-6)
    assert set(np.flatnonzero(target) + 1) <= {np.floor(score), np.ceil(score)}


def test_the_loss_is_kl_for_scores_and_cross_entropy_for_classes():
    logits = np.array([0.3, -1.0, 2.0, 0.5, 0.0])
    p = softmax(logits)
    expected = 0.4 * np.log(0.4 / p[2]) + 0.6 * np.log(0.6 / p[3])
    assert_allclose(kl_loss(logits, sparse_targets(np.array([3.6]), ONE_TO_FIVE)[0]), expected, rtol=1e-5)
    assert_allclose(
        kl_loss(logits[:3], sparse_targets(np.array([1]), NLI)[0]), -np.log(softmax(logits[:3])[1]), rtol=1e-5
    )


@pytest.mark.parametrize(("label", "trained"), [("entailment", [1, 1]), ("contradiction", [0, 1]), ("neutral", [0, 0])])
def test_the_phrase_loss_follows_the_papers_rule(outputs, label, trained):
    index = NLI_CLASSES.index(label)
    targets = targets_of([pair(3.0, index)] * 3, ONE_TO_FIVE)
    surprise = -np.log(np.apply_along_axis(softmax, 2, np.asarray(outputs.phrase_logits))[:, :, index])
    # The second pair has no NP link, and the third has neither link.
    expected = surprise * np.array(trained)[None] * [[1, 1], [0, 1], [0, 0]]
    assert_allclose(phrase_loss(outputs, targets), expected, atol=1e-6)
    main = kl_loss(outputs.logits["similarity"], targets.pair["similarity"]).mean()
    assert_allclose(
        batch_loss(outputs, targets, LossSettings(phrase_weight=0.25)), main + 0.25 * expected.sum() / 3, rtol=1e-5
    )


@pytest.mark.parametrize(
    ("task", "label", "expected"),
    [
        (ZERO_TO_FIVE, 4.0, "entailment"),
        (ZERO_TO_FIVE, 3.0, "neutral"),
        (ZERO_TO_FIVE, 1.0, "contradiction"),
        (DUPLICATE, 1, "entailment"),
        (DUPLICATE, 0, "contradiction"),
    ],
)
def test_a_score_stands_in_for_a_missing_entailment_label(task, label, expected):
    assert NLI_CLASSES[entailment_of(pair(label), task)] == expected


def test_padding_rows_add_no_loss(outputs):
    targets = jax.tree.map(np.zeros_like, targets_of([pair(2.0)] * 3, ONE_TO_FIVE))
    assert batch_loss(outputs, targets, LossSettings(contrastive_weight=1.0)) == 0


def test_a_missing_label_trains_nothing():
    assert not sparse_targets(np.array([np.nan]), NLI).any()


def test_the_contrastive_loss_finds_each_counterpart_among_the_real_pairs():
    sentences = np.random.default_rng(0).normal(size=(4, 2, 5)).astype("f")
    a, b = np.moveaxis(sentences[:3] / np.linalg.norm(sentences[:3], axis=2, keepdims=True), 1, 0)
    expected = [-np.log(softmax(20 * b @ a[k])[k] * softmax(20 * a @ b[k])[k]) / 2 for k in range(3)]
    assert_allclose(contrastive_loss(sentences, np.arange(4) < 3)[:3], expected, rtol=1e-4, atol=1e-5)


def test_adam_sees_the_penalty_and_its_rate_decays_each_epoch():
    adam = optimizer(OptimizerSettings(learning_rate=0.1, learning_rate_decay=0.5, l2=0.01), steps_per_epoch=2)
    params = {"matrix": np.ones((1, 2), "f"), "bias": np.ones(1, "f")}
    # The penalty outweighs the first gradient. The second weight is not in use, and biases have no penalty.
    gradients = {"matrix": np.array([[-0.001, 0]], "f"), "bias": np.array([-0.001], "f")}
    state, moves = adam.init(params), []
    for _ in range(4):
        updates, state = adam.update(gradients, state, params)
        moves.append([*updates["matrix"][0], *updates["bias"]])
    assert_allclose(moves, np.outer([0.1, 0.1, 0.05, 0.05], [-1, 0, 1]), rtol=1e-3)


def test_metrics_for_scores():
    figures = metrics(np.eye(5)[[0, 1, 4]], np.array([1.0, 3.0, 5.0]), ONE_TO_FIVE)
    assert figures == pytest.approx({"pearson": np.corrcoef([1, 2, 5], [1, 3, 5])[0, 1], "spearman": 1, "mse": 1 / 3})
    assert metrics(np.eye(5)[[1, 1]], np.array([1.0, 3.0]), ONE_TO_FIVE) == {
        "pearson": None,
        "spearman": None,
        "mse": 1,
    }


def test_metrics_for_classes():
    p = np.array([0.9, 0.4, 0.6, 0.1])
    figures = metrics(np.stack([1 - p, p], 1), np.array([1, 1, 0, 0]), DUPLICATE)
    assert figures == pytest.approx({"accuracy": 0.5, "f1": 0.5, "auc": 0.75})
    figures = metrics(np.eye(3)[[0, 1, 1]], np.array([0, 1, 2]), NLI)
    assert figures == pytest.approx({"accuracy": 2 / 3, "f1": (1 + 2 / 3) / 3, "auc": (1 + 0.75 + 0.5) / 3})
