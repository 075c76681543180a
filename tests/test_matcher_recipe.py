import random
from dataclasses import replace

import numpy as np
import pytest

from jaxgraph_sts import parse
from jaxgraph_sts.datasets.written_groups import TRAINING_FILES
from jaxgraph_sts.nn.backend import Params
from jaxgraph_sts.syntax.network import ParserConfig, parse_dependencies
from jaxgraph_sts.syntax.parser import bundled_parser
from jaxgraph_sts.text.tokenized import tokenize_texts
from jaxgraph_sts.text.values import canonical_words
from tools.matcher import changes, generation, request_edits, rewordings
from tools.matcher.answer_pairs import HELD_OUT, family_pairs
from tools.matcher.corpus import CHALLENGE, WRITTEN_DEV, Corpus, Example, full_corpus, read_cases, written_examples
from tools.matcher.coverage import WEIGHTS, drawn
from tools.matcher.leaks import LeakFilter
from tools.matcher.small_parser import fit_parser, packed_rows
from tools.matcher.teachers import teachers_may_judge
from tools.matcher.trees import NotApplicable, Tree, text_of
from tools.matcher.wordnet import Lexicon


def pair(a, b="Something else.", **labels):
    return Example(a, b, "test", **labels)


@pytest.fixture(scope="module")
def leaks():
    test = {
        "sick": [pair("A dog isn't barking", "Cats sleep")],
        "challenge": [pair("can I move cash from savings to checking")],
    }
    return LeakFilter(Corpus([], {"qqp": [pair("Why is it so?", "How come?")]}, test))


@pytest.mark.parametrize(
    ("a", "b", "kept"),
    [
        ("CATS SLEEP.", "Another text", False),
        ("Another text", "A dog is n't barking .", False),
        ("how come", "Why is it so ?", False),
        ("Can I move my cash from checking to savings?", "Another text", False),
        ("Why is it so?", "Another text", True),
        ("A dog is barking", "can I move house", True),
    ],
)
def test_the_filter_stops_test_sentences_dev_pairs_and_near_copies(leaks, a, b, kept):
    assert leaks([pair(a, b)]) == [pair(a, b)] * kept


def test_the_filter_stops_the_known_overlaps_between_benchmarks(shared_data):
    corpus = full_corpus(shared_data)
    stsb = [example for example in corpus.train if example.source == "stsb"]
    tested = {text.rstrip(".") for name in ("stsb", "sick") for e in corpus.test[name] for text in (e.a, e.b)}
    leaked = {example for example in stsb if example.a.rstrip(".") in tested}
    assert len(leaked) > 50
    assert not leaked & set(LeakFilter(corpus)(stsb))
    assert not {example.source for example in corpus.train} & {"qqp", "sick", "mrpc"}


def test_the_filter_stops_unseen_texts_and_near_copies_of_guarded_ones():
    leaks = LeakFilter(Corpus([], {}, {}), ["Where is my card?"], ["book a table for two people tonight"])
    texts = ["where is my card", "Where is my new card?", "Book a table for two people.", "Book a flight."]
    assert leaks.allows(texts).tolist() == [False, True, False, True]


def test_the_challenge_set_is_balanced_in_every_kind():
    cases = read_cases(CHALLENGE)
    assert len(cases) == 300
    for kind in {case.kind for case in cases}:
        assert sorted(case.duplicate for case in cases if case.kind == kind) == [0] * 25 + [1] * 25


