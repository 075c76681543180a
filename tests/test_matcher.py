import doctest
import json
import shutil
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit

import jaxgraph_sts
from jaxgraph_sts import Matcher
from jaxgraph_sts.inference import engine, inputs
from jaxgraph_sts.text.lexemes import gloss_of
from jaxgraph_sts.text.typos import intended_word
from jaxgraph_sts.text.values import canonical_words
from tests.builders import run_examples

TOLERANCE = 1e-4
TASKS = ("similarity", "duplicate", "nli")
PAIRS = [
    ("A man is playing a guitar.", "Someone plays the guitar."),
    ("A man is playing a guitar.", "The markets fell sharply today."),
    ("Why won't it start?", "It has been raining since the early morning, and the river is close to its banks."),
    ("Stop", "Go"),
]
UNREADABLE = ["", " \n", "...", "?!", "Привет, как дела?", "Привет, как дети?", "今天天气很好", "مرحبا"]
texts = st.lists(st.sampled_from("the dog cat not chased to Paris 3 . ? 😀 кот".split()), max_size=8).map(" ".join)


@pytest.fixture(scope="module")
def saved(fast, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved") / "model"
    fast.save_pretrained(folder)
    return folder


def test_results_have_their_shapes_and_types(fast):
    for count in (0, 3):
        found = [fast.predict(iter(PAIRS[:count]), task=task) for task in TASKS] + [fast.encode(["a b"] * count)]
        assert [x.shape for x in found] == [(count,), (count,), (count, 3), (count, 256)]
        assert {x.dtype for x in found} == {np.dtype("float32")}
    assert_allclose(found[2].sum(1), 1, atol=1e-6)
    assert_array_equal(fast.predict(np.array(PAIRS)), fast.predict(PAIRS))


def test_the_readme_shows_real_output():
    assert doctest.testfile("../README.md") == (0, 5)


def test_each_head_has_learned_its_task(fast):
    similar, unrelated = fast.predict(PAIRS[:2])
    assert similar > 0.6 and unrelated < 0.2
    hypotheses = ("A woman is sleeping in her bed.", "A woman is outdoors.", "A woman is running to meet her sister.")
    assert fast.predict([("A woman runs in a park.", text) for text in hypotheses], task="nli").argmax(1).tolist() == [
        0,
        1,
        2,
    ]
    others = (
        "The parcel was signed by the clerk.",
        "The clerk did not sign the parcel.",
        "The parcel signed the clerk.",
    )
    scores = fast.predict([("The clerk signed the parcel.", text) for text in others], task="duplicate")
    assert (scores >= fast.threshold).tolist() == [True, False, False]


@given(texts, texts, st.sampled_from(TASKS[:2]))
def test_scores_are_symmetric_and_only_identical_texts_reach_one(fast, a, b, task):
    forward, backward, same = fast.predict([(a, b), (b, a), (a, a)], task=task)
    assert forward == pytest.approx(backward, abs=TOLERANCE)
    assert 0 <= forward <= 1 and same == bool(a)
    assert (forward == 1) == (a == b != "")


@pytest.mark.parametrize("task", TASKS)
def test_scores_do_not_depend_on_the_batch(fast, task, monkeypatch):
    alone = np.concatenate([fast.predict([pair], task=task) for pair in PAIRS])
    order = np.random.default_rng(0).integers(len(PAIRS), size=300)
    monkeypatch.setattr(engine, "_WORDS_PER_CHUNK", 3000)
    assert_allclose(fast.predict([PAIRS[index] for index in order], task=task), alone[order], atol=TOLERANCE)


def test_vectors_have_unit_length_and_do_not_depend_on_the_batch(fast):
    all_texts = [text for pair in PAIRS for text in pair] + UNREADABLE
    vectors = fast.encode(all_texts)
    assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)
    assert_allclose(vectors, [fast.encode([text])[0] for text in all_texts], atol=TOLERANCE)
    assert vectors[0] @ vectors[1] > vectors[0] @ vectors[3] + 0.3


