"""Texts and pairs as arrays."""

import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxgraph_sts.datasets.written_groups import TRAINING_FILES, written_pairs
from jaxgraph_sts.text.reconciling import reconciled
from jaxgraph_sts.text.sentences import split_sentences
from jaxgraph_sts.text.spelling import shape_of
from jaxgraph_sts.text.tokenized import tokenize_pairs, tokenize_texts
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


def test_bulk_equals_pair_by_pair(table):
    written = [pair[:2] for path in TRAINING_FILES for pair in written_pairs(path)][::9] + [("xqzv", "xqzw"), ("", "a")]
    pairs = [tuple(sorted(map(canonical_words_of, pair))) for pair in written]
    read = tokenize_pairs(table, pairs)
    expected = [reconciled(*pair) for pair in pairs]
    assert [tuple(read.texts.words[x] for x in side) for side in read.places] == expected != pairs
    assert read.features.gibberish[-2] and read.features.gibberish.mean() < 0.01


@given(st.lists(texts, max_size=4))
def test_each_sentences_start_is_known(table, given_texts):
    words = [*map(canonical_words_of, given_texts), ("word",) * 200]
    lengths = [len(sentence) for text in words for sentence in split_sentences(text)]
    assert tokenize_texts(table, words).sentence_starts.tolist() == np.cumsum([0, *lengths[:-1]]).tolist()


def test_warming_the_table_changes_no_row(table):
    words = ["The", "dog", "Paris", "iPad", "I", "GDP", "adress", "may", "May"]
    (fresh := copy.copy(table)).warmup()
    assert {"The", "dog", "Paris"} <= fresh.keys() and len(fresh) < 50_000
    assert (fresh.rows(words) == table.rows(words)).all()
    assert fresh.rows(words)[:, 2].tolist() == [*map(shape_of, words)]
