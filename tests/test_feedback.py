from collections import Counter

import numpy as np
import pytest
from scipy.special import expit, logit

from jaxgraph_sts import Index
from jaxgraph_sts.search.error_rate import count_name, threshold_for


def threshold(max_error, **kinds):
    counts = Counter()
    for kind, scores in kinds.items():
        counts.update(count_name("m", kind, score) for score in scores)
    return threshold_for(max_error, 0.85, "m", counts)


def test_a_bound_of_two_percent_takes_149_clean_labels_from_under_the_default():
    assert 0.98**149 < 0.05 < 0.98**148
    assert [threshold(0.02, right=[0.72] * n) for n in (0, 148, 149)] == [0.85, 0.85, 0.7]
    assert threshold(0.02, right=[0.9] * 9999) == threshold(0.02, right=[0.3] * 9999) == 0.85


def test_many_labels_on_hits_do_not_vouch_for_the_near_misses():
    labels = {"right": [0.95] * 2000 + [0.6] * 10, "wrong": [0.6] * 3}
    assert threshold(0.02, **labels, lookups=[0.95] * 2000 + [0.6] * 13) == 0.6
    assert threshold(0.02, **labels, lookups=[0.95] * 2000 + [0.6] * 2000) == 0.85
    assert threshold(0.02, right=[0.95] * 2000, wrong=[0.52]) == threshold(0.02, right=[0.95] * 2000 + [0.52]) == 0.85


def test_labels_on_copies_move_nothing():
    assert threshold(0.02, wrong=[1] * 50) == threshold(0.02, right=[1] * 2000 + [0.6] * 10) == 0.85


def test_five_wrong_hits_can_raise_it():
    assert [threshold(0.02, right=[0.97] * 50, wrong=[0.86] * n) for n in (4, 5)] == [0.85, 0.97]
    assert threshold(0.02, right=[0.97] * 5, wrong=[0.86] * 5 + [0.97]) == 1
    assert threshold(0.02, right=[0.86] * 500, wrong=[0.86] * 5) == 0.85


@pytest.mark.parametrize("shift", [-0.3, 2])
def test_on_a_known_curve_the_error_is_met_with_most_of_the_hits(shift):
    rng, found = np.random.default_rng(0), []
    chance = expit(logit(scores := expit(rng.normal(1.5, 2.5, 5000))) + shift)
    best = max(chance[scores >= t].sum() for t in np.linspace(0.5, 0.99, 99) if chance[scores >= t].mean() >= 0.97)
    for _ in range(20):
        is_right = rng.random(1000) < chance[:1000]
        chosen = threshold(0.03, right=scores[:1000][is_right], wrong=scores[:1000][~is_right], lookups=scores)
        found.append((1 - chance[scores >= chosen].mean(), chance[scores >= chosen].sum() / best))
    error, share = np.mean(found, axis=0)
    assert error < 0.03 and share > 0.75


def test_a_refused_item_never_comes_back_for_that_query(fast):
    (index := Index(fast)).add([stored := "How do I reset my password?", "How do I reset my password, please?"])
    hit = index.lookup(query := "How can I reset my password?")
    for _ in range(2):
        index.feedback(query, hit, correct=False)
    index.add([hit.text], ids=[hit.id], payloads=["A new answer."], replace=True)
    assert [index.lookup(query.lower()).id] == [x.id for x in index.search(query)] == [1 - hit.id]
    assert index.lookup(hit.text).id == hit.id and index.stats().wrong == 1
    index.feedback(query, hit, correct=True)
    assert index.lookup(query).id == hit.id and (index.stats().right, index.stats().wrong) == (1, 0)

    (index := Index(fast)).add([stored], payloads=[{"a": 1}])
    (hit := index.lookup(stored)).payload["changed"] = True
    index.feedback(stored, hit, correct=False)
    assert index.lookup(stored) is None and index.add([stored], payloads=[{"a": 2}]) == [index.lookup(stored).id]


def test_lookups_follow_the_labels_of_their_own_model_and_task(fast):
    stored, queries = "Where is my parcel?", [f"Where is my {x}?" for x in ("delivery", "order", "post", "box", "mail")]
    scores = fast.predict([(query, stored) for query in queries], task="equivalent")
    query, names = queries[np.flatnonzero((scores > 0.5) & (scores < 0.85))[0]], [*"abcdefghijklmno"]
    (index := Index(fast, max_error=0.2)).add([stored] * len(names), namespace=names)
    matches = index.best_matches([query] * len(names), namespace=names)
    assert not any(match.is_served for match in matches) and index.lookup(query, namespace="a") is None
    for match in matches:
        index.feedback(query, match.hit, correct=True)
    assert index.lookup(query, namespace="a") and index.stats().threshold <= matches[0].hit.score
    assert (
        index.lookup(query, namespace="a", threshold=0.85) is None and index.stats(task="duplicate").threshold == 0.982
    )


def test_the_threshold_never_falls_to_a_band_that_is_mostly_wrong():
    assert threshold(0.02, right=[0.95] * 2000 + [0.72] * 10, wrong=[0.52]) == 0.7
