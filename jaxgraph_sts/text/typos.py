"""The known word that an unknown word is a slip for. An edit is one of the optimal string alignment (OSA) distance."""

from collections import defaultdict
from collections.abc import Collection
from functools import cache
from itertools import groupby
from typing import Any

from jaxgraph_sts.text.lazy import memoized
from jaxgraph_sts.text.lexicon import lexicon
from jaxgraph_sts.text.tokenizer import Words, common_prefix

_SHORTEST_TYPO, LONG_WORD, _LONGEST_WORD = 4, 8, 24
# How unlikely each slip is, in the lexicon's levels (bits). Swapping or doubling a letter costs nothing.
_OMISSION, _VOWEL, _INSERTION, _NEAR_LETTER, _OTHER_LETTER, _FIRST_LETTER = 1, 3, 4, 4, 7, 4
# From this likelihood, a slip is far commoner than a rare word that is spelt so.
_SURE = 5
# Neighbours on the keyboard, and letters that sound alike.
_NEAR_LETTERS = "qwertyuiop asdfghjkl zxcvbnm cs sz ck kq gj dt st ct bp fv"
_OPPOSING_PREFIXES = "a an ab un in im il ir non de dis mis re".split()


def intended_word(word: str) -> str:
    """The common word that an unknown lower-case word is likeliest to be a slip for, or else the word itself.

    >>> intended_word("adress")
    'address'
    """
    if not (word.islower() and may_be_typo(word)):
        return word
    # A short word is one edit from a common one by chance far more often than a long word is.
    least, similar = max(LONG_WORD - len(word), 0), list[str]()
    for length in range(len(word) - 1, len(word) + 2):
        for half in _halves(word, length):
            similar += _words_by_half(length, least).get(half, ())
    ranked = sorted([(_likelihood(word, x), x) for x, _, _ in _near(word, similar, 1)], reverse=True)
    return next((x for score, x in ranked if score > least and not _opposed(word, x)), word)


@memoized
def as_typed(word: str) -> str:
    """The word, with a capital if it may as well be a rare word as a slip. That keeps `intended_word` from it.

    >>> as_typed("adress"), as_typed("sulfite")
    ('adress', 'Sulfite')
    """
    if (meant := intended_word(word)) == word:
        return word
    return word if _cost(word, meant) <= _OMISSION or _likelihood(word, meant) >= _SURE else word.capitalize()


def meant_among(word: str, candidates: Collection[str]) -> str | None:
    """The one of some lower-case words that `word` is a misspelling or a hyphenated form of, if any."""
    if "-" in word:
        joined = word.lower().replace("-", "", 1)
        return joined if joined in candidates and joined.isalpha() else None
    if not may_be_typo(typed := word.lower()) or (word.isupper() and len(word) < 6):
        return None
    known, name_like = lexicon(), not (word.islower() or word.isupper())

    def is_slip(meant: str, edits: float) -> bool:
        is_ordinary = meant in known.common and meant not in known.names and not name_like
        if edits == 2:
            return is_ordinary and len(meant) >= LONG_WORD and typed[0] == meant[0]
        if not known.knows(meant) or (name_like and (meant in known.names or len(meant) < LONG_WORD)):
            return False
        return is_ordinary or _cost(typed, meant) <= _OMISSION

    found = [(-edits, known.levels[x], x) for x, edits, _ in _near(typed, candidates, 2) if is_slip(x, edits)]
    return next((x for _, _, x in sorted(found, reverse=True) if not _opposed(typed, x)), None)


def has_no_known_word(words: Words) -> bool:
    """Whether a text is all letters, and none of its words is in the lexicon or a slip for one that is."""
    return all(word.isalpha() and not lexicon().knows(intended_word(word.lower())) for word in words)


def may_be_typo(word: str) -> bool:
    """Whether a lower-case word is unknown, and of plain letters."""
    is_plain = _SHORTEST_TYPO <= len(word) <= _LONGEST_WORD and word.isalpha() and word.isascii()
    return is_plain and not lexicon().knows(word)


def _halves(word: str, length: int) -> tuple[str, str]:
    """The word's start and end, cut as for a word of `length` letters. One edit leaves one of them as it was."""
    return f"{word[: (length - 1) // 2]}-", f"-{word[-(length // 2) :]}"


@cache
def _words_by_length() -> dict[int, list[str]]:
    """The words that a slip can stand for."""
    words = sorted((word for word, level in lexicon().levels.items() if level), key=len)
    return {length: [*alike] for length, alike in groupby(words, len)}


@cache
def _words_by_half(length: int, least: int) -> dict[str, list[str]]:
    """The words of one length whose level is over `least`, under each of their `_halves`."""
    found = defaultdict(list)
    for word in [word for word in _words_by_length().get(length, ()) if lexicon().levels[word] > least]:
        for half in _halves(word, length):
            found[half].append(word)
    return found


def _near(typed: str, words: Collection[str], edits: int) -> list[tuple[str, float, int]]:
    """The words within some edits, each with how many and its place."""
    import rapidfuzz  # A text of known words never waits for it.

    scorer: Any = rapidfuzz.distance.OSA.distance
    return rapidfuzz.process.extract(typed, words, scorer=scorer, score_cutoff=edits, limit=None)


def _opposed(a: str, b: str) -> bool:
    """Whether a prefix is all that tells the words apart: "asocial" and "social", "intypical" and "atypical"."""
    stems = {a, *map(a.removeprefix, _OPPOSING_PREFIXES)} & {b, *map(b.removeprefix, _OPPOSING_PREFIXES)}
    return any(len(stem) > 3 and lexicon().knows(stem) for stem in stems)


def _likelihood(typed: str, meant: str) -> int:
    wrong_start = typed[0] != meant[0] and sorted(typed) != sorted(meant)
    return lexicon().levels[meant] - _cost(typed, meant) - _FIRST_LETTER * wrong_start


def _cost(typed: str, meant: str) -> int:
    """How unlikely the one edit is that makes `typed` of `meant`."""
    place, longer = common_prefix(typed, meant), max(typed, meant, key=len)
    if len(typed) != len(meant):
        is_doubling = place and longer[place] == longer[place - 1]
        return 0 if is_doubling else _OMISSION if longer == meant else _INSERTION
    if typed[place + 1 :] != meant[place + 1 :]:
        return 0
    if not (letters := typed[place] + meant[place]).strip("aeiouy"):
        return _VOWEL
    return _NEAR_LETTER if letters in _NEAR_LETTERS or letters[::-1] in _NEAR_LETTERS else _OTHER_LETTER
