import os
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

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
from jaxgraph_sts.inference.scoring import Scorer
from jaxgraph_sts.inference.stages import Stages
from jaxgraph_sts.models.two_stage import TASKS
from jaxgraph_sts.nn.layers import Dense
from jaxgraph_sts.runtime.batching import CPU_WORDS, fixed_batches, fixed_shapes, gather_rows, tight_batches
from jaxgraph_sts.runtime.compiled import Compiled
from jaxgraph_sts.tasks import task_scores
from jaxgraph_sts.text.tokenized import tokenize_pairs, tokenize_string_pairs
from tests.plain_path import reference_score

PAIRS = [
    ("Dogs won't bark. Zyxqv sold 1,200 cars.", "The cats don't like “loud” dogs."),
    ("The clerk signed it.", "Who signed the parcel?"),
    ("Who signed the parcel?", "The clerk signed 東京."),
    ("The dog chased the cat. It ran off.", "The cat was chased by the dog. It ran off."),
]
PROMPT = "You are a helpful assistant who answers in a few plain words. "
CORRECTED = [
    (f"{PROMPT}Is it open?", f"{PROMPT}Is it closed?"),
    ("Please refund the invoice 281 today", "Please refund the invoice 282 today"),
    ("Where is my subscripton?", "Where is my subscription now?"),
]


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.name)
def test_the_fast_path_equals_the_reference(fast, task):
    pairs = PAIRS[:3] if task.name == "nli" else PAIRS + CORRECTED
    expected = [reference_score(fast.bundle, task, *pair) for pair in pairs]
    assert_allclose(fast.predict(pairs, task=task.name), expected, atol=1e-4)
    assert_allclose([fast.predict([pair], task=task.name)[0] for pair in pairs], expected, atol=1e-4)


def test_the_flax_module_that_trains_gives_the_same_scores(fast):
    engine, pairs = fast.engine, PAIRS[1:3]
    for task in engine.tasks.values():
        records = engine.training_records(task, [(engine.words(a), engine.words(b)) for a, b in pairs])
        logits = Scorer(fast.bundle.model, "float32").logits(records)
        expected = task_scores(softmax(logits[task.name], 1), task) * (1 if task.name == "nli" else 0.999)
        assert_allclose(fast.predict(pairs, task=task.name), expected, atol=1e-4)


def test_bfloat16_products_are_summed_in_float32():
    layer = Dense(4096, 1, kernel_init=nnx.initializers.ones, rngs=nnx.Rngs(0))
    (total,) = Compiled(layer, "bfloat16").map(Dense.__call__, [np.eye(2, 4096, dtype="f") + 1])
    assert total.tolist() == [[4097], [4097]]


def test_texts_of_up_to_200_words_take_few_shapes():
    assert len(fixed_shapes(128)) == len(fixed_shapes(200, 2)) == 18


RUNS = st.lists(st.tuples(st.integers(1, 200), st.integers(1, 150)), max_size=5)


@given(RUNS)
def test_batches_hold_each_row_once_in_a_shape_that_warmup_knows(runs):
    lengths = [length for length, count in runs for _ in range(count)]
    batches = fixed_batches(lengths, 2)
    assert sorted(member for members, _ in batches for member in members) == list(range(len(lengths)))
    for members, (rows, length) in batches:
        assert len(members) <= rows and max(lengths[member] for member in members) <= length
        assert (rows, length) in fixed_shapes(200, 2)


def test_spare_rows_take_shorter_members_and_a_refused_length_is_left_out():
    batches = fixed_batches([5, 30, 60, 7, 20, 8, 6], rows_for=lambda length, waiting: 3 * (length != 64))
    assert [(members.tolist(), shape) for members, shape in batches] == [([1, 4, 0], (3, 32)), ([3, 5, 6], (3, 8))]


@given(RUNS)
def test_numpys_batches_hold_each_row_once_with_little_padding(runs):
    lengths = np.array([length for length, count in runs for _ in range(count)], int)
    batches = [*tight_batches(np.arange(len(lengths)), lengths, 2)]
    assert sorted(member for members, _ in batches for member in members) == list(range(len(lengths)))
    for members, (rows, length) in batches:
        assert rows == len(members) and lengths[members].max() <= length and (length - lengths[members]).sum() <= 100
        assert rows == 1 or 2 * rows * length <= 2 * CPU_WORDS


