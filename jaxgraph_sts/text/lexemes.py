"""What a matcher knows of a word by itself: its kind, its gloss, its pieces, and its identity."""

from __future__ import annotations

import unicodedata
import zlib
from collections.abc import Iterable, Sequence
from enum import IntEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
from tokenizers import Tokenizer

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.text.dates import MONTHS, WEEKDAYS
from jaxgraph_sts.text.lazy import LazyPattern
from jaxgraph_sts.text.numerals import CARDINALS, ORDINALS
from jaxgraph_sts.text.spelling import plain_spelling
from jaxgraph_sts.text.units import UNIT_NAMES
from jaxgraph_sts.text.word_ids import numbered

if TYPE_CHECKING:  # Importing it would slow the start.
    from jaxtyping import Int

Pieces = dict[str, list[int]]
PIECES = 4
"""How many word pieces are kept for each word. A longer word keeps its first pieces and its last."""

_DIGITS = {word: str(n) for word, n in [*CARDINALS.items(), *[*ORDINALS.items()][:12], ("hundred", 100)]}
_NUMBER_TRIMMINGS = LazyPattern(r"(?<=\d)(?:,(?=\d{3})|(?:st|nd|rd|th)$)")
# BERT has pieces for single letters of other scripts, which would make any two Russian words look alike.
_OTHER_SCRIPT = LazyPattern(r"(?V1)[\p{L}--[\p{Latin}\p{Common}]]")


class Kind(IntEnum):
    """The kinds of word. Stored models depend on these numbers."""

    WORD = 0
    MARK = 1
    NUMBER = 2
    CODE = 3
    UNIT = 4
    MONTH = 5
    WEEKDAY = 6
    RELATIVE_DAY = 7
    MERIDIEM = 8
    OPERATOR = 9
    COMPASS = 10
    EMOJI = 11
    ACRONYM = 12
    NEGATION = 13


_LISTED = {
    Kind.NUMBER: [*CARDINALS, *ORDINALS, "once", "twice", "thrice", "half"],
    Kind.UNIT: UNIT_NAMES,
    Kind.MONTH: MONTHS,
    Kind.WEEKDAY: WEEKDAYS,
    Kind.RELATIVE_DAY: "today tomorrow yesterday tonight".split(),
    Kind.MERIDIEM: ["a.m.", "p.m."],
    Kind.OPERATOR: "plus minus times divided equals more less least most ^ √".split(),
    Kind.COMPASS: "north south east west northeast northwest southeast southwest".split(),
    Kind.NEGATION: "not no never none nothing nobody nowhere neither nor without".split(),
}
LISTED_WORDS = {word.lower(): kind for kind, words in _LISTED.items() for word in words}
_NUMBER = LazyPattern(r"-?\d++(?:[.,:/]\d++)?(?:st|nd|rd|th)?")
_CODE = LazyPattern(r"\d|\w_|_\w|\w[@\\]|[/\\]\w\w|\w\w\.\w\w|^\p{Ll}{2,}+\p{Lu}\p{L}|^\p{L}(?:\+\+|#)$")
_EMOJI = LazyPattern(r"(?![©®™‼⁉])[\p{Extended_Pictographic}\p{Regional_Indicator}]")
_PARTS = LazyPattern(r"\p{Lu}+(?!\p{Ll})|\p{Lu}?\p{Ll}+|\d+")
_FILLERS = frozenset(
    """face with sign symbol and of the a in on mark heavy black white large medium small open mouth eyes shaped button
    letter regional indicator zero width joiner emoji""".split()
)
_URL_FILLERS = frozenset("http https www com org net html htm php index".split())


def kind_of(word: str) -> Kind:
    """The kind of one canonical word, whatever its context."""
    if (kind := LISTED_WORDS.get(word.lower())) is not None and word != "may":
        return kind
    if word.isalpha() and word.isascii() and (word.islower() or word.istitle() or word.isupper()):
        return Kind.ACRONYM if word.isupper() and 2 <= len(word) <= 5 else Kind.WORD
    if word in ".,?!":  # So that a plain sentence compiles no pattern.
        return Kind.MARK
    if _EMOJI.match(word):
        return Kind.EMOJI
    if _NUMBER.fullmatch(word):
        return Kind.NUMBER
    if _CODE.search(word):
        return Kind.CODE
    if word.isupper() and 2 <= len(letters := word.replace(".", "")) <= 5 and letters.isalpha():
        return Kind.ACRONYM
    return Kind.WORD if any(map(str.isalnum, word)) else Kind.MARK


def gloss_of(word: str) -> str:
    """Plain words for an emoji, URL, path, identifier or hashtag, the most telling first. Others stay as they are.

    >>> gloss_of("😭"), gloss_of("example.org/help/resetPassword")
    ('loudly crying', 'reset password help example')
    """
    if (kind := kind_of(word)) == Kind.EMOJI:
        names = " ".join(unicodedata.name(sign, "") for sign in word).lower().replace("-", " ").split()
        return " ".join(dict.fromkeys([name for name in names if name not in _FILLERS] or names)) or word
    is_compound = kind == Kind.CODE and (word.isalpha() or any(mark in word for mark in "_/\\@."))
    if not (word.startswith("#") or (is_compound and any(map(str.isalpha, word)))):
        return word
    steps = reversed(word.replace("\\", "/").split("/"))
    parts = [part.lower() for step in steps for part in _PARTS.findall(step)]
    is_address = "." in word or "/" in word
    return " ".join(part for part in parts if not (is_address and part in _URL_FILLERS)) or word


def load_tokenizer(path: Path) -> Tokenizer:
    try:
        return Tokenizer.from_file(str(path))
    except Exception as error:  # The library raises nothing more specific.
        raise InputError(f"{path} is missing or damaged: {error}") from None


def save_tokenizer(tokenizer: Tokenizer, path: Path) -> None:
    # The library's own `save` reports a full disk as a bare `Exception`.
    path.write_bytes(tokenizer.to_str().encode())


def pieces_by_word(tokenizer: Tokenizer, words: Iterable[str]) -> Pieces:
    """The piece ids of each distinct word. A word that the tokenizer would erase gets the unknown piece."""
    pieces: Pieces = {}
    others = []
    for word in dict.fromkeys(words):
        is_plain = word.isascii() and (word.isalnum() or word in (".", ",", "?"))
        if is_plain and (whole := tokenizer.token_to_id(word)) is not None:
            pieces[word] = [whole]
        else:
            others.append(word)
    if not others:
        return pieces
    # As one sequence, since each call costs more than a word does.
    encoding = tokenizer.encode([*map(plain_spelling, others)], is_pretokenized=True, add_special_tokens=False)
    for place, piece in zip(cast(list[int], encoding.word_ids), encoding.ids, strict=True):
        pieces.setdefault(others[place], []).append(piece)
    unknown = cast(int, tokenizer.token_to_id(tokenizer.model.unk_token))
    return pieces | {word: [unknown] for word in others if word not in pieces}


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
