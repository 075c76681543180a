import itertools
from unittest.mock import patch

import numpy as np
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxgraph_sts import Index, Matcher, deduplicate
from jaxgraph_sts.inference import engine
from jaxgraph_sts.inference.one_stage import OneStageEngine
from jaxgraph_sts.search import candidates
from jaxgraph_sts.search.groups import NONE, _joined, leaders_of
from tests.test_released_formats import FIXTURES
from tools.benchmark.workloads import tickets


@pytest.mark.parametrize(
    ("texts", "groups"),
    [
        ([], []),
        (["Is it on?"], [0]),
        (["Is it on?"] * 10, [0] * 10),
        (["", "Is it on?", " ", " Is it  on ?"], [0, 1, 2, 1]),
        (["你好", "再见", "你好"], [0, 1, 0]),
    ],
)
def test_small_inputs(fast, texts, groups):
    found = deduplicate(texts, fast)
    assert (found.groups.tolist(), found.kept.tolist()) == (groups, [groups.index(x) for x in sorted(set(groups))])
    assert found.scores.tolist() == [1] * len(texts)


def test_each_row_has_its_score_against_the_kept_row(fast):
    texts = ["Where is my parcel?", "Go home.", "Where is my package?", "where is my package", "Where is my package?"]
    found = deduplicate(texts, fast, 0.5)
    assert found.groups.tolist() == [0, 1, 0, 0, 0]
    # A row that differs from an earlier one only in case and its closing mark has that row's score.
    pairs = [(texts[kept], texts[row]) for kept, row in zip(found.kept[found.groups], (0, 1, 2, 2, 2), strict=True)]
    np.testing.assert_allclose(found.scores, fast.predict(pairs, task="equivalent"), atol=1e-4)


def test_a_reversed_direction_stays_apart(fast):
    texts = [
        "How do I move money from savings to checking?",
        "How do I move money from checking to savings?",
        "What time does the branch close?",
        "how can i move money from savings to checking",
    ]
    assert deduplicate(pandas.Series(texts, index=[9, 3, 5, 1]), fast).groups.tolist() == [0, 1, 2, 0]
    assert deduplicate(np.array(texts), fast, 1).groups.tolist() == [0, 1, 2, 3]


def test_a_callers_threshold_meets_no_floor_of_cosine(monkeypatch):
    matcher, texts = Matcher.from_pretrained(FIXTURES / "matcher"), ["The dog chased a cat.", "How do I open it?"]
    monkeypatch.setattr(OneStageEngine, "least_cosine", 1.0)
    (index := Index(matcher)).add(texts[:1])
    assert deduplicate(texts, matcher, 0).groups.tolist() == [0, 0]
    assert index.lookup(texts[1], threshold=0).id == 0


def test_a_loose_threshold_joins_what_the_default_does_not(fast):
    texts = ["How do I cancel my plan?", "I would like to talk about my subscription."]
    (score,) = fast.predict([texts], task="duplicate")
    assert 0 < score < fast.threshold < fast.search_threshold
    assert [deduplicate(texts, fast, x, task="duplicate").groups[1] for x in (None, 0.9 * score)] == [1, 0]


def test_rows_find_their_matches_across_chunks(fast, monkeypatch):
    monkeypatch.setattr(engine, "_WORDS_PER_CHUNK", 1)
    texts = ["How do I reset my password?", "", "Where is the nearest station?", "how can i reset my password"]
    assert deduplicate([*texts, "where is the nearest station"], fast).groups.tolist() == [0, 1, 2, 0, 2]


@pytest.mark.parametrize("exact_up_to", [100, 5000])
def test_candidates_are_the_nearest_earlier_rows(exact_up_to, monkeypatch):
    monkeypatch.setattr(candidates, "EXACT_UP_TO", exact_up_to)
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(150, 32))[rng.integers(150, size=2500)] + rng.normal(0, 0.3, (2500, 32))
    vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype("f")
    products = np.where(np.tri(2500, k=-1, dtype=bool), vectors @ vectors.T, -np.inf)
    keys, cosines = candidates.nearest_earlier(vectors, 3)
    expected = -np.sort(-products)[:, :3]
    sure = expected > (0.7 if exact_up_to < 2500 else -1)
    assert sure.mean() > 0.8 and keys[0].tolist() == [NONE] * 3 and (keys < np.arange(2500)[:, None]).all()
    np.testing.assert_allclose(cosines[sure], expected[sure], atol=1e-5)
    np.testing.assert_allclose(np.take_along_axis(products, keys, 1), cosines, atol=1e-5)


