"""Repairs misspelt words, alone or against the other text of a pair."""

import re
from bisect import bisect
from collections.abc import Iterable
from functools import cache, lru_cache
from operator import add
from os.path import commonprefix

from jaxgraph_sts.text.edits import EditKind, edit_between, one_edit_away, within_edits
from jaxgraph_sts.text.lexicon import lexicon
from jaxgraph_sts.text.tokenizer import Words

_CACHED_WORDS = 1 << 16
_LONGEST_WORD = 24
LONG_WORD = 8
_COMMON_LEVEL = 5
# How unlikely each slip is, in the lexicon's levels (bits).
_COSTS = {
    EditKind.DOUBLING: 0,
    EditKind.SWAP: 0,
    EditKind.OMISSION: 1,
    EditKind.VOWEL: 3,
    EditKind.INSERTION: 4,
    EditKind.NEAR_LETTER: 4,
    EditKind.OTHER_LETTER: 7,
}
_FIRST_LETTER_COST = 4
_MOST_SCANNED = 32
"""The most candidates that a word is compared with one by one. Beyond it, trying its every edit is faster."""

_OPPOSING_PREFIXES = ("a", "an", "ab", "un", "in", "im", "il", "ir", "non", "de", "dis", "mis", "re")
# These seldom mean the same when they start a real word: "not able", "a part", "may be".
_NEVER_JOINED = frozenset("a i the not no may to be so as at me he we an and or for is it".split())
# The shortest stems keep apart "four" and "for", "prise" and "prize", "filled" and "filed".
_BRITISH = [
    (re.compile(british), american)
    for british, american in (
        (r"(?<=..[^aeou])our(?=(?:s|ed|ing|ites?|abl[ey]|ful|less|hoods?|al|ers?|y)?$)", "or"),
        (r"(?<=...[iy])s(?=(?:e[sdr]?|ers|ing|able|ation(?:s|al)?)$)", "z"),
        (r"(?<=..[tbv])re(?=s?$)", "er"),
        (r"(?<=..[tbv])red$", "ered"),
        (r"^(.*[aeiou][^aeiou]*[ea]l)l(?=(?:ed|ing|[eo]rs?|ous)$)", r"\1"),
        (r"(?<=...[fr][io])l(?=(?:s|ments?)?$)", "ll"),
        (r"(?<=..[fct]en)c(?=es?$)", "s"),
        (r"(?<=..log)ue(?=s?$)", ""),
        (r"(?<=gram)me(?=s?$)", ""),
        (r"[ao]e(?=[^aeiou].{2})", "e"),
    )
]
_MAY_BE_BRITISH = re.compile(r"our|[iy]s[eia]|[tbv]re|[ea]ll|[fr][io]l|enc|logue|gramme|[ao]e")


@lru_cache(_CACHED_WORDS)
def intended_word(word: str) -> str:
    """The common word that an unknown lower-case word is likeliest to be a slip for, or else the word itself.

    >>> intended_word("adress")
    'address'
    """
    known = lexicon()
    if len(word) < 4 or not (_is_plain(word) and word.islower()) or word in known.words:
        return word
    forwards, backwards = _sorted_words()
    near = one_edit_away(word, _longest_start(forwards, word), _longest_start(backwards, word[::-1]))
    candidates = (other for other in known.levels.keys() & near if not _opposed(word, other))
    score, best = max(((_likelihood(word, other), other) for other in candidates), default=(0, word))
    # A short word is one edit from a common one by chance far more often than a long word is.
    return best if score >= max(LONG_WORD - len(word), 0) + 1 else word


def without_typos(a: Words, b: Words) -> tuple[Words, Words]:
    """Both texts, with each misspelt, run-together or British word spelt as the other text spells it.

    Only words that one text has and the other lacks are compared. A text that needs no repair is returned itself.
    """
    lower_a, lower_b = list(map(str.lower, a)), list(map(str.lower, b))
    set_a, set_b = set(lower_a), set(lower_b)
    only_a, only_b = set_a - set_b, set_b - set_a
    if not (only_a and only_b):
        return a, b
    return _repaired(a, lower_a, only_a, b, lower_b, only_b), _repaired(b, lower_b, only_b, a, lower_a, only_a)


def has_no_known_word(words: Words) -> bool:
    """Whether a text is all letters, and none of its words is in the lexicon or a slip for one that is."""
    return all(word.isalpha() and intended_word(word.lower()) not in lexicon().words for word in words)


def forget_words() -> None:
    """Empties the caches, so that a benchmark meets each word anew."""
    intended_word.cache_clear()
    american_spelling.cache_clear()


@cache
def _sorted_words() -> tuple[list[str], list[str]]:
    """The words that a slip can stand for, and the same spelt backwards."""
    return sorted(lexicon().levels), sorted(word[::-1] for word in lexicon().levels)


def _longest_start(ordered: list[str], word: str) -> int:
    """How many of its first letters some word of `ordered` shares."""
    place = bisect(ordered, word)
    return max(len(commonprefix([word, other])) for other in ordered[max(place - 1, 0) : place + 1])


