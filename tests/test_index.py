import itertools
import json
import subprocess
import sys

import numpy as np
import pytest

from jaxgraph_sts import Hit, Index, calibrate
from jaxgraph_sts.inference.stages import Stages
from jaxgraph_sts.search import neighbours
from jaxgraph_sts.search.thresholds import match_policy

TEXTS = ["How do I move money from savings to checking?", "What time does the branch close?", "Cancel my card.", "你好"]


@pytest.fixture(params=[2, 100], ids=["cells", "one cell"])
def index(fast, request, monkeypatch):
    monkeypatch.setattr(neighbours, "LARGEST_CELL", request.param)
    index = Index(fast)
    index.add(TEXTS, ids=["move", np.int64(7), "007", 8], payloads=[{"answer": ["é", 1]}, None, 3, "x"])
    return index


def test_a_lookup_gives_the_confirmed_match_or_nothing(index):
    hit = index.lookup("how can i move money from savings to checking")
    assert (hit.id, hit.payload) == ("move", {"answer": ["é", 1]})
    assert index.lookup("How do I move money from checking to savings?") is None
    assert (index.lookup("你好"), index.lookup("再见"), index.lookup("")) == (Hit(8, "你好", 1, "x"), None, None)


def test_a_duplicate_needs_more_proof_in_a_crowd_and_no_default_loosens_for_a_small_index(fast):
    for task, rises in (("duplicate", True), ("equivalent", False)):
        policy = match_policy(fast, task, None)
        assert policy.threshold_among(-np.inf) == policy.threshold_among(0.5) == policy.threshold > 0.5
        assert (policy.threshold < policy.threshold_among(0.7)) == rises
        assert policy.threshold_among(0.7) == policy.threshold_among(1) < 0.999
        (index := Index(fast)).add(["Where is my parcel?"])
        queries = [f"Where is my {thing}?" for thing in ("package", "delivery", "order", "post", "box", "shipment")]
        scores = fast.predict([(query, "Where is my parcel?") for query in queries], task=task)
        for threshold, least in ((None, policy.threshold), (0.1, 0.1)):
            hits = index.lookup_many(queries, threshold=threshold, task=task)
            assert [hit is not None for hit in hits] == [*(scores >= least)]


def test_search_ranks_as_the_matcher_does(index, fast):
    hits = index.search(query := "When does the branch shut?", top_k=3)
    assert [hit.text for hit in hits] == [TEXTS[row["corpus_id"]] for row in fast.rank(query, TEXTS, top_k=3)]


def test_adding_removing_and_reopening(index, tmp_path):
    index.save(tmp_path)
    index.remove([8, "move"])
    assert index.add(["Is the shop open?"]) == [9]
    index.remove([9])
    index.save(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {".lock", "index.json", "index.sqlite"}
    assert (tmp_path / "index.sqlite").stat().st_size < 200_000  # The model is only named.
    reopened = Index.load(tmp_path)
    assert reopened.search("Cancel my card.") == index.search("Cancel my card.")
    assert reopened.add(TEXTS[:1]) == [10]
    assert {hit.id for hit in reopened.search("Cancel my card.")} == {7, "007", 10}


def test_no_stored_text_is_encoded_twice(index, tmp_path, monkeypatch):
    index.save(tmp_path)
    real, encoded = Stages.vectors, []
    monkeypatch.setattr(Stages, "vectors", lambda *given: encoded.extend(given[2]) or real(*given))
    assert Index.load(tmp_path).search("When does the branch shut?")[0].id == 7
    assert len(encoded) == 1


def test_only_candidates_that_can_reach_the_threshold_are_checked(fast, monkeypatch):
    texts = [f"How do I reset my {x}?" for x in ("password", "passcode", "login", "pin", "account", "router")]
    (index := Index(fast)).add(texts)
    scores = fast.predict([(query := "how can i reset my password", text) for text in texts], task="duplicate")
    real, checked = Stages.logits, []
    monkeypatch.setattr(Stages, "logits", lambda *given, **more: checked.extend(given[2]) or real(*given, **more))
    assert index.lookup(query, threshold=0, task="duplicate").score == pytest.approx(scores.max(), abs=1e-4)
    assert len(checked) == 5
    checked.clear()
    assert index.lookup(texts[1], threshold=0, task="duplicate").id == 1 and not checked
    assert index.lookup(query, task="duplicate").id == scores.argmax() and 0 < len(checked) < 5
    for asked, top_k in itertools.product((query, texts[1]), range(7)):
        scores = fast.predict([(asked, text) for text in texts], task="duplicate")
        found = [hit.score for hit in index.search(asked, top_k=top_k, task="duplicate")]
        assert found == pytest.approx(sorted(scores, reverse=True)[:top_k], abs=1e-4)


def test_an_empty_index_finds_nothing_and_reopens(fast, tmp_path):
    Index(fast).save(tmp_path)
    index = Index.load(tmp_path)
    assert (index.add([]), index.search("Hello"), index.lookup("Hello")) == ([], [], None)


def test_reencoding_keeps_the_rows_and_takes_the_new_matcher(index, fast, tmp_path):
    strict = calibrate(fast, [("It is on.", "It is on."), ("It is on.", "It's on.")], [1, 0], precision=1)
    index.reencoded(strict).save(tmp_path)
    reopened = Index.load(tmp_path)
    assert reopened.matcher.threshold == strict.threshold != fast.threshold
    assert reopened.lookup(TEXTS[0]) == index.lookup(TEXTS[0])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda index: index.add(["a", "b"], ids=[1, 7]), "already has the id 7"),
        (lambda index: index.add(["a", "b"], ids=[1, 1]), "repeats"),
        (lambda index: index.add(["a"], ids=[1, 2]), "2 items"),
        (lambda index: index.add(["a"], payloads=[{1: 2}]), "would change"),
        (lambda index: index.add(["a"], payloads=[object()]), "cannot be stored"),
        (lambda index: index.remove([7, "7"]), "no id '7'"),
        (lambda index: index.remove("move"), "give a list"),
        (lambda index: index.remove([7], namespace="a"), "no id 7 in the namespace 'a'"),
        (lambda index: index.add(["a"], namespace=5), "a namespace must be"),
        (lambda index: index.add(["a"], namespace="\0"), "a namespace must be"),
        (lambda index: index.add(["a"], ttl=0), "ttl must be"),
        (lambda index: index.add(["a"], ttl=float("nan")), "ttl must be"),
        (lambda index: index.clear(namespace=5), "a namespace must be"),
        (lambda index: index.feedback("a", None, correct=True), "hit must be"),
        (lambda index: index.feedback("a", index.get(7), correct="no"), "True or False"),
        (lambda index: Index(index.matcher, max_items=0), "max_items must be"),
        (lambda index: Index(index.matcher, max_error=2), "max_error must be"),
        (lambda index: Index.open("redis://host"), "cannot be kept at redis"),
    ],
)
def test_a_refused_change_changes_nothing(index, change, cause):
    with pytest.raises(ValueError, match=cause):
        change(index)
    assert len(index) == 4 and 7 in index


