"""All that the parser and the two-stage network read of a word by itself, worked out once for each word."""

import struct
from collections.abc import Iterable

import numpy as np
from jaxtyping import Int
from tokenizers import Tokenizer

from jaxgraph_sts.text.exact import only_values_tell, value_of
from jaxgraph_sts.text.kinds import gloss_of, kind_of
from jaxgraph_sts.text.lexemes import PIECES, identity_of, kept_pieces
from jaxgraph_sts.text.lexicon import lexicon
from jaxgraph_sts.text.pieces import pieces_by_word
from jaxgraph_sts.text.reconciling import spelt_alike
from jaxgraph_sts.text.spelling import plain_spelling, shape_of
from jaxgraph_sts.text.tokenizer import split_words
from jaxgraph_sts.text.typos import intended_word

KINDS = 16
"""How many kinds of word an identity has room for: `identity % KINDS` is the word's `Kind`."""
FIELDS = 4 + PIECES + 2
PARSER_INPUTS, IS_WORD, MEANING_PIECES, IDENTITY, FLAGS = slice(0, 4), 3, slice(4, 4 + PIECES), FIELDS - 2, FIELDS - 1
"""The columns of a word's row."""
STOP, VALUE = 1, 2
"""A word's flags: it may end a sentence; it is a number, an id or a date."""
_ROW = struct.Struct(f"={FIELDS}i")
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
        return [piece.id for piece in tokenizer.model.tokenize(lower)] if whole is None else [whole]
    return pieces_by_word(tokenizer, [word])[word]


class WordTable(dict[str, bytes]):
    """A bounded cache of words' rows. Several threads may share it."""

    def __init__(self, parser_tokenizer: Tokenizer, tokenizer: Tokenizer) -> None:
        self._parser_tokenizer, self.tokenizer = parser_tokenizer, tokenizer
        self._unknown = tokenizer.token_to_id(tokenizer.model.unk_token)

    def __reduce__(self) -> tuple[type, tuple[Tokenizer, Tokenizer]]:
        """Pickles the tokenizers alone, so that a copy starts empty."""
        return WordTable, (self._parser_tokenizer, self.tokenizer)

    def rows(self, words: Iterable[str]) -> Int[np.ndarray, "words fields"]:
        return np.frombuffer(b"".join(map(self.__getitem__, words)), np.int32).reshape(-1, FIELDS)

    def warmup(self) -> None:
        """Works out the commonest words now, so that the first texts are as quick as later ones."""
        known, words = lexicon(), []
        for word, level in known.levels.items():
            if level >= _COMMON:
                words += [word.title()] if word in known.names else [word, word.title()][: 1 + (level >= _COMMONEST)]
        self.rows([*words, *("x" * length for length in range(4, 13))])  # An unknown word builds the index of typos.
        # The other steps keep something for each word too.
        text = split_words(" ".join(words))
        spelt_alike(text, text), only_values_tell(text, ())

    def __missing__(self, word: str) -> bytes:
        # Most words are known and plain, and so are read as they are typed.
        if word.isalpha() and word[1:].islower() and word.isascii() and lexicon().knows(word.lower()):
            spelling, shape = word, int(word[0].isupper())
        else:
            spelling, shape = spelling_of(word), shape_of(plain_spelling(word))
        parsed = _pieces(self._parser_tokenizer, word)
        pieces = kept_pieces(spelling, _pieces(self.tokenizer, spelling), self._unknown)
        identity = identity_of(word) // KINDS * KINDS + kind_of(word)
        flags = STOP * (word[0] in ".!?") | VALUE * (value_of(word) is not None)
        row = _ROW.pack(parsed[0], parsed[-1], shape, 1, *pieces, identity, flags)
        if len(self) >= _MOST_WORDS:
            self.clear()
        if len(word) <= _LONGEST_KEPT:
            self[word] = row
        return row
