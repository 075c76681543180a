"""Texts and pairs as the arrays that a two-stage network takes. Nothing here needs JAX."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxgraph_sts.ragged import run_sums
from jaxgraph_sts.text.bulk_reading import read_texts
from jaxgraph_sts.text.changes import changed_words
from jaxgraph_sts.text.evidence import excerpts, long_and_unlike
from jaxgraph_sts.text.exact import only_values_tell
from jaxgraph_sts.text.lexemes import Kind
from jaxgraph_sts.text.pair_filters import PairFilters, Places, in_one_order
from jaxgraph_sts.text.reconciling import spelt_alike
from jaxgraph_sts.text.shared import differing_parts
from jaxgraph_sts.text.tokenizer import LONGEST_SENTENCE, Words, split_sentences
from jaxgraph_sts.text.typos import as_typed, has_no_known_word
from jaxgraph_sts.text.word_ids import WordIds, numbered
from jaxgraph_sts.text.word_table import FLAGS, IDENTITY, KINDS, MEANING_PIECES, STOP, VALUE, WordTable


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
    texts = WordIds.of(words)
    rows, starts, lengths = table.rows(texts.vocabulary), texts.starts, texts.lengths
    is_word = rows[:, IDENTITY] % KINDS != Kind.MARK
    is_spelt = is_word & (rows[:, MEANING_PIECES.start] > 0)
    readable = texts.have(is_spelt) & (run_sums((2 * is_spelt - is_word)[texts.ids], lengths) >= 0)
    sentence_starts = _sentence_starts(texts, rows[:, FLAGS] & STOP > 0)
    return TokenizedTexts(words, rows.take(texts.ids, axis=0), starts, lengths, sentence_starts, readable)


def _sentence_starts(texts: WordIds, is_stop: Bool[np.ndarray, " vocabulary"]) -> Int[np.ndarray, " sentences"]:
    """Where `split_sentences` cuts. Most stops are one mark before a word, and so end a sentence."""
    is_start = np.zeros(len(texts.ids) + 1, bool)
    is_start[texts.starts], is_start[-1] = True, True
    after = np.flatnonzero(is_stop[texts.ids] & ~is_start[1:]) + 1
    stops, following = (map(texts.vocabulary.__getitem__, texts.ids[x].tolist()) for x in (after - 1, after))
    is_plain = np.array([len(stop) == 1 and word.isalnum() for stop, word in zip(stops, following, strict=True)], bool)
    is_start[after[is_plain]] = True
    doubtful = texts.starts.searchsorted(after[~is_plain], "right") - 1
    for text in np.union1d(doubtful, np.flatnonzero(texts.lengths > LONGEST_SENTENCE)).tolist():
        is_start[texts.starts[text] + np.cumsum([*map(len, split_sentences(texts[text]))])] = True
    return np.flatnonzero(is_start[:-1])


def tokenize_strings(table: WordTable, texts: Sequence[str]) -> tuple[TokenizedTexts, Int[np.ndarray, " texts"]]:
    """`tokenize_texts` for the distinct ones among raw strings, and each string's place among them."""
    distinct, places = numbered(texts)
    return tokenize_texts(table, read_texts(distinct)), places


def tokenize_string_pairs(
    tokenize: Callable[[WordTable, WordIds, Places], Any],
    table: WordTable,
    pairs: Sequence[tuple[str, str]],
    *,
    unsign: bool = False,
    keep_words: bool = True,
) -> Any:
    """`tokenize_pairs` or `tokenize_hunks` for raw strings. With `unsign`, they are read `unsigned`."""
    texts, places = numbered(chain.from_iterable(pairs))
    read = tokenize(table, read_texts(texts, unsign=unsign), places.reshape(-1, 2))
    return read if keep_words else read._replace(texts=read.texts._replace(words=()))


def numbered_pairs(pairs: Sequence[tuple[Words, Words]]) -> tuple[WordIds, Places]:
    """The distinct texts of pairs that are split into words, and each pair's two among them."""
    texts, places = numbered(chain.from_iterable(pairs))
    return WordIds.of(texts), places.reshape(-1, 2)


