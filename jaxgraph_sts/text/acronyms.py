"""Acronyms that the other text of a pair spells out."""

import re

from jaxgraph_sts.text.lexicon import lexicon
from jaxgraph_sts.text.tokenizer import Words

_CAPITALS = re.compile(r"(\d?[A-Z][A-Z&]{1,6})s?|((?:[A-Za-z]\.){1,5}[A-Za-z])\.?")
_NO_VOWEL = re.compile(r"[^aeiouy]+")
_LOWER_LENGTHS = range(3, 6)
# An expansion may hold these without giving them a letter.
_SKIPPED = frozenset("- / & 's of and the for to in on at by per a".split())
# Initials such as those of "my limit" match by chance.
_NEVER_INITIAL = frozenset(
    """i me my we our you your he his she her it its they their this that an am is are was were be do does did have has
    can will would should not no what which who how why when where""".split()
)


def with_acronyms_expanded(a: Words, b: Words) -> tuple[Words, Words]:
    """Both texts, with each acronym that only one of them has replaced by the other's words with those initials.

    >>> with_acronyms_expanded(("the", "GDP"), ("gross", "domestic", "product"))[0]
    ('the', 'gross', 'domestic', 'product')
    """
    lower_a, lower_b = set(map(str.lower, a)), set(map(str.lower, b))
    return _expanded(a, lower_a, b, lower_b), _expanded(b, lower_b, a, lower_a)


def _expanded(words: Words, own: set[str], other: Words, others: set[str]) -> Words:
    expansions = {
        word: found
        for word in words
        if word.lower() not in others
        and (letters := acronym_letters(word, words))
        and (found := _spelt(letters, other, own))
    }
    return tuple(part for word in words for part in expansions.get(word, (word,))) if expansions else words


def acronym_letters(word: str, words: Words) -> str | None:
    """The lower-case letters of a word that may be an acronym in the text `words`, or else None.

    Where case says nothing, only what is no ordinary word may be one.
    """
    if len(word) < 2 or (word.istitle() and word.isalpha()):
        return None
    if word.islower() and "." not in word:
        return word if len(word) in _LOWER_LENGTHS and word.isalpha() and _is_no_word(word) else None
    if not (match := _CAPITALS.fullmatch(word)):
        return None
    letters = (match[1] or match[2]).lower().replace(".", "").replace("&", "")
    is_shouted = len(words) > 1 and "".join(words).isupper()
    return letters if len(letters) > 1 and (not is_shouted or _is_no_word(letters)) else None


def _is_no_word(letters: str) -> bool:
    return letters not in lexicon().words or letters in lexicon().names or bool(_NO_VOWEL.fullmatch(letters))


def _spelt(letters: str, other: Words, own: set[str]) -> Words | None:
    """The first run of `other` with these initials. Words that the acronym's own text has too do not explain it."""
    lower = [word.lower() for word in other]
    for start, first in enumerate(lower):
        if first[0] == letters[0] and first not in _SKIPPED and (end := _end(letters, lower, start)):
            named = [word for word in lower[start:end] if word not in _SKIPPED]
            if len(named) > 1 and 2 * sum(word in own for word in named) < len(named):
                return other[start:end]
    return None


def _end(letters: str, lower: list[str], place: int, skipped: int = 0) -> int | None:
    if not letters:
        return place if lower[place - 1] not in _SKIPPED else None
    if place == len(lower) or lower[place] in _NEVER_INITIAL or skipped > 2:
        return None
    if lower[place][0] == letters[0] and (end := _end(letters[1:], lower, place + 1)):
        return end
    return _end(letters, lower, place + 1, skipped + 1) if lower[place] in _SKIPPED else None
