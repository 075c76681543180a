"""What a matcher knows of a word by itself: its pieces, and a number that says which word it is."""

from __future__ import annotations

import unicodedata
import zlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from tokenizers import Tokenizer

from jaxgraph_sts.text.lazy import LazyPattern
from jaxgraph_sts.text.numerals import CARDINALS, ORDINALS
from jaxgraph_sts.text.pieces import Pieces, pieces_by_word
from jaxgraph_sts.text.spelling import plain_spelling
from jaxgraph_sts.text.word_ids import numbered

if TYPE_CHECKING:  # Importing it would slow the start.
    from jaxtyping import Int

PIECES = 4
"""How many word pieces are kept for each word. A longer word keeps its first pieces and its last."""

_DIGITS = {word: str(n) for word, n in [*CARDINALS.items(), *[*ORDINALS.items()][:12], ("hundred", 100)]}
_NUMBER_TRIMMINGS = LazyPattern(r"(?<=\d)(?:,(?=\d{3})|(?:st|nd|rd|th)$)")
# BERT has pieces for single letters of other scripts, which would make any two Russian words look alike.
_OTHER_SCRIPT = LazyPattern(r"(?V1)[\p{L}--[\p{Latin}\p{Common}]]")


class Lexemes(NamedTuple):
    """Each word's piece ids, and its `identity_of`, as arrays of NumPy or JAX."""

    pieces: Int[Any, "*words pieces"]
    """The piece ids, padded with zeros. An unknown word has only zeros."""
    identities: Int[Any, "*words"]


def identity_of(word: str) -> int:
    """A 31-bit hash of the word, the same for spellings that differ in case or in how a number is written."""
    if word.isalpha() and word.isascii():
        return zlib.crc32(_DIGITS.get(lower := word.lower(), lower).encode()) >> 1
    plain = plain_spelling(word)
    plain = plain.lower() if plain.isascii() else unicodedata.normalize("NFKC", plain).casefold()
    plain = _DIGITS.get(plain, plain) if plain.isalpha() else _NUMBER_TRIMMINGS.sub("", plain)
    return zlib.crc32(plain.encode()) >> 1


def kept_pieces(word: str, ids: list[int], unknown: int | None) -> list[int]:
    """The word's piece ids, cut or padded to `PIECES`. They are all zero if the vocabulary cannot spell it."""
    if unknown in ids or (not word.isascii() and _OTHER_SCRIPT.search(word)):
        ids = []
    return [*ids[: PIECES - 1], ids[-1]] if len(ids) > PIECES else ids + [0] * (PIECES - len(ids))


def lexemes_of(tokenizer: Tokenizer, words: Sequence[str], known: Pieces | None = None) -> Lexemes:
    """The `Lexemes` of the words. Those in `known` are not tokenised again."""
    distinct, places = numbered(words)
    unknown = tokenizer.token_to_id(tokenizer.model.unk_token)
    pieces = (known or {}) | pieces_by_word(tokenizer, set(distinct).difference(known or ()))
    rows = [(*kept_pieces(word, pieces[word], unknown), identity_of(word)) for word in distinct]
    table = np.array(rows, np.int32).reshape(-1, PIECES + 1)[places]
    return Lexemes(table[:, :PIECES], table[:, PIECES])


def is_readable(words: Sequence[str], pieces: Int[Any, "words pieces"]) -> bool:
    """Whether the text has words, and the vocabulary can spell at least half of them."""
    known = [piece > 0 for word, piece in zip(words, pieces[:, 0].tolist(), strict=True) if any(map(str.isalnum, word))]
    return 2 * sum(known) >= max(len(known), 1)
