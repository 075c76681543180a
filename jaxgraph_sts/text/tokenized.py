"""Texts and pairs as the arrays that a two-stage network takes. Nothing here needs JAX."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxgraph_sts.text.evidence import excerpts
from jaxgraph_sts.text.exact import values_differ, values_in
from jaxgraph_sts.text.kinds import Kind
from jaxgraph_sts.text.reconciling import in_one_order, spelt_alike
from jaxgraph_sts.text.screening import may_change
from jaxgraph_sts.text.sentences import LONGEST_SENTENCE, split_sentences
from jaxgraph_sts.text.shared import differing_parts
from jaxgraph_sts.text.tokenizer import Words
from jaxgraph_sts.text.traits import KNOWN, STOP, VALUE, Traits
from jaxgraph_sts.text.typos import has_no_known_word
from jaxgraph_sts.text.word_table import IDENTITY, KINDS, MEANING_PIECES, SENTENCE, WordTable
from jaxgraph_sts.text.words import canonical_words_of

# Python goes through fewer pairs than this sooner than NumPy screens them.
_FEWEST_SCREENED = 12


class TokenizedTexts(NamedTuple):
    """Texts as one array with a row for each word, in which they stand end to end."""

    words: Sequence[Words]
    rows: Int[np.ndarray, "words fields"]
    """Each word's `WordTable` row, with each text's sentences numbered from 1."""
    starts: Int[np.ndarray, " texts"]
    lengths: Int[np.ndarray, " texts"]
    readable: Bool[np.ndarray, " texts"]
    """Whether the text has words or emoji, and the vocabulary can spell at least half of them."""


class TokenizedPairs(NamedTuple):
    """Pairs as indices into `texts`, without the text that they share, and spelt alike."""

    texts: TokenizedTexts
    places: Int[np.ndarray, "pairs 2"]
    checked: Int[np.ndarray, "pairs 2"]
    """The texts that the check reads: `places`, but with an excerpt of a text that is far longer than its twin."""
    identical: Bool[np.ndarray, " pairs"]
    shared: Float[np.ndarray, " pairs"]
    """The share of the pair's words that was cut because both texts have it."""
    gibberish: Bool[np.ndarray, " pairs"]
    """Whether the two texts differ, and neither has a known word."""
    other_values: Bool[np.ndarray, " pairs"]
    """Whether the two texts differ in a number, an id, a date or a unit."""


def tokenize_texts(table: WordTable, texts: Sequence[Words]) -> TokenizedTexts:
    """The `TokenizedTexts` of texts that are already split into words."""
    return _with_traits(table, texts)[0]


def tokenize_strings(table: WordTable, pairs: Sequence[tuple[str, str]], *, keep_words: bool = True) -> TokenizedPairs:
    """`tokenize_pairs` for raw strings. Without `keep_words`, the result is quick to send to another process."""
    distinct = dict.fromkeys(chain.from_iterable(pairs))
    words = dict(zip(distinct, map(canonical_words_of, distinct), strict=True))
    read = tokenize_pairs(table, [(words[a], words[b]) for a, b in pairs])
    return read if keep_words else read._replace(texts=read.texts._replace(words=()))


def tokenize_pairs(table: WordTable, pairs: Sequence[tuple[Words, Words]]) -> TokenizedPairs:
    """The `TokenizedPairs` of pairs that are already split into words.

    Each pair's texts are sorted, so that the order in which they came cannot even change the rounding.
    """
    numbers: dict[Words, int] = {}

    def places_of(*texts: Words) -> list[int]:
        return [numbers.setdefault(text, len(numbers)) for text in texts]

    places = np.array(places_of(*chain.from_iterable(in_one_order(pairs))), int).reshape(-1, 2)
    texts, traits = _with_traits(table, [*numbers])
    identical, checked = places[:, 0] == places[:, 1], places.copy()
    shared, gibberish = np.zeros(len(pairs)), np.zeros(len(pairs), bool)
    blank, other_values = (texts.lengths[places] == 0).any(1), np.zeros(len(pairs), bool)
    valued = (_counts(texts, traits.flags & VALUE > 0) > 0)[places].all(1) & ~identical
    values = {place: values_in(texts.words[place]) for place in np.unique(places[valued]).tolist()}
    other_values[valued] = [values_differ(values[a], values[b]) for a, b in places[valued].tolist()]
    steps = np.repeat(~identical[:, None], 2, axis=1)
    if len(pairs) >= _FEWEST_SCREENED:
        unknown = (_counts(texts, traits.flags & KNOWN > 0) == 0)[places].all(1, keepdims=True)
        steps &= may_change(traits, texts.starts[places], texts.lengths[places]) | unknown
    rows = np.flatnonzero(steps.any(1))
    for row, (first, second), (cut, respell) in zip(
        rows.tolist(), places[rows].tolist(), steps[rows].tolist(), strict=True
    ):
        whole = texts.words[first], texts.words[second]
        parts = differing_parts(*whole) if cut else whole
        if respell or parts != whole:
            a, b = spelt_alike(*parts)
            places[row], checked[row] = places_of(a, b), places_of(*excerpts(a, b))
            shared[row] = 1 - sum(map(len, parts)) / sum(map(len, whole))
            gibberish[row] = a != b and has_no_known_word(a) and has_no_known_word(b)
    if new := [*numbers][len(texts.words) :]:
        texts = _joined(texts, tokenize_texts(table, new))
    return TokenizedPairs(texts, places, checked, identical & ~blank, shared, gibberish, other_values)


def _with_traits(table: WordTable, words: Sequence[Words]) -> tuple[TokenizedTexts, Traits]:
    rows, traits = table.rows_and_traits(chain.from_iterable(words))
    lengths = np.fromiter(map(len, words), int, len(words))
    texts = TokenizedTexts(words, rows, np.cumsum(lengths) - lengths, lengths, np.zeros(len(words), bool))
    is_word = rows[:, IDENTITY] % KINDS != Kind.MARK
    spelt = _counts(texts, is_word & (rows[:, MEANING_PIECES.start] > 0))
    texts.readable[:] = 2 * spelt >= np.maximum(_counts(texts, is_word), 1)
    stops = traits.flags & STOP > 0
    stops[(texts.starts + lengths - 1)[lengths > 0]] = False
    split = np.flatnonzero((_counts(texts, stops) > 0) | (lengths > LONGEST_SENTENCE))
    for text, start in zip(split.tolist(), texts.starts[split].tolist(), strict=True):
        for number, sentence in enumerate(split_sentences(words[text]), 1):
            rows[start : (start := start + len(sentence)), SENTENCE] = number
    return texts, traits


def _counts(texts: TokenizedTexts, marked: Bool[np.ndarray, " words"]) -> Int[np.ndarray, " texts"]:
    before = np.concatenate([[0], marked.cumsum()])
    return before[texts.starts + texts.lengths] - before[texts.starts]


def _joined(first: TokenizedTexts, second: TokenizedTexts) -> TokenizedTexts:
    second = second._replace(starts=second.starts + len(first.rows))
    return TokenizedTexts([*first.words, *second.words], *map(np.concatenate, zip(first[1:], second[1:], strict=True)))