def _repaired(
    words: Words, lower: list[str], own: set[str], other: Words, other_lower: list[str], candidates: set[str]
) -> Words:
    repairs = _run_together(own, other, other_lower)
    unknown = own - lexicon().words
    if not (repairs or unknown) and candidates.isdisjoint(map(american_spelling, own)):
        return words
    spellings = dict(zip(other_lower, other, strict=True))
    repairs |= {word: (spellings[plain],) for word in own if (plain := american_spelling(word)) in candidates}
    result: list[str] = []
    for place, (word, key) in enumerate(zip(words, lower, strict=True)):
        if key in repairs:
            result += repairs[key]
        elif key in unknown and (meant := _meant(word, not place or words[place - 1] in ".!?:", candidates)):
            result.append(spellings[meant])
        else:
            result.append(word)
    return words if (repaired := tuple(result)) == words else repaired


def _run_together(own: set[str], other: Words, lower: list[str]) -> dict[str, Words]:
    """Those of `own` that the other text writes as two words, with or without a hyphen, and how it does."""
    pieces = [word for word in lower if word != "-"] if "-" in lower else lower
    if own.isdisjoint(map(add, pieces, pieces[1:])):
        return {}
    found = {}
    for start, first in enumerate(lower):
        hyphen = lower[start + 1 : start + 2] == ["-"]
        end = start + 2 + hyphen
        if end > len(lower) or (joined := first + lower[end - 1]) not in own or not joined.isalpha():
            continue
        if hyphen or joined not in lexicon().words or (first not in _NEVER_JOINED and len(lower[end - 1]) > 1):
            found[joined] = other[start:end]
    return found


@lru_cache(_CACHED_WORDS)
def american_spelling(word: str) -> str:
    """The word by American rules and without a prefix's hyphen. It is only a guess until the other text has it."""
    if "-" not in word and not _MAY_BE_BRITISH.search(word):
        return word
    if not _is_plain(plain := word.replace("-", "", 1)) or word[0] == "-" or word[-1] == "-":
        return word
    for british, american in _BRITISH if _MAY_BE_BRITISH.search(plain) else ():
        plain = british.sub(american, plain)
    return plain


def _meant(word: str, starts_sentence: bool, candidates: set[str]) -> str | None:
    """The candidate that an unknown word is a misspelling of."""
    typed = word.lower()
    if len(typed) < 3 or not _is_plain(typed) or (word.isupper() and len(word) < 6):
        return None
    name_like = not (word.islower() or word.isupper())
    near: Iterable[str] = (
        candidates if len(candidates) <= _MOST_SCANNED else candidates.intersection(one_edit_away(typed))
    )
    matches = [
        other
        for other in near
        if (typed[0] == other[0] or typed[-1] == other[-1])
        and _is_plain(other)
        and _is_misspelling(typed, other, name_like, starts_sentence)
        and not _opposed(typed, other)
    ]
    levels = lexicon().levels
    return max(matches, key=lambda other: (within_edits(typed, other, 1), levels.get(other, 0), other), default=None)


def _is_misspelling(typed: str, meant: str, name_like: bool, starts_sentence: bool) -> bool:
    """Whether `typed` counts as a typo for `meant`.

    The rarer the word and the more it looks like a name, the fewer the kinds of edit that count as a slip.
    """
    known = lexicon()
    common = known.levels.get(meant, 0) >= _COMMON_LEVEL
    if not within_edits(typed, meant, 1):
        plain = common and not name_like and meant not in known.names
        return plain and len(meant) >= LONG_WORD and typed[0] == meant[0] and within_edits(typed, meant, 2)
    edit = edit_between(typed, meant)
    if meant not in known.words:
        # Neither is known to be right, so the alphabet chooses.
        return edit is EditKind.SWAP and len(typed) >= LONG_WORD and meant < typed
    if name_like and (meant in known.names or not (starts_sentence or len(meant) >= LONG_WORD)):
        long_and_common = common and len(meant) >= LONG_WORD
        return (edit is EditKind.SWAP and len(meant) > 4) or (
            long_and_common and edit in (EditKind.DOUBLING, EditKind.OMISSION)
        )
    if len(typed) == 3:
        return common and edit in (EditKind.SWAP, EditKind.OMISSION, EditKind.DOUBLING)
    if common and meant not in known.names and not name_like:
        return True
    return _COSTS[edit] <= _COSTS[EditKind.OMISSION] or (common and len(meant) > 4 and typed[0] == meant[0])


def _likelihood(typed: str, meant: str) -> int:
    edit = edit_between(typed, meant)
    wrong_start = typed[0] != meant[0] and edit is not EditKind.SWAP
    return lexicon().levels[meant] - _COSTS[edit] - _FIRST_LETTER_COST * wrong_start


def _opposed(a: str, b: str) -> bool:
    """Whether a prefix is all that tells the words apart: "asocial" and "social", "intypical" and "atypical"."""
    stems_a, stems_b = (
        {word, *(word.removeprefix(prefix) for prefix in _OPPOSING_PREFIXES)} & lexicon().words for word in (a, b)
    )
    return any(len(stem) > 3 for stem in stems_a & stems_b)


def _is_plain(word: str) -> bool:
    return word.isalpha() and word.isascii() and len(word) <= _LONGEST_WORD