@pytest.mark.parametrize(
    "spelling",
    [
        "  I can't find  my\u00a0sister's \"blue\" car (again).\n",
        "I can’t find my sister’s “blue” car (again).",
        "I ca n't find my sister 's `` blue '' car -LRB- again -RRB- .",
    ],
)
def test_spaces_and_tokenisation_change_nothing(fast, spelling):
    plain, other = "I can't find my sister's \"blue\" car (again).", "Where is the car?"
    for task in TASKS:
        assert_allclose(*fast.predict([(spelling, other), (plain, other)], task=task), atol=TOLERANCE)
    assert fast.predict([(spelling, plain)]) == 1


def test_an_unreadable_text_matches_itself_alone(fast):
    pairs = [(a, b) for a in UNREADABLE[1:] for b in [*UNREADABLE[1:], "Hello there"]]
    same = np.array([a == b and not a.isspace() for a, b in pairs])
    for task in TASKS[:2]:
        assert_array_equal(fast.predict(pairs, task=task), same)
    assert_array_equal(fast.predict(pairs, task="nli"), np.eye(3)[2 - same])
    vectors = fast.encode(UNREADABLE[1:])
    assert np.abs(vectors @ vectors.T - np.eye(len(vectors))).max() < 0.3


@pytest.mark.parametrize(
    "pair", [("blorft zingle", "quandor vexil"), ("xqzt wvpk", "xqzr wvpj"), ("I ordered 寿司", "I ordered 火锅")]
)
def test_different_unknown_words_are_no_duplicates(fast, pair):
    assert fast.predict([pair], task="duplicate") < fast.threshold


def test_a_long_text_is_read_to_its_end(fast):
    start = (
        "A freighter reached port on Tuesday, two days late. Heavy fog had kept it waiting outside. "
        "Its cargo of timber and paper was unloaded overnight, and trucks took most of it inland before dawn. "
        "Customs officers found nothing wrong. Repairs to a damaged crane will begin next week. "
    )
    endings = (
        "The captain thanked the owner.",
        "The owner was thanked by the captain.",
        "The owner thanked the captain.",
    )
    reworded, changed = fast.predict([(start + endings[0], start + end) for end in endings[1:]], task="duplicate")
    assert changed < fast.threshold < reworded < 1


def test_a_text_at_the_limit_is_scored(fast):
    start = "The crew unloaded the ship. " * 499
    # Under a half on purpose: shared text gives at most 0.35, and the unrelated remainders decide the rest.
    assert 0.4 < fast.predict([(start + "Then they all went home.", start + "A storm sank the boat.")]) < 0.5


def test_a_text_past_the_limit_is_refused_or_cut_with_a_warning(fast, monkeypatch):
    with pytest.raises(ValueError, match=r"pairs\[1\]\[0\]: .*3,001 words, and the limit is 3,000"):
        fast.predict([PAIRS[0], ("a " * 3001, "b")])
    monkeypatch.setattr(inputs, "split_words", None)
    with pytest.raises(ValueError, match=r"texts\[0\]: .*characters"):
        fast.encode(["a" * 10_000_000])
    monkeypatch.undo()
    with pytest.warns(UserWarning, match=r"first 3,000 words: pairs\[0\]\[1\]$") as caught:
        assert fast.predict([("a " * 3000, "a " * 3000 + "b")], truncate=True) == 1
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        fast.predict(PAIRS, truncate=True)


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        (None, "pairs is None"),
        ("ab", "pairs is a string"),
        (("ab", "cd"), r"pairs\[0\] is a string"),
        ([PAIRS[0], None], r"pairs\[1\] is None"),
        ([{"a": "x", "b": "y"}], r"pairs\[0\] is of type dict"),
        ([("a", "b", "c")], r"pairs\[0\] has 3 items"),
        ([PAIRS[0], ("a", None)], r"pairs\[1\]\[1\] is None"),
        ([(float("nan"), "a")], r"pairs\[0\]\[0\] is of type float"),
        ([("a", "\ud800")], r"pairs\[0\]\[1\]: .*Unicode"),
    ],
)
def test_bad_pairs_are_named(fast, pairs, message):
    with pytest.raises(ValueError, match=message):
        fast.predict(pairs)


