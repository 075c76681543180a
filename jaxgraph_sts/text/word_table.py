"""All that the parser and the two-stage network read of a word by itself, worked out once for each word."""

import struct
from collections.abc import Iterable

import numpy as np
from jaxtyping import Int
from tokenizers import Tokenizer

from jaxgraph_sts.text.kinds import gloss_of, kind_of
from jaxgraph_sts.text.lexemes import PIECES, identity_of, kept_pieces
from jaxgraph_sts.text.lexicon import lexicon
from jaxgraph_sts.text.pieces import pieces_by_word
from jaxgraph_sts.text.spelling import plain_spelling, shape_of
from jaxgraph_sts.text.traits import Traits, traits_of
from jaxgraph_sts.text.typos import intended_word

KINDS = 16
"""How many kinds of word an identity has room for: `identity % KINDS` is the word's `Kind`."""
FIELDS = 4 + PIECES + 1
PARSER_INPUTS, SENTENCE, MEANING_PIECES, IDENTITY = slice(0, 4), 3, slice(4, 4 + PIECES), FIELDS - 1
"""The columns of a word's row. The fields of its `Traits` follow them."""
_ROW = struct.Struct(f"={FIELDS + len(Traits._fields)}i")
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
        return self.rows_and_traits(words)[0]

    def rows_and_traits(self, words: Iterable[str]) -> tuple[Int[np.ndarray, "words fields"], Traits]:
        both = np.frombuffer(b"".join(map(self.__getitem__, words)), np.int32).reshape(-1, _ROW.size // 4)
        return both[:, :FIELDS].copy(), Traits(*both[:, FIELDS:].T)

    def warmup(self) -> None:
        """Works out the commonest words now, so that the first texts are as quick as later ones."""
        known = lexicon()
        for word, level in known.levels.items():
            if level >= _COMMON:
                self.rows([word.title()] if word in known.names else [word, word.title()][: 1 + (level >= _COMMONEST)])

    def __missing__(self, word: str) -> bytes:
        # Most words are known and plain, and so are read as they are typed.
        if word.isalpha() and word[1:].islower() and word.isascii() and word.lower() in lexicon().words:
            spelling, shape = word, int(word[0].isupper())
        else:
            spelling, shape = spelling_of(word), shape_of(plain_spelling(word))
        parsed = _pieces(self._parser_tokenizer, word)
        pieces = kept_pieces(spelling, _pieces(self.tokenizer, spelling), self._unknown)
        identity = identity_of(word) // KINDS * KINDS + kind_of(word)
        row = _ROW.pack(parsed[0], parsed[-1], shape, 1, *pieces, identity, *traits_of(word))
        if len(self) >= _MOST_WORDS:
            self.clear()
        if len(word) <= _LONGEST_KEPT:
            self[word] = row
        return row
