"""All that the parser and the two-stage network read of a word by itself, worked out once for each word."""

from collections.abc import Sequence
from functools import partial
from itertools import chain, compress, repeat
from operator import attrgetter, itemgetter, not_
from typing import Any

import numpy as np
from jaxtyping import Int
from tokenizers import Tokenizer

from jaxgraph_sts.text.exact import is_id, is_plain, only_values_tell, value_of
from jaxgraph_sts.text.lazy import LazyPattern
from jaxgraph_sts.text.lexemes import LISTED_WORDS, PIECES, gloss_of, identity_of, kept_pieces, kind_of, pieces_by_word
from jaxgraph_sts.text.lexicon import lexicon
from jaxgraph_sts.text.reconciling import is_unusual, spelt_alike
from jaxgraph_sts.text.spelling import plain_spelling, shape_of
from jaxgraph_sts.text.tokenizer import split_words
from jaxgraph_sts.text.typos import intended_word
from jaxgraph_sts.text.word_ids import mapped

KINDS = 16
"""How many kinds of word an identity has room for: `identity % KINDS` is the word's `Kind`."""
FIELDS = 4 + PIECES + 2
PARSER_INPUTS, IS_WORD, MEANING_PIECES, IDENTITY, FLAGS = slice(0, 4), 3, slice(4, 4 + PIECES), FIELDS - 2, FIELDS - 1
"""The columns of a word's row."""
STOP, COLON, MARKUP, VALUE, ID, PLAIN, UNUSUAL, LETTERS, UNKNOWN = (1 << bit for bit in range(9))
"""A word's flags: it may end a sentence; it is a colon; it may belong to JSON, a tag or a heading; it is a number, an
id or a date; it `is_id`; it `is_plain`; it `is_unusual`; it is all letters; it is so, and not in the lexicon."""
_SHAPE = 2
# Such a word is its own plain spelling, and BERT's tokenizer only cuts it at each mark.
_SPLIT_AT_MARKS, _PARTS = LazyPattern(r"[A-Za-z0-9]++(?:[-.,/:_][A-Za-z0-9]*+)*+"), LazyPattern("[a-z0-9]+|.")
_ID_OF = attrgetter("id")
_MOST_WORDS = 200_000
_LONGEST_KEPT = 40
# Levels in the lexicon. The commonest words often start a sentence too.
_COMMON, _COMMONEST = 5, 7


def spelling_of(word: str) -> str:
    """What a word's meaning is read from: the word that a typo stands for, an emoji's name, an address's words."""
    return gloss_of(intended_word(word))


def _pieces(tokenizer: Tokenizer, word: str) -> list[int]:
    """The word's piece ids. Both vocabularies are uncased, so a plain word skips the tokenizer's slow first steps."""
    if word.isascii() and word.isalnum():
        whole = tokenizer.token_to_id(lower := word.lower())
        return [*map(_ID_OF, tokenizer.model.tokenize(lower))] if whole is None else [whole]
    if _SPLIT_AT_MARKS.fullmatch(word):
        return [piece.id for part in _PARTS.findall(word.lower()) for piece in tokenizer.model.tokenize(part)]
    return pieces_by_word(tokenizer, [word])[word]


class WordTable(dict[str, bytes]):
    """A bounded cache of words' rows. Several threads may share it."""

    def __init__(self, parser_tokenizer: Tokenizer, tokenizer: Tokenizer) -> None:
        self._parser_tokenizer, self.tokenizer = parser_tokenizer, tokenizer
        self._unknown = tokenizer.token_to_id(tokenizer.model.unk_token)

    def __reduce__(self) -> tuple[type, tuple[Tokenizer, Tokenizer]]:
        """Pickles the tokenizers alone, so that a copy starts empty."""
        return WordTable, (self._parser_tokenizer, self.tokenizer)

    def rows(self, words: Sequence[str]) -> Int[np.ndarray, "words fields"]:
        found: list[Any] = [*map(self.get, words)]
        if None in found:
            new = [*dict.fromkeys(compress(words, map(not_, found)))]
            rows = dict(zip(new, self._new_rows(new).view(f"V{4 * FIELDS}").ravel().tolist(), strict=True))
            found = [*map(rows.get, words, found)]
            if len(self) + len(rows) > _MOST_WORDS:
                self.clear()
            self.update({word: row for word, row in rows.items() if len(word) <= _LONGEST_KEPT})
        return np.frombuffer(b"".join(found), np.int32).reshape(-1, FIELDS)

    def warmup(self) -> None:
        """Works out the commonest words now, so that the first texts are as quick as later ones."""
        known, words = lexicon(), []
        for word, level in known.levels.items():
            if level >= _COMMON:
                words += [word.title()] if word in known.names else [word, word.title()][: 1 + (level >= _COMMONEST)]
        self.rows([*words, *("x" * length for length in range(4, 13))])  # An unknown word builds the index of typos.
        # The other steps keep something for each word too.
        text = split_words(" ".join(words))
        spelt_alike(text, text)
        only_values_tell(text, ())

    def _new_rows(self, words: list[str]) -> Int[np.ndarray, "words fields"]:
        """Works out the rows a column at a time, which is quicker than a word at a time."""
        rows = np.ones((len(words), FIELDS), np.int32)
        lower, spellings = [*map(str.lower, words)], np.array(words, object)
        letters, known = mapped(str.isalpha, words), mapped(lexicon().knows, lower)
        is_simple = letters & mapped(str.isascii, words) & ~mapped(LISTED_WORDS.__contains__, lower)
        is_title = mapped(str.istitle, words) & (mapped(len, words, int) > 1)
        is_simple &= is_title | mapped(str.islower, words)
        rows[:, _SHAPE], rows[:, IDENTITY] = is_title, mapped(identity_of, words, int) // KINDS * KINDS
        flags = LETTERS * letters | UNKNOWN * (letters & ~known) | UNUSUAL * mapped(is_unusual, words)

        # A word of plain letters has no kind or gloss, and only an unknown one can be a typo or a code.
        others = [*compress(words, (~is_simple).tolist())]
        rows[~is_simple, _SHAPE] = [*map(shape_of, map(plain_spelling, others))]
        rows[~is_simple, IDENTITY] += mapped(kind_of, others, np.int32)
        flags[~is_simple] |= mapped(_mark_flags, others, int)
        others = [*compress(words, (is_odd := ~(is_simple & known)).tolist())]
        spellings[is_odd] = mapped(spelling_of, others, object)
        flags[is_odd] |= mapped(_value_flags, others, int)
        rows[:, FLAGS] = flags | PLAIN * (mapped(is_plain, words) & (flags & VALUE == 0))

        parsed = [*map(partial(_pieces, self._parser_tokenizer), words)]
        rows[:, 0], rows[:, 1] = mapped(itemgetter(0), parsed, int), mapped(itemgetter(-1), parsed, int)
        pieces = map(kept_pieces, spellings, map(partial(_pieces, self.tokenizer), spellings), repeat(self._unknown))
        rows[:, MEANING_PIECES] = np.fromiter(chain.from_iterable(pieces), int).reshape(-1, PIECES)
        return rows


def _value_flags(word: str) -> int:
    return VALUE | ID * is_id(value) if (value := value_of(word)) else 0


def _mark_flags(word: str) -> int:
    return STOP * (word[0] in ".!?") | COLON * (word == ":") | MARKUP * (word in "{<" or "#" in word)