def test_other_bad_arguments_are_named(fast):
    for call, message in [
        (lambda: fast.encode(b"a text"), "texts is of type bytes"),
        (lambda: fast.encode("a", batch_size=0), "batch_size"),
        (lambda: fast.encode("a", convert_to_tensor=True), "convert_to_tensor=True is not supported"),
        (lambda: fast.similarity(["a"], ["b"]), "use predict"),
        (lambda: fast.rank(None, ["a"]), "query is None"),
        (lambda: fast.rank("a", ["b", 3]), r"candidates\[1\]"),
        (lambda: fast.rank("a", ["b"], top_k=-1), "top_k"),
        (lambda: fast.predict([], task="sts"), "it has 'similarity', 'duplicate', 'nli'"),
        (lambda: Matcher.from_pretrained("quick"), "fast or accurate"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_rank_orders_by_predict(fast):
    query, candidates = PAIRS[0][0], [b for _, b in PAIRS[::-1]]
    scores = fast.predict([(query, text) for text in candidates])
    assert fast.rank(query, candidates, top_k=1) == [{"corpus_id": 3, "score": scores[3]}]
    assert [hit["score"] for hit in fast.rank(query, candidates)] == sorted(scores, reverse=True)
    assert fast.rank(query, candidates, task="nli")[0]["corpus_id"] == 3
    assert fast.rank(query, []) == []


def test_a_saved_model_is_whole_and_never_overwritten(fast, saved):
    assert_allclose(Matcher.from_pretrained(saved).predict(PAIRS), fast.predict(PAIRS), atol=1e-6)
    assert (saved / "parser" / "tokenizer.json").exists()
    with pytest.raises(ValueError, match="not empty"):
        fast.save_pretrained(saved)


def changed(saved, folder, **fields):
    shutil.copytree(saved, folder, dirs_exist_ok=True)
    (folder / "matcher.json").write_text(json.dumps(json.loads((saved / "matcher.json").read_text()) | fields))
    return Matcher.from_pretrained(folder)


def test_the_stored_calibration_is_applied(saved, tmp_path):
    raw = changed(saved, tmp_path, calibration={}).predict(PAIRS, task="duplicate")
    scaled = changed(saved, tmp_path, calibration={"slope": 0.5, "shift": -1.0, "threshold": 0.7})
    assert_allclose(scaled.predict(PAIRS, task="duplicate"), 0.999 * expit(0.5 * logit(raw / 0.999) - 1), atol=1e-5)
    assert scaled.threshold == 0.7


@pytest.mark.parametrize(("fields", "cause"), [({"format_version": 99}, "upgrade"), ({"model": {}}, "damaged")])
def test_a_model_that_cannot_be_opened_says_why(saved, tmp_path, fields, cause):
    with pytest.raises(ValueError, match=cause):
        changed(saved, tmp_path, **fields)


def test_the_examples_in_the_docstrings(fast, monkeypatch):
    """But for that of `finetune`, which trains, and so runs in test_docs.py."""
    monkeypatch.setattr(Matcher, "from_pretrained", lambda: fast)
    names = sorted(set(jaxgraph_sts.__all__) - {"finetune"})
    assert (
        sum(
            map(
                run_examples,
                [*(getattr(jaxgraph_sts, name) for name in names), canonical_words, intended_word, gloss_of],
            )
        )
        > 25
    )


def test_the_conventions_of_sentence_transformers(fast, capsys):
    texts = ["A dog barks.", "The shop is open.", "Dogs bark."]
    vectors, pairs = fast.encode(texts), [(texts[0], text) for text in texts]
    np.testing.assert_allclose(fast.encode(texts[1]), vectors[1], atol=1e-3)
    np.testing.assert_allclose(fast.encode(texts, batch_size=2, show_progress_bar=True), vectors, atol=1e-3)
    assert "3/3" in capsys.readouterr().err
    np.testing.assert_allclose(fast.predict(pairs, batch_size=2, convert_to_numpy=True), fast.predict(pairs), atol=1e-4)
    assert capsys.readouterr().err == "" and fast.encode([], batch_size=2).shape == (0, 256)
    np.testing.assert_allclose(fast.similarity(3 * vectors[0], vectors), vectors[:1] @ vectors.T, atol=1e-6)
    np.testing.assert_allclose(fast.similarity_pairwise(vectors, vectors[::-1]), (vectors * vectors[::-1]).sum(1), 1e-5)
    assert [x["text"] for x in fast.rank("Dogs bark.", texts, top_k=2, return_documents=True)] == texts[::-2]
    with pytest.raises(TypeError, match="taks"):
        fast.predict(pairs, taks="nli")
