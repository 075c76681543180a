"""Reading many pairs with NumPy gives what reading each in Python does."""

import copy

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxgraph_sts.datasets.written_groups import TRAINING_FILES, written_pairs
from jaxgraph_sts.text.reconciling import reconciled, spelt_alike
from jaxgraph_sts.text.screening import may_change
from jaxgraph_sts.text.sentences import split_sentences
from jaxgraph_sts.text.shared import differing_parts
from jaxgraph_sts.text.spelling import shape_of
from jaxgraph_sts.text.tokenized import tokenize_pairs, tokenize_texts
from jaxgraph_sts.text.word_table import SENTENCE
from jaxgraph_sts.text.words import canonical_words_of

# Each line holds spellings that the other text can change, or text that two can share.
PARTS = """colour|color|e-mail|email|e - mail|log in|login|log - in|adress|address|Adress|subscirptoin|subscription
    GDP|gdp|U.K.|United Kingdom|gross domestic product|R&D|research and development|сша|соединенные штаты америки
    café|ca fé|xqzv|xqvz|the|?|.|:
    You are a helpful assistant who answers in brief.|Translate this text into French:|{"q":|"}|<q>|</q>|## Task"""
texts = st.lists(st.sampled_from([x.strip() for line in PARTS.splitlines() for x in line.split("|")]), max_size=6)
texts = texts.map(" ".join)


@pytest.fixture(scope="module")
def table(fast):
    return fast.engine.table


def screened(table, pairs):
    words = [text for pair in pairs for text in pair]
    lengths = np.array([*map(len, words)])
    _, traits = table.rows_and_traits(word for text in words for word in text)
    return may_change(traits, (lengths.cumsum() - lengths).reshape(-1, 2), lengths.reshape(-1, 2))


@settings(max_examples=600)
@given(texts, texts, texts, texts)
def test_no_pair_that_would_change_is_passed_over(table, before, a, b, after):
    pair = tuple(canonical_words_of(f"{before} {text} {after}") for text in (a, b))
    ((cut, respell),) = screened(table, [pair])
    assert (cut or differing_parts(*pair) == pair) and (respell or spelt_alike(*pair) == pair)


def test_bulk_equals_pair_by_pair_and_few_pairs_reach_python(table):
    written = [pair[:2] for path in TRAINING_FILES for pair in written_pairs(path)][::9] + [("xqzv", "xqzw"), ("", "a")]
    pairs = [tuple(sorted(map(canonical_words_of, pair))) for pair in written]
    read = tokenize_pairs(table, pairs)
    expected = [reconciled(*pair) for pair in pairs]
    assert [tuple(read.texts.words[x] for x in own) for own in read.places] == expected != pairs
    assert screened(table, pairs).any(1).mean() < 0.15 and read.gibberish[-2] and read.gibberish.mean() < 0.01


@given(st.lists(texts, max_size=4))
def test_words_carry_the_numbers_of_their_sentences(table, given_texts):
    words = [*map(canonical_words_of, given_texts), ("word",) * 200]
    numbers = [k for text in words for k, sentence in enumerate(split_sentences(text), 1) for _ in sentence]
    assert tokenize_texts(table, words).rows[:, SENTENCE].tolist() == numbers


def test_warming_the_table_changes_no_row(table):
    words = ["The", "dog", "Paris", "iPad", "I", "GDP", "adress", "may", "May"]
    (fresh := copy.copy(table)).warmup()
    assert {"The", "dog", "Paris"} <= fresh.keys() and len(fresh) < 50_000
    assert (fresh.rows(words) == table.rows(words)).all()
    assert fresh.rows(words)[:, 2].tolist() == [*map(shape_of, words)]