def test_a_kill_while_saving_leaves_the_previous_index(fast, tmp_path):
    (index := Index(fast)).add(TEXTS)
    index.save(tmp_path)
    code = """
import os, sys
from jaxgraph_sts import Index
from jaxgraph_sts.search import store
index = Index.load(sys.argv[1])
index.remove([0])
store._state_json = lambda *_: os.kill(os.getpid(), 9)
index.save(sys.argv[1])
"""
    assert subprocess.run([sys.executable, "-c", code, tmp_path]).returncode == -9
    assert Index.load(tmp_path).lookup(TEXTS[0]).id == 0
    index.save(tmp_path)


def test_a_damaged_newer_or_foreign_folder_is_named(index, tmp_path):
    index.save(folder := tmp_path / "index")
    for call in (index.save, Index.open):
        with pytest.raises(ValueError, match="holds other files"):
            call(tmp_path)
    content = (path := folder / "index.sqlite").read_bytes()
    for damaged in (content.replace(b"Cancel my", b"Cancel no"), content[:20_000], b"other" * 999):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="is damaged"):
            Index.load(folder)
    path.write_bytes(content.replace(b'"format_version": 3', b'"format_version": 9'))
    with pytest.raises(ValueError, match="format version 9"):
        Index.open(folder)
    path.unlink()
    with pytest.raises(ValueError, match="index.sqlite is missing"):
        Index.open(folder)
    (folder / "index.json").write_text(json.dumps({"format_version": 99}))
    for call in (Index.load, index.save):
        with pytest.raises(ValueError, match="format version 99"):
            call(folder)


def test_many_lookups_give_what_each_does_alone(index, monkeypatch):
    monkeypatch.setattr("jaxgraph_sts.search.index._QUERIES_AT_ONCE", 4)
    queries = [*TEXTS, "", "cancel my card", "Do not cancel my card.", "When does the branch close?", TEXTS[1]]
    for threshold in (None, 0):
        together, alone = (
            index.lookup_many(queries, threshold=threshold),
            [index.lookup(x, threshold=threshold) for x in queries],
        )
        assert [x and x.id for x in together] == [x and x.id for x in alone]
        assert [x.score for x in together if x] == pytest.approx([x.score for x in alone if x], abs=1e-4)
    assert index.lookup_many([]) == [] and Index(index.matcher).lookup_many(["a", "b"]) == [None, None]
    with pytest.raises(ValueError, match=r"queries\[1\] is None"):
        index.lookup_many(["a", None])


def test_a_text_can_take_the_place_of_another(index):
    index.add(["Dogs bark.", "Cats purr."], ids=["007", "new"], payloads=[1, 2], replace=True)
    assert (len(index), index.lookup(TEXTS[2]), index.lookup("dogs bark").payload) == (5, None, 1)
    assert index.texts()[-2:] == [("007", "Dogs bark."), ("new", "Cats purr.")]


@pytest.mark.parametrize("largest", [3, 1000])
def test_copies_hide_no_other_text_and_each_stays_a_row(fast, largest, monkeypatch, tmp_path):
    monkeypatch.setattr(neighbours, "LARGEST_CELL", largest)
    (index := Index(fast)).add(["How do I reset my passport?"] * 300 + ["How do I reset my password?", *TEXTS])
    assert index.lookup("how can i reset my password").id == 300
    assert [hit.id for hit in index.search("how do I reset my passport", top_k=3)] == [0, 1, 2]
    index.remove([0, 2, 1])
    index.save(tmp_path)
    for store in (index, Index.load(tmp_path)):
        assert store.lookup("how do I reset my passport").id == 3
        store.remove(range(3, 300))
        assert store.lookup("how do I reset my passport") is None and store.lookup("cancel my card").id == 303


def test_a_crowd_of_close_texts_turns_a_bare_hit_into_a_miss(fast):
    (index := Index(fast)).add(["Where is my parcel?"])
    assert index.lookup(query := "Where is my package?", task="duplicate").score < 0.997
    index.add([f"Where is my parcel number {number}?" for number in range(12)])
    assert index.best_matches([query], task="duplicate")[0].hit and index.lookup(query, task="duplicate") is None
