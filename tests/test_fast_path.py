import os
import sys
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
from flax import nnx
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from jaxgraph_sts import Matcher
from jaxgraph_sts.datasets.catalog import load_dataset
from jaxgraph_sts.inference import scoring
from jaxgraph_sts.inference.bundle import load_bundle
from jaxgraph_sts.inference.vectors import PACKING
from jaxgraph_sts.nn.layers import Dense
from jaxgraph_sts.runtime.buckets import gather_rows, pad_rows
from jaxgraph_sts.runtime.compiled import Compiled
from jaxgraph_sts.syntax import parser
from jaxgraph_sts.text.tokenized import tokenize_strings
from jaxgraph_sts.text.word_table import SENTENCE
from tests.plain_path import reference_logits
from tools.benchmark.stages import recorded_calls

# Five or nine words a sentence, so that the reference, which has no padding, compiles little.
PAIRS = [
    ("Dogs won't bark. Zyxqv sold 1,200 cars.", "The cats don't like “loud” dogs."),
    ("The clerk signed it.", "Who signed the parcel?"),
    ("Who signed the parcel?", "The clerk signed 東京."),
]


@pytest.fixture(scope="module")
def exact():
    return Matcher.from_pretrained(precision="float32")


def test_the_fast_path_equals_the_reference(exact):
    bundle = load_bundle("fast", "float32")
    logits = [reference_logits(bundle, *pair) for pair in PAIRS]
    similarity, duplicate, nli, conflict = (np.stack([own[task] for own in logits]) for task in exact.tasks)
    assert_allclose(exact.predict(PAIRS), 0.999 * softmax(similarity, 1) @ np.linspace(0, 1, 6), atol=1e-4)
    assert_allclose(exact.predict(PAIRS, task="nli"), softmax(nli, 1), atol=1e-4)
    assert_allclose(exact.predict(PAIRS, task="conflict"), 0.999 * softmax(conflict, 1)[:, 1], atol=1e-4)
    calibrated = 0.999 * softmax(bundle.calibration.applied(duplicate), 1)[:, 1]
    assert_allclose(exact.predict(PAIRS, task="duplicate"), calibrated, atol=1e-4)
    for task in ("similarity", "duplicate", "conflict"):
        assert_allclose(
            [exact.predict([pair], task=task)[0] for pair in PAIRS], exact.predict(PAIRS, task=task), atol=1e-4
        )
    assert_allclose([exact.predict([pair], task="nli")[0] for pair in PAIRS], softmax(nli, 1), atol=1e-4)


def test_bfloat16_stays_close_to_float32(exact):
    halved = Matcher.from_pretrained(precision="bfloat16")
    assert (exact.precision, halved.precision) == ("float32", "bfloat16")
    assert 0 < np.abs(halved.predict(PAIRS) - exact.predict(PAIRS)).max() < 0.03
    assert_allclose(halved.predict(PAIRS[1:2]), halved.predict(PAIRS)[1:2], atol=0.01)
    with pytest.raises(ValueError, match="auto, float32, bfloat16"):
        Matcher.from_pretrained(precision="int8")


def test_bfloat16_products_are_summed_in_float32():
    layer = Dense(4096, 1, kernel_init=nnx.initializers.ones, rngs=nnx.Rngs(0))
    (total,) = Compiled(layer, "bfloat16").map(Dense.__call__, [np.eye(2, 4096, dtype="f") + 1])
    assert total.tolist() == [[4097], [4097]]


def test_texts_of_up_to_200_words_take_few_shapes():
    assert (
        len(parser.BUCKETS.up_to(128)) == 15 and len(scoring.BUCKETS.up_to(200)) == 18 and len(PACKING.up_to(200)) == 3
    )
    assert len({length for _, length in scoring.BUCKETS.up_to(128)}) == 9  # For single pairs.


@given(st.lists(st.tuples(st.integers(1, 200), st.integers(1, 150)), max_size=5))
def test_batches_hold_each_row_once_in_a_shape_that_warmup_knows(runs):
    lengths = [length for length, count in runs for _ in range(count)]
    batches = scoring.BUCKETS.batches(lengths)
    assert sorted(member for members, _ in batches for member in members) == list(range(len(lengths)))
    for members, (rows, length) in batches:
        assert len(members) <= rows and max(lengths[member] for member in members) <= length
        assert (rows, length) in scoring.BUCKETS.up_to(200)


@given(st.lists(st.integers(0, 6), min_size=1, max_size=4))
def test_gathering_equals_padding_row_by_row(lengths):
    items, ends = np.arange(2 * sum(lengths)).reshape(-1, 2) + 1, np.cumsum(lengths)
    found = gather_rows(items, ends - lengths, np.array(lengths), (5, 6))
    assert_array_equal(found, pad_rows(np.split(items, ends[:-1]), (5, 6)))


