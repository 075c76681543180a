"""The training loop on a model small enough to follow in NumPy."""

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import optax
import pytest
from flax import nnx
from jax.tree_util import Partial
from numpy.testing import assert_allclose

from jaxgraph_sts.nn.layers import Dense
from jaxgraph_sts.nn.typed import TypedDense
from jaxgraph_sts.training.loop import DivergedError, Objective, Step, fit
from jaxgraph_sts.training.optimizers import row_adagrad

INPUTS = np.random.default_rng(0).normal(size=(12, 5)).astype("f")
MEMBERS = np.arange(12).reshape(6, 2)


def squares(layer, x, key):
    return (layer(x) ** 2).sum() / 2


def trained(counts, loss=squares, inputs=INPUTS, precision="float32", **options):
    """The kernel before and after an epoch whose calls have so many steps each."""
    layer, calls = Dense(5, 3, use_bias=False, rngs=nnx.Rngs(0)), np.split(MEMBERS, np.cumsum(counts))[:-1]
    steps = [Step(x if len(x) > 1 else x[0], x.size, len(x), lambda place, x=x: f"row {x[place, 0]}") for x in calls]
    gather = Partial(lambda rows, members: rows[members], inputs)
    objective = Objective(loss, lambda *_: steps, sum(counts), gather=gather, precision=precision)
    after, progress = fit(layer, objective, optax.sgd(0.05), **options)
    return np.asarray(layer.kernel[...]), np.asarray(after.kernel[...]), progress


def test_steps_in_one_call_are_plain_gradient_descent():
    kernel, found, progress = trained([4, 1, 1])
    losses = []
    for x in INPUTS[MEMBERS]:
        losses.append(((x @ kernel) ** 2).sum() / 2)
        kernel = kernel - 0.05 * x.T @ x @ kernel
    assert_allclose(found, kernel, atol=1e-6)
    assert (progress.step, progress.history[0]["loss"]) == (6, pytest.approx(np.mean(losses)))


def test_dropout_and_the_average_do_not_depend_on_the_steps_in_a_call():
    def noisy(layer, x, key):
        return squares(layer, x * jax.random.uniform(key, x.shape), None)

    assert_allclose(*(trained(counts, noisy, averaging=0.9)[1] for counts in ([1] * 6, [3, 3])), atol=1e-6)


def test_a_divergence_names_its_step_inside_a_call():
    with pytest.raises(DivergedError, match="step 5, in row 8"):
        trained([3, 3], inputs=np.where(np.arange(12)[:, None] == 9, np.nan, INPUTS))


def test_bfloat16_rounds_the_factors_of_both_passes_and_not_the_weights():
    def rounded(x):
        return x.astype(ml_dtypes.bfloat16).astype("f")

    (kernel, found, _), x = trained([1], precision="bfloat16"), INPUTS[:2]
    gradient = rounded(x).T @ rounded(rounded(x) @ rounded(kernel))
    # XLA may leave out the gradient's own rounding.
    assert min(abs(found - (kernel - 0.05 * g)).max() for g in (gradient, rounded(gradient))) < 1e-6
    assert abs(found - trained([1])[1]).max() > 1e-5 and found.dtype == np.float32


def test_a_matrix_for_each_type_trains_in_bfloat16_too():
    def kernel_after(precision):
        objective = Objective(
            lambda layer, x, key: (layer(x, jnp.arange(12) % 2) ** 2).mean(),
            lambda *_: [Step(INPUTS)],
            1,
            precision=precision,
        )
        return fit(TypedDense(2, 5, 3, rngs=nnx.Rngs(0)), objective, optax.sgd(1.0))[0].kernel[...]

    assert 0 < abs(kernel_after("bfloat16") - kernel_after("float32")).max() < 0.02


def test_row_adagrad_scales_each_row_by_its_own_gradients():
    gradients, updater = np.array([[3, 4], [0, 0]], "f"), row_adagrad(lambda step: 0.5)
    first, state = updater.update(gradients, updater.init(gradients))
    assert_allclose(
        [first, updater.update(gradients, state)[0]], [-gradients / 10, -gradients / 10 / 2**0.5], atol=1e-6
    )
