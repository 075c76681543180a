"""Texts and pairs as the arrays that a two-stage network takes. Nothing here needs JAX."""

from collections.abc import Callable, Sequence
from itertools import accumulate, chain
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxgraph_sts.text.changes import changed_words
from jaxgraph_sts.text.evidence import excerpts, long_and_unlike
from jaxgraph_sts.text.exact import only_values_tell
from jaxgraph_sts.text.kinds import Kind
from jaxgraph_sts.text.reconciling import in_one_order, spelt_alike
from jaxgraph_sts.text.sentences import LONGEST_SENTENCE, split_sentences
from jaxgraph_sts.text.shared import differing_parts
from jaxgraph_sts.text.tokenizer import Words
from jaxgraph_sts.text.typos import has_no_known_word
from jaxgraph_sts.text.word_table import FLAGS, IDENTITY, KINDS, MEANING_PIECES, STOP, VALUE, WordTable
from jaxgraph_sts.text.words import canonical_words_of


class TokenizedTexts(NamedTuple):
    """Texts as one array with a `WordTable` row for each word, in which they stand end to end."""

    words: Sequence[Words]
    rows: Int[np.ndarray, "words fields"]
    starts: Int[np.ndarray, " texts"]
    lengths: Int[np.ndarray, " texts"]
    sentence_starts: Int[np.ndarray, " sentences"]
    readable: Bool[np.ndarray, " texts"]
    """Whether the text has words or emoji, and the vocabulary can spell at least half of them."""


class PairFeatures(NamedTuple):
    """What reading finds out about each pair, with no network."""

    identical: Bool[np.ndarray, " pairs"]
    unreadable: Bool[np.ndarray, " pairs"]
    shared: Float[np.ndarray, " pairs"]
    """The share of the pair's words that was cut because both texts have it."""
    gibberish: Bool[np.ndarray, " pairs"]
    """Whether the two texts differ, and neither has a known word."""
    other_values: Bool[np.ndarray, " pairs"]
    """Whether the texts differ in an id, or in nothing but a number, a date or a unit."""
    unlike: Bool[np.ndarray, " pairs"]
    """Whether both texts are long, and have few terms in common."""


class TokenizedPairs(NamedTuple):
    """Pairs as indices into `texts`, without the text that they share, and spelt alike."""

    texts: TokenizedTexts
    places: Int[np.ndarray, "pairs 2"]
    checked: Int[np.ndarray, "pairs 2"]
    """The texts that the check reads: `places`, but with an excerpt of a text that is far longer than the other."""
    features: PairFeatures


class TokenizedHunks(NamedTuple):
    """Pairs as the hunks in which they differ, each a pair of indices into `texts`. Nothing is respelt."""

    texts: TokenizedTexts
    places: Int[np.ndarray, "hunks 2"]
    owners: Int[np.ndarray, " hunks"]
    """The pair that each hunk is from."""
    empty: Bool[np.ndarray, " pairs"]
    """Whether either text has no words."""


def tokenize_texts(table: WordTable, words: Sequence[Words]) -> TokenizedTexts:
    """The `TokenizedTexts` of texts that are already split into words."""
    rows, lengths = table.rows(chain.from_iterable(words)), np.fromiter(map(len, words), int, len(words))
    starts, is_word = lengths.cumsum() - lengths, rows[:, IDENTITY] % KINDS != Kind.MARK
    spelt = _counts(is_word & (rows[:, MEANING_PIECES.start] > 0), starts, lengths)
    inner_stops = _counts(rows[:, FLAGS] & STOP > 0, starts, np.maximum(lengths - 1, 0))
    sentence_starts = starts[lengths > 0].tolist()
    for text in np.flatnonzero((inner_stops > 0) | (lengths > LONGEST_SENTENCE)).tolist():
        sentence_starts += accumulate(map(len, split_sentences(words[text])[:-1]), initial=int(starts[text]))
    readable = 2 * spelt >= np.maximum(_counts(is_word, starts, lengths), 1)
    return TokenizedTexts(words, rows, starts, lengths, np.array(sorted({*sentence_starts}), int), readable)


def tokenize_strings(
    tokenize: Callable[[WordTable, list[tuple[Words, Words]]], Any],
    table: WordTable,
    pairs: Sequence[tuple[str, str]],
    *,
    keep_words: bool = True,
) -> Any:
    """`tokenize_pairs` or `tokenize_hunks` for raw strings. Without `keep_words`, the result is quick to send."""
    words = {text: canonical_words_of(text) for text in dict.fromkeys(chain.from_iterable(pairs))}
    read = tokenize(table, [(words[a], words[b]) for a, b in pairs])
    return read if keep_words else read._replace(texts=read.texts._replace(words=()))


def tokenize_pairs(table: WordTable, pairs: Sequence[tuple[Words, Words]]) -> TokenizedPairs:
    """The `TokenizedPairs` of pairs whose texts have each been read alone. This is the step that needs both.

    Each pair's texts are sorted, so that the order in which they came cannot even change the rounding.
    """
    pairs, numbers, places = in_one_order(pairs), dict[Words, int](), list[int]()
    identical = np.array([a == b != () for a, b in pairs], bool)
    shared, (gibberish, unlike, other_values) = np.zeros(len(pairs), np.float32), np.zeros((3, len(pairs)), bool)
    for row, (a, b) in enumerate(pairs):
        if a != b:
            if (parts := differing_parts(a, b)) != (a, b):
                shared[row] = 1 - sum(map(len, parts)) / (len(a) + len(b))
            a, b = spelt_alike(*parts)
            gibberish[row], unlike[row] = (
                has_no_known_word(a) and has_no_known_word(b) and a != b,
                long_and_unlike(a, b),
            )
        places += [numbers.setdefault(text, len(numbers)) for text in (a, b, *excerpts(a, b))]
    texts, (encoded, checked) = (
        tokenize_texts(table, [*numbers]),
        np.array(places, int).reshape(-1, 2, 2).swapaxes(0, 1),
    )
    # Cutting and respelling keep a value that only one text has, so no other pair can differ in its values.
    valued = (_counts(texts.rows[:, FLAGS] & VALUE > 0, texts.starts, texts.lengths) > 0)[encoded].all(1)
    other_values[valued] = [only_values_tell(*pairs[row]) for row in np.flatnonzero(valued).tolist()]
    features = PairFeatures(identical, ~texts.readable[encoded].all(1), shared, gibberish, other_values, unlike)
    return TokenizedPairs(texts, encoded, checked, features)


def tokenize_hunks(table: WordTable, pairs: Sequence[tuple[Words, Words]]) -> TokenizedHunks:
    """The `TokenizedHunks` of pairs whose texts have each been read alone. They are sorted, as in `tokenize_pairs`."""
    numbers, places, owners = dict[Words, int](), list[int](), list[int]()
    for row, (a, b) in enumerate(in_one_order(pairs)):
        for hunk in changed_words(a, b):
            places += [numbers.setdefault(text, len(numbers)) for text in hunk]
            owners.append(row)
    texts, empty = tokenize_texts(table, [*numbers]), np.array([not (a and b) for a, b in pairs], bool)
    return TokenizedHunks(texts, np.array(places, int).reshape(-1, 2), np.array(owners, int), empty)


def _counts(
    marked: Bool[np.ndarray, " words"], starts: Int[np.ndarray, " texts"], lengths: Int[np.ndarray, " texts"]
) -> Int[np.ndarray, " texts"]:
    before = np.concatenate([[0], marked.cumsum()])
    return before[starts + lengths] - before[starts]
