from functools import cache

import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from jaxgraph_sts.syntax.decoding import decode_brackets, decode_heads, greedy_heads

SLOTS = 9
sentence_heads, brackets_of = jax.jit(decode_heads), jax.jit(decode_brackets)
lengths = st.integers(1, SLOTS)


def heads_of(scores, length):
    return sentence_heads(scores, (np.arange(len(scores)) < length).astype(int))


@st.composite
def scores(draw):
    """Rounded ones are full of ties, and huge ones saturate a softmax."""
    values = np.random.default_rng(draw(st.integers(0, 10_000))).normal(size=(SLOTS, SLOTS))
    return draw(st.sampled_from([values, values.round(), values * 1e4, values * 0])).astype("f")


@given(scores(), lengths)
def test_heads_always_form_one_tree(scores, length):
    heads = np.asarray(heads_of(scores, length))[:length]
    (root,) = np.flatnonzero(heads == np.arange(length))
    ancestors = np.arange(length)
    for _ in range(length):
        ancestors = heads[ancestors]
    assert (ancestors == root).all()


@given(st.integers(0, 10_000), st.integers(1, SLOTS - 2))
def test_sentences_in_one_row_get_the_heads_that_they_get_alone(seed, cut):
    values, ids = np.random.default_rng(seed).normal(size=(SLOTS, SLOTS)).astype("f"), 1 + (np.arange(SLOTS) >= cut)
    ids[-1], second = 0, np.roll(values, -cut, (0, 1))
    alone = [*heads_of(values, cut)[:cut], *(cut + heads_of(second, SLOTS - cut - 1)[: SLOTS - cut - 1]), SLOTS - 1]
    assert sentence_heads(values, ids).tolist() == alone
    best = [*values[:cut, :cut].argmax(1), *(cut + values[cut:-1, cut:-1].argmax(1)), SLOTS - 1]
    assert jax.jit(greedy_heads)(values, ids).tolist() == best


def test_best_heads_that_form_a_tree_are_kept_even_if_arcs_cross():
    assert heads_of(np.eye(4, dtype="f")[[2, 3, 2, 2]], 4).tolist() == [2, 3, 2, 2]


def test_a_cycle_opens_where_that_costs_least():
    scores = np.array([[9, 0, 0], [1, 0, 5], [4, 5, 0]], "f")
    assert heads_of(scores, 3).tolist() == [0, 2, 0]


@given(scores(), lengths)
def test_brackets_are_the_best_set_that_does_not_cross(scores, length):
    @cache
    def best(first, last):
        below = max((best(first, split) + best(split + 1, last) for split in range(first, last)), default=0)
        return max(scores[first, last], 0) + below

    spans = [
        (first, last) for first, last, kept in zip(*jax.device_get(brackets_of(scores, length)), strict=True) if kept
    ]
    assert len(set(spans)) == len(spans) and (0, length - 1) in spans
    assert all(0 <= first <= last < length for first, last in spans)
    assert not any(a < c <= b < d for a, b in spans for c, d in spans)
    np.testing.assert_allclose(sum(max(scores[span], 0) for span in spans), best(0, length - 1), rtol=1e-5)


def test_no_words_give_no_brackets():
    assert not brackets_of(np.ones((SLOTS, SLOTS), "f"), 0)[2].any()