def test_five_thousand_near_copies_are_one_group(fast, monkeypatch):
    monkeypatch.setattr(candidates, "EXACT_UP_TO", 1000)
    words = [(word, word.title(), word.upper()) for word in "how do we reset the account password".split()]
    copies = [" ".join(spelt) + end for spelt in itertools.product(*words) for end in ("?", "", "??")][:5000]
    assert deduplicate([*copies, "Where is the nearest station?"], fast).kept.tolist() == [0, 5000]


@given(st.lists(st.integers(0, 30), min_size=1, max_size=40))
def test_joining_in_waves_equals_joining_row_by_row(places):
    def scores(pairs):
        return 1 - np.abs(np.diff(np.take(places, pairs)))[:, 0] / 10

    earlier, expected = np.full((len(places), 3), NONE), []
    for row, place in enumerate(places):
        near = sorted(range(row), key=lambda other: abs(places[other] - place))[:3]
        earlier[row, : len(near)] = near
        options = sorted((abs(places[expected[other]] - place), expected[other]) for other in near)
        expected.append(options[0][1] if options and options[0][0] <= 2 else row)
    assert _joined(earlier, scores, 0.75, "").tolist() == expected


def grouped(places):
    """Rows are points on a line, and match within a distance of 4."""
    distances = np.abs(np.subtract.outer(places, places)) + 99 * ~np.tri(len(places), k=-1, dtype=bool)
    found = np.argsort(distances, axis=1, kind="stable")[:, :3]
    cosines = 1 - np.take_along_axis(distances, found, axis=1) / 13

    def scores(pairs):
        return 1 - np.abs(np.diff(np.take(places, pairs)))[:, 0] / 10

    return leaders_of(np.where(cosines > 0, found, NONE), cosines, scores, 0.55)


@given(st.lists(st.integers(0, 30), min_size=1, max_size=40))
def test_every_row_is_close_to_its_groups_first_however_long_the_chain(places):
    leaders = grouped(places)
    assert np.abs(np.take(places, leaders) - places).max() <= 4
    assert leaders.tolist() == [leaders.tolist().index(leader) for leader in leaders]


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 4)), min_size=1, max_size=40))
def test_rows_that_all_match_are_one_group(rows):
    clusters = [cluster for cluster, _ in rows]
    assert grouped([20 * cluster + offset for cluster, offset in rows]).tolist() == list(map(clusters.index, clusters))


def test_a_loose_match_does_not_part_a_close_pair():
    assert grouped([0, 4, 5]).tolist() == [0, 1, 1]
    assert grouped([0, 4, 3]).tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [((["a", 5],), r"texts\[1\]"), ((["a"], "fast"), "from_pretrained"), ((["a"], None, 85), "from 0 to 1")],
)
def test_bad_arguments(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        deduplicate(*arguments)


def test_long_unrelated_texts_are_no_duplicates_and_need_no_check(fast):
    texts = tickets(12, 200, 300)
    assert fast.predict(zip(texts, texts[1:], strict=False), task="duplicate").max() < fast.threshold
    with patch.object(fast.engine.stages, "parsed", wraps=fast.engine.stages.parsed) as parsed:
        assert len(deduplicate(texts, fast).kept) == 12 and not parsed.called
    copies = [x.replace(".", " please.").lower() for x in texts]
    groups = deduplicate([*texts, *copies], fast, task="duplicate").groups[12:]
    # The network misses one of these near copies, of about 30 edits each. Which one moves with the sampled sentences.
    assert (groups == range(12)).sum() >= 11 and all(x == row or x >= 12 for row, x in enumerate(groups))


def test_a_name_in_a_signature_is_no_value(fast):
    texts = [f"Where is my parcel? Thanks, {name}" for name in ("Zuvrik", "Olmbeq")]
    assert deduplicate(texts, fast, task="duplicate").groups.tolist() == [0, 0]


def test_a_low_threshold_reaches_pairs_that_the_default_never_scores(fast):
    texts = ["Where is my parcel?", "My package has not come"]
    assert np.vecdot(*fast.encode(texts)) < 0.75 and deduplicate(texts, fast, threshold=0).groups.tolist() == [0, 0]