def test_a_servers_batch_of_mixed_lengths_is_checked_in_a_few_calls():
    assert len([*tight_batches(np.arange(32), np.random.default_rng(0).integers(6, 24, 32), 2)]) <= 3


@given(st.lists(st.integers(0, 6), min_size=1, max_size=4))
def test_gathering_equals_padding_row_by_row(lengths):
    items, ends = np.arange(2 * sum(lengths)).reshape(-1, 2) + 1, np.cumsum(lengths)
    rows = [np.pad(x, [(0, 6 - len(x)), (0, 0)]) for x in np.split(items, ends[:-1])]
    assert_array_equal(
        gather_rows(items, ends - lengths, np.array(lengths), (5, 6)),
        np.pad(rows, [(0, 5 - len(rows)), (0, 0), (0, 0)]),
    )


def test_each_distinct_text_is_encoded_once_and_an_unrelated_one_is_never_parsed(fast):
    others = "The dog barks", "Taxes rose sharply last year"
    with (
        patch.object(Stages, "vectors", autospec=True, side_effect=Stages.vectors) as encoded,
        patch.object(Stages, "parsed", autospec=True, side_effect=Stages.parsed) as parsed,
    ):
        fast.predict([("Dogs bark", others[number % 2]) for number in range(6)])
    (_, texts, chosen), (_, _, pairs) = encoded.call_args.args, parsed.call_args.args
    assert (encoded.call_count, parsed.call_count) == (1, 1)
    assert texts.lengths[chosen].tolist() == [2, 3, 5] and texts.lengths[pairs].tolist() == [[2, 3]] * 3


def test_a_long_text_is_checked_against_a_short_one_by_an_excerpt(fast):
    filler = [f"Sentence {number} says that the kitten sleeps." for number in range(40)]
    long = " ".join([*filler[:30], "The cat chased the dog.", *filler[30:]])
    read = tokenize_string_pairs(tokenize_pairs, fast.engine.table, [("The dog chased the cat.", long)])
    whole, excerpt = (max((read.texts.words[x] for x in places[0]), key=len) for places in (read.places, read.checked))
    assert len(whole) == 326 and 64 <= len(excerpt) < 72 and excerpt[-6:-1] == ("The", "cat", "chased", "the", "dog")


def test_a_gpus_batches_are_mostly_words_and_long_texts_go_alone(monkeypatch):
    monkeypatch.setattr("jaxgraph_sts.runtime.batching.on_cpu", lambda: False)
    lengths = np.random.default_rng(0).gamma(4, 4, 4000).astype(int) + 1
    assert lengths.sum() > 0.8 * sum(np.prod(shape) for _, shape in fixed_batches(lengths, 2))
    assert [shape for _, shape in fixed_batches([2100, 2100], 2)] == [(1, 2304)] * 2


def test_an_accelerator_gets_every_batch_before_one_is_read_back(monkeypatch):
    monkeypatch.setattr("jaxgraph_sts.runtime.compiled.on_cpu", lambda: False)
    layer, sent = Dense(2, 1, kernel_init=nnx.initializers.ones, rngs=nnx.Rngs(0)), []
    batches = (sent.append(number) or np.full((2, 2), number, "f") for number in range(20))
    with patch("jax.device_get", side_effect=jax.device_get) as read_back:
        results = Compiled(layer, "float32").map(Dense.__call__, batches)
        assert len(sent) == 20 and read_back.call_count == 1
    assert [x[0, 0] for x in results] == [*range(0, 40, 2)]


def test_a_large_call_reads_in_arrays_and_gives_what_small_ones_do(fast, monkeypatch):
    pairs = (PAIRS + CORRECTED + [("Hi Tom, is it open?", "Is it open?"), ("", "東京")]) * 4
    texts, tasks = [a for a, _ in pairs], ("duplicate", "equivalent")
    expected = [*([fast.predict([x], task=task)[0] for x in pairs] for task in tasks), [*map(fast.encode, texts)]]
    monkeypatch.setattr("jaxgraph_sts.text.bulk_reading.FEWEST_IN_BULK", 1)
    found = [*(fast.predict(pairs, task=task) for task in tasks), fast.encode(texts)]
    for in_bulk, singly in zip(found, expected, strict=True):
        assert_allclose(in_bulk, singly, atol=2e-4)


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
