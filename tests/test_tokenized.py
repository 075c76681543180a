"""Texts and pairs as arrays."""

import copy
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxgraph_sts.datasets.written_groups import TRAINING_FILES, written_pairs
from jaxgraph_sts.text import bulk_reading, pair_filters
from jaxgraph_sts.text.greetings import unsigned
from jaxgraph_sts.text.lexemes import pieces_by_word
from jaxgraph_sts.text.reconciling import reconciled
from jaxgraph_sts.text.spelling import shape_of
from jaxgraph_sts.text.tokenized import numbered_pairs, tokenize_hunks, tokenize_pairs, tokenize_texts
from jaxgraph_sts.text.tokenizer import matched_words, plain_chunk_words, split_sentences
from jaxgraph_sts.text.values import canonical_words_of

# Each line holds spellings that the other text can change, or text that two can share.
PARTS = """colour|color|e-mail|email|e - mail|log in|login|log - in|adress|address|Adress|subscirptoin|subscription
    GDP|gdp|U.K.|United Kingdom|gross domestic product|R&D|research and development|сша|соединенные штаты америки
    café|ca fé|xqzv|xqvz|the|?|.|:
    You are a helpful assistant who answers in brief.|Translate this text into French:|{"q":|"}|<q>|</q>|## Task"""
texts = st.lists(st.sampled_from([x.strip() for line in PARTS.splitlines() for x in line.split("|")]), max_size=6)
texts = texts.map(" ".join)

# What reads differently beside another chunk, at the end of a text, or after a rule.
CHUNKS = """no. Jun. 5 5. . U.S. e.g. Dr. -5 - A+ x<y < > = ⭐ n't ca nt NT do don't can't won’t ' 's " ( ) oNe one two
    May 3rd 10kg kg 5% $ US$5 ½ www.A.B a.com /usr/bin and/or #tag -LRB- `` é 👍 , ? ! ... : 1,000 v2 ٣ İ covid-19
    mid-2020 minus x + ＝ gonna type I ii non-stop well-known Hi Tom Thanks -- best, regards""".split()
CHUNKS += ["\n", "\t", "\u200b", "\xa0", "\ufe0f", "\0"]
raw_texts = st.lists(st.tuples(st.sampled_from(CHUNKS), st.sampled_from(["", " ", " "])).map("".join), max_size=7)
raw_texts = raw_texts.map(lambda parts: "".join(parts).removesuffix(" "))


@pytest.fixture(scope="module")
def table(fast):
    return fast.engine.table


def test_bulk_equals_pair_by_pair(table):
    written = [pair[:2] for path in TRAINING_FILES for pair in written_pairs(path)][::9] + [("xqzv", "xqzw"), ("", "a")]
    pairs = [tuple(sorted(map(canonical_words_of, pair))) for pair in written]
    read = tokenize_pairs(table, *numbered_pairs(pairs))
    expected = [reconciled(*pair) for pair in pairs]
    assert [tuple(read.texts.words[x] for x in side) for side in read.places] == expected != pairs
    assert read.features.gibberish[-2] and read.features.gibberish.mean() < 0.01


@settings(max_examples=60)
@given(st.lists(raw_texts, min_size=1, max_size=30))
def test_texts_read_in_bulk_have_the_words_of_each_read_alone(given_texts):
    given_texts += ["Hi Tom, is it open?", "Is it open today? -- Mia", "word " * 3001]
    with patch.object(bulk_reading, "FEWEST_IN_BULK", 1):
        found = [[*bulk_reading.read_texts(given_texts, unsign=unsign)] for unsign in (False, True)]
    assert found == [[canonical_words_of(read(text)) for text in given_texts] for read in (str, unsigned)]
    for chunk in " ".join(given_texts).split():
        assert plain_chunk_words("", chunk) in (None, matched_words(chunk))
        assert plain_chunk_words(" x", chunk) in (None, matched_words(f"{chunk} x")[:-1])


def as_words(table, pairs, fewest):
    with patch.object(pair_filters, "FEWEST_IN_BULK", fewest):
        read, hunks = (tokenize(table, *numbered_pairs(pairs)) for tokenize in (tokenize_pairs, tokenize_hunks))
    changes = zip(hunks.owners.tolist(), ([hunks.texts.words[x] for x in two] for two in hunks.places), strict=True)
    texts = [[read.texts.words[x] for x in four] for four in np.hstack([read.places, read.checked])]
    return texts, np.array(read.features).tolist(), sorted(changes)


@given(st.lists(st.tuples(texts | raw_texts, texts), min_size=1, max_size=30))
def test_the_filters_pass_every_pair_that_a_rule_changes(table, given_pairs):
    given_pairs += [("Refund order 26028 now", "Please refund order 26029"), ("Take 5 pills", "Take 6 pills")]
    pairs = [tuple(map(canonical_words_of, pair)) for pair in given_pairs]
    assert as_words(table, pairs, 1) == as_words(table, pairs, 1000)


def test_a_words_pieces_are_the_tokenizers_own(table):
    words = ["e-mail", "U.S.", "1,000", "a_b", "http://x.org", "don't", "-LRB-", "3:30", "unbelievably", "café"]
    expected = pieces_by_word(table._parser_tokenizer, words)
    assert table.rows(words)[:, :2].tolist() == [[expected[word][0], expected[word][-1]] for word in words]


@given(st.lists(texts | raw_texts, max_size=4))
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