def tokenize_pairs(table: WordTable, texts: WordIds, pairs: Places) -> TokenizedPairs:
    """The `TokenizedPairs` of pairs whose texts have each been read alone. This is the step that needs both.

    Each pair's texts are sorted, so that the order in which they came cannot even change the rounding.
    """
    (pairs, same), numbers = in_one_order(texts, pairs), dict[Words, int]()
    places, shared = np.tile(pairs, 2), np.zeros(len(pairs), np.float32)
    gibberish, unlike, other_values = np.zeros((3, len(pairs)), bool)
    filters = PairFilters(table, texts, pairs)
    may_share, may_be_respelt = filters.may_share_text(), filters.may_be_respelt()
    for row in np.flatnonzero((may_share | may_be_respelt) & ~same).tolist():
        whole = texts[pairs.item(row, 0)], texts[pairs.item(row, 1)]
        if (parts := differing_parts(*whole) if may_share[row] else whole) != whole:
            shared[row] = 1 - sum(map(len, parts)) / sum(map(len, whole))
        a, b = spelt_alike(*parts) if may_be_respelt[row] or parts != whole else whole
        gibberish[row], unlike[row] = has_no_known_word(a) and has_no_known_word(b) and a != b, long_and_unlike(a, b)
        for column, text in enumerate((a, b, *excerpts(a, b))):
            if text != whole[column % 2]:
                places[row, column] = numbers.setdefault(text, len(texts) + len(numbers))
    read, places = _only_those_in(places, texts, [*numbers])
    tokenized, (encoded, checked) = tokenize_texts(table, read), np.hsplit(places, 2)
    # Cutting and respelling keep a value that only one text has, so no other pair can differ in its values.
    has_value = run_sums(tokenized.rows[:, FLAGS] & VALUE, read.lengths) > 0
    valued = filters.may_differ_in_values() & ~same & has_value[encoded].all(1)
    other_values[valued] = [only_values_tell(texts[a], texts[b]) for a, b in pairs[valued].tolist()]
    identical, unreadable = same & (texts.lengths[pairs[:, 0]] > 0), ~tokenized.readable[encoded].all(1)
    features = PairFeatures(identical, unreadable, shared, gibberish, other_values, unlike)
    return TokenizedPairs(tokenized, encoded, checked, features)


def tokenize_hunks(table: WordTable, texts: WordIds, pairs: Places) -> TokenizedHunks:
    """The `TokenizedHunks` of pairs whose texts have each been read alone. They are sorted, as in `tokenize_pairs`."""
    (pairs, _), numbers = in_one_order(texts, pairs), dict[Words, int]()
    typed = WordIds([*map(as_typed, texts.vocabulary)], texts.ids, texts.lengths)
    in_parts = PairFilters(table, texts, pairs).may_have_hunks()
    places, owners = pairs[~in_parts].ravel().tolist(), np.flatnonzero(~in_parts).tolist()
    for row in np.flatnonzero(in_parts).tolist():
        for hunk in changed_words(texts[pairs.item(row, 0)], texts[pairs.item(row, 1)]):
            places += [numbers.setdefault(text, len(texts) + len(numbers)) for text in hunk]
            owners.append(row)
    read, hunks = _only_those_in(np.array(places, int).reshape(-1, 2), typed, [*numbers])
    return TokenizedHunks(tokenize_texts(table, read), hunks, np.array(owners, int), texts.lengths[pairs].min(1) == 0)


def _only_those_in(
    places: Int[np.ndarray, "rows columns"], texts: WordIds, more: Sequence[Words]
) -> tuple[WordIds, Int[np.ndarray, "rows columns"]]:
    """Those of `texts` and `more` that have a place, and their new places."""
    used = np.bincount(places.ravel(), minlength=len(texts) + len(more)) > 0
    return texts.followed_by(more).take(np.flatnonzero(used)), (used.cumsum() - 1)[places]