def test_nothing_is_compiled_after_warmup(fast, compilations):
    fast.warmup(max_words=12)
    compilations.clear()
    for count in (1, 7, 400):
        texts = [" ".join([str(row), *["word"] * (row % 12)]) for row in range(count + 1)]
        fast.predict(zip(texts, texts[1:], strict=False), task="nli")
    assert not compilations
    with pytest.raises(ValueError, match="max_words"):
        fast.warmup(max_words=0)


def test_each_distinct_text_is_encoded_once_and_an_unrelated_one_is_never_parsed(fast):
    others = "The dog barks", "Taxes rose sharply last year"
    calls = recorded_calls(lambda: fast.predict([("Dogs bark", others[number % 2]) for number in range(6)]))
    texts, pairs = (call.batches for call in calls)
    assert sum((ids > 0).sum() for _, ids, _ in texts) == 2 + 3 + 5
    assert sum(words[..., SENTENCE].sum() for words, _, _ in pairs) == 3 * (2 + 3)


def test_a_long_text_is_checked_against_a_short_one_by_an_excerpt(fast):
    filler = [f"Sentence {number} says that the kitten sleeps." for number in range(40)]
    long = " ".join([*filler[:30], "The cat chased the dog.", *filler[30:]])
    read = tokenize_strings(fast.engine.table, [("The dog chased the cat.", long)])
    whole, excerpt = (max((read.texts.words[x] for x in own[0]), key=len) for own in (read.places, read.checked))
    assert len(whole) == 326 and 64 <= len(excerpt) < 72 and excerpt[-6:-1] == ("The", "cat", "chased", "the", "dog")


@given(st.lists(st.tuples(st.integers(1, 300), st.integers(1, 60)), min_size=1, max_size=5))
def test_packing_holds_each_text_once_and_whole(runs):
    lengths = np.array([length for length, count in runs for _ in range(count)])
    starts, items, seen = np.cumsum(lengths) - lengths, np.arange(lengths.sum()) + 1, []
    for batch in PACKING.batches(np.arange(len(lengths)), lengths):
        placed, ids = batch.arrays(items, starts, lengths)
        assert batch.shape in PACKING.up_to(300) and ids.max() <= batch.shape.texts
        assert (placed > 0).sum() == (ids > 0).sum() == lengths[batch.members].sum()
        for member, row, number in zip(batch.members, batch.rows, batch.numbers, strict=True):
            assert_array_equal(placed[row, ids[row] == number + 1], items[starts[member] :][: lengths[member]])
            seen.append(member)
    assert sorted(seen) == list(range(len(lengths)))


def test_a_gpus_batches_are_mostly_words_and_long_texts_go_alone(monkeypatch):
    monkeypatch.setattr("jaxgraph_sts.runtime.buckets.on_cpu", lambda: False)
    lengths = np.random.default_rng(0).gamma(4, 4, 4000).astype(int) + 1
    assert lengths.sum() > 0.7 * sum(np.prod(shape) for _, shape in scoring.BUCKETS.batches(lengths))
    assert [shape for _, shape in scoring.BUCKETS.batches([2100, 2100])] == [(1, 2304)] * 2


def test_worker_processes_give_the_scores_of_one_and_load_no_jax(monkeypatch):
    monkeypatch.setattr("jaxgraph_sts.inference.engine._WORDS_PER_CHUNK", 30)
    pairs = [(f"{number} dogs bark", "Dogs are barkign") for number in range(40)]
    engine = (matcher := Matcher.from_pretrained()).engine
    monkeypatch.setenv("JAXGRAPH_STS_WORKERS", "0")
    expected = matcher.predict(pairs)
    monkeypatch.setenv("JAXGRAPH_STS_WORKERS", "two")
    with pytest.raises(ValueError, match="JAXGRAPH_STS_WORKERS"):
        matcher.predict(pairs)
    monkeypatch.setenv("JAXGRAPH_STS_WORKERS", "2")
    assert_array_equal(matcher.predict(pairs), expected)
    found = set(engine.workers.map(lambda *_: (os.getpid(), "jax" in sys.modules), range(4)))
    assert engine.workers.started and all(pid != os.getpid() and not has_jax for pid, has_jax in found)


def test_threads_get_the_scores_of_one(fast):
    pairs = [(pair.a.text, pair.b.text) for pair in load_dataset("sample").splits["train"]]
    short = [pair for pair in pairs if max(len(text.split()) for text in pair) < 9]
    shares = [short[start::7] for start in range(7)] * 3
    with ThreadPoolExecutor(6) as pool:
        found = list(pool.map(fast.predict, shares))
    for share, scores in zip(shares, found, strict=True):
        assert_array_equal(scores, fast.predict(share))


def test_the_users_own_compilation_cache_is_left_alone(tmp_path):
    from jaxgraph_sts.runtime.compilation_cache import keep_compilations

    before = jax.config.jax_compilation_cache_dir
    jax.config.update("jax_compilation_cache_dir", str(tmp_path))
    keep_compilations.__wrapped__()
    after = jax.config.jax_compilation_cache_dir
    jax.config.update("jax_compilation_cache_dir", before)
    assert after == str(tmp_path)
