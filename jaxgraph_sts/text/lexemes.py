"""What a matcher knows of a word by itself: its pieces, and a number that says which word it is."""

import unicodedata
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import regex
from jaxtyping import Int
from tokenizers import Tokenizer

from jaxgraph_sts.text.pieces import Pieces, pieces_by_word, rows_by_word
from jaxgraph_sts.text.spelling import plain_spelling

PIECES = 4
"""How many word pieces are kept for each word. A longer word keeps its first pieces and its last."""

_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
    seventeen eighteen nineteen""".split()
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety hundred".split()
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth".split()
_DIGITS = (
    {word: str(number) for number, word in enumerate(_SMALL)}
    | {word: str(10 * number) for number, word in enumerate(_TENS, 2)}
    | {word: str(number) for number, word in enumerate(_ORDINALS, 1)}
)
_NUMBER_TRIMMINGS = regex.compile(r"(?<=\d)(?:,(?=\d{3})|(?:st|nd|rd|th)$)")
# BERT has pieces for single letters of other scripts, which would make any two Russian words look alike.
_OTHER_SCRIPT = regex.compile(r"[\p{L}--[\p{Latin}\p{Common}]]", regex.VERSION1)


class Lexemes(NamedTuple):
    """Each word's piece ids, and its `identity_of`."""

    pieces: Int[Any, "*words pieces"]
    """The piece ids, padded with zeros. An unknown word has only zeros."""
    identities: Int[Any, "*words"]


def identity_of(word: str) -> int:
    """A 31-bit hash of the word, the same for spellings that differ in case or in how a number is written."""
    plain = plain_spelling(word)
    plain = plain.lower() if plain.isascii() else unicodedata.normalize("NFKC", plain).casefold()
    plain = _DIGITS.get(plain, plain) if plain.isalpha() else _NUMBER_TRIMMINGS.sub("", plain)
    return zlib.crc32(plain.encode()) >> 1


def in_other_script(word: str) -> bool:
    """Whether the word has a letter of another script than Latin."""
    return not word.isascii() and _OTHER_SCRIPT.search(word) is not None


def kept_pieces(word: str, ids: list[int], unknown: int | None) -> list[int]:
    """The word's piece ids, cut or padded to `PIECES`. They are all zero if the vocabulary cannot spell it."""
    if unknown in ids or in_other_script(word):
        ids = []
    return [*ids[: PIECES - 1], ids[-1]] if len(ids) > PIECES else ids + [0] * (PIECES - len(ids))


def lexemes_of(tokenizer: Tokenizer, words: Sequence[str], known: Pieces | None = None) -> Lexemes:
    """The `Lexemes` of the words. Those in `known` are not tokenised again."""
    distinct, unknown = set(words), tokenizer.token_to_id(tokenizer.model.unk_token)
    pieces = (known or {}) | pieces_by_word(tokenizer, distinct.difference(known or ()))
    rows = {word: (*kept_pieces(word, pieces[word], unknown), identity_of(word)) for word in distinct}
    table = rows_by_word(rows, words, PIECES + 1)
    return Lexemes(table[:, :PIECES], table[:, PIECES])


def is_readable(words: Sequence[str], pieces: Int[Any, "words pieces"]) -> bool:
    """Whether the text has words, and the vocabulary can spell at least half of them."""
    first_pieces = pieces[:, 0].tolist()
    if words and all(first_pieces) and words[0].isalnum():
        return True
    known = [piece > 0 for word, piece in zip(words, first_pieces, strict=True) if any(map(str.isalnum, word))]
    return 2 * sum(known) >= max(len(known), 1)