def test_a_written_group_makes_four_duplicates_and_six_others():
    labels = [example.duplicate for example in written_examples([*WRITTEN_DEV, *TRAINING_FILES])]
    assert labels == [1, 1, 0, 0, 1, 0, 0, 0, 0, 1] * (len(labels) // 10) != []


def test_fine_tuning_rehearses_no_near_copy_of_the_challenge_set():
    leaks = LeakFilter(Corpus([], {}, {"challenge": read_cases(CHALLENGE)}))
    assert leaks(written := written_examples(TRAINING_FILES)) == written


def test_teachers_never_judge_swapped_roles():
    assert not teachers_may_judge(pair("The dog chased the cat.", "the cat chased the dog"))
    assert teachers_may_judge(pair("The dog chased the cat.", "A dog is running."))


@pytest.fixture
def tree_of(monkeypatch):
    """WordNet is a download of its own, so a few words stand in for it."""
    lemmas = {"chased": "chase", "gave": "give"}
    for module in ("changes", "rewordings", "wordnet"):
        monkeypatch.setattr(f"tools.matcher.{module}.lemma_of", lambda word, tag: lemmas.get(word, word))
    lexicon = Lexicon([])
    lexicon.inflected = lambda word, tag, wanted: word
    lexicon.related = lambda word, tag, opposite: ["dirty"] * (word == "clean" and opposite)
    return lambda text: Tree(parse([text])[0], lexicon, random.Random(0))


@pytest.mark.parametrize(
    ("edit", "before", "after"),
    [
        (changes.swap_roles, "She chased the big dog.", "the big dog chased her"),
        (changes.swap_direction, "We flew from Rome to Paris.", "we flew from Paris to Rome"),
        (changes.swap_modifiers, "A red car hit a blue van.", "a blue car hit a red van"),
        (changes.swap_clauses, "He left because she cried.", "she cried because he left"),
        (changes.negate, "The shop isn't open.", "the shop is open"),
        (changes.use_antonym, "The room is clean.", "the room is dirty"),
        (rewordings.passive, "She chased the dogs.", "the dogs were chased by her"),
        (rewordings.active, "The dog was chased by her.", "she chased the dog"),
        (rewordings.shift_dative, "She gave the boy a book.", "she gave a book to the boy"),
        (rewordings.move_adverbial, "On Monday, we left.", "we left on Monday"),
        (rewordings.reorder_prepositions, "We flew from Rome to Paris.", "we flew to Paris from Rome"),
        (rewordings.reorder_conjuncts, "I like green tea and coffee.", "I like coffee and green tea"),
        (rewordings.negate_antonym, "The room is clean.", "the room is not dirty"),
    ],
)
def test_an_edit_gives_its_sentence_and_leaves_the_original(tree_of, edit, before, after):
    tree = tree_of(before)
    original = text_of(tree.words)
    result, name = generation.edited(tree, {edit: 1})
    assert (text_of(result.words), name, text_of(tree.words)) == (after, edit.__name__, original)


def test_roles_are_not_swapped_where_that_changes_nothing(tree_of):
    with pytest.raises(NotApplicable):
        changes.swap_roles(tree_of("Nurses meet doctors."))


def test_joined_sentences_are_duplicates_only_if_each_is():
    same = pair("A", "B", similarity=1.0, duplicate=1)
    for last in (0, 1):
        assert generation.joined([same, replace(same, duplicate=last)], random.Random(0)).duplicate == last


def test_the_small_parser_learns_its_teachers_heads_from_packed_rows(fast):
    teacher, texts = bundled_parser("float32").params, ["The dog chased a cat. It ran.", "Who signed the parcel?"] * 8
    rows = packed_rows(tokenize_texts(fast.engine.table, [*map(canonical_words, texts)]))
    assert (rows[..., 3] > 0).sum() == 8 * 14 and len(np.unique(rows[0, :, 3])) > 7
    sizes = {"width": 16, "hidden": 16, "layers": 1, "heads": 2, "link_width": 16}
    weights = fit_parser(teacher, rows, sizes, steps=80, batch_rows=2, peak=0.02)
    student = Params(ParserConfig(chains=(), pieces=teacher.config.pieces, **sizes), weights)
    theirs, ours = (parse_dependencies(x, rows)[..., 1] for x in (teacher, student))
    assert (theirs == ours)[rows[..., 3] > 0].mean() > 0.9


@pytest.mark.parametrize(
    ("edit", "text", "result"),
    [
        (request_edits.drop_modifier, "Show me the red cars.", "show me the cars"),
        (request_edits.drop_attribute, "What is the price of the ticket?", "what is the ticket"),
        (request_edits.nest_phrase, "Who is the owner of the firm?", "who is the owner of the owner of the firm"),
        (request_edits.repeat_clause, "List papers that cite Darwin.", "list papers that cite papers that cite Darwin"),
        (request_edits.change_function_word, "Bring tea and milk.", "bring tea or milk"),
    ],
)
def test_an_edit_that_needs_another_answer(edit, text, result):
    edit(tree := Tree(parse([text])[0], None, random.Random(0)))
    assert text_of(tree.words) == result


def test_pairs_are_drawn_as_often_as_their_weights_say():
    order = drawn(np.array([0, 1, 3, 0.5, 0.5]), 10, np.random.default_rng(0))
    assert np.bincount(order).tolist() == [0, 2, 6, 1, 1]


def test_no_held_out_family_is_trained_on():
    held, trained = ({x[:2] for x in family_pairs(held_out=flag)} for flag in (True, False))
    assert len(held) > 5000 and len(held & trained) < 0.002 * len(held) and WEIGHTS[HELD_OUT] == 0
