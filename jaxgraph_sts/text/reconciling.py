"""What is done to two texts because of each other: typos, run-together words and acronyms are spelt alike."""

from collections.abc import Sequence
from operator import add

from jaxgraph_sts.text.lazy import LazyPattern, memoized
from jaxgraph_sts.text.lexicon import lexicon
from jaxgraph_sts.text.shared import differing_parts
from jaxgraph_sts.text.tokenizer import Words
from jaxgraph_sts.text.typos import may_be_typo, meant_among

# These seldom mean the same when they start a real word: "not able", "a part", "may be".
_NEVER_JOINED = frozenset("a i the not no may to be so as at me he we an and or for is it".split())

_ACRONYM = LazyPattern(r"(\d?[A-Z](?:&?[A-Z]){1,6})s?|((?:[A-Za-z]\.){1,5}[A-Za-z])\.?")
_LOWER_CASE, _NO_VOWEL = LazyPattern("[a-z]{3,5}"), LazyPattern("[^aeiouy]+")
# An expansion may hold these without giving them a letter.
_SKIPPED = frozenset("- / & 's of and the for to in on at by per a".split())
WORDS_WITHOUT_LETTER = _SKIPPED, frozenset("-")
"""Two ways to read initials: "USA" has no letter for its "of", and "ROI" has one for its "on"."""
# Initials such as those of "my limit" match by chance.
NEVER_INITIAL = frozenset(
    """i me my we our you your he his she her it its they their this that an am is are was were be do does did have has
    can will would should not no what which who how why when where""".split()
)


def spelt_alike(a: Words, b: Words) -> tuple[Words, Words]:
    """Both texts, with each typo, run-together word and acronym written as the other text writes it.

    Only words that one text has and the other lacks are respelt. A text with none to respell is returned itself.
    """
    lower_a, lower_b = [*map(str.lower, a)], [*map(str.lower, b)]
    in_a, in_b = set(lower_a), set(lower_b)
    return _respelt(a, in_a, b, lower_b, in_b), _respelt(b, in_b, a, lower_a, in_a)


def reconciled(a: Words, b: Words) -> tuple[Words, Words]:
    """The parts of two texts that differ, spelt alike."""
    return spelt_alike(*differing_parts(a, b))


def in_one_order(pairs: Sequence[tuple[Words, Words]]) -> list[tuple[Words, Words]]:
    """The pairs with the lesser text first, so that the order in which they came cannot even change the rounding."""
    return [(a, b) if a <= b else (b, a) for a, b in pairs]


def is_unusual(word: str) -> bool:
    """Whether another text may have another spelling of the word: as a typo, an acronym or with a hyphen."""
    return word not in lexicon().common and bool(acronym_letters(word) or may_be_typo(word.lower()) or "-" in word[1:])


_is_unusual = memoized(is_unusual)


def _respelt(words: Words, present: set[str], other: Words, lower: list[str], in_other: set[str]) -> Words:
    joined = _run_together(present, lower, in_other)
    runs = {word: joined[word.lower()] for word in words if word.lower() in joined} if joined else {}
    for word in set(filter(_is_unusual, words)):
        if word in runs or word.lower() in in_other:
            continue
        # In a text that is all capitals, they do not mark an acronym.
        letters = acronym_letters(word)
        if letters and not (words[1:] and "".join(words).isupper()) and (run := expansion(letters, lower, present)):
            runs[word] = run
        elif meant := meant_among(word, in_other - present):
            runs[word] = slice(place := lower.index(meant), place + 1)
    return tuple(x for word in words for x in (other[runs[word]] if word in runs else [word])) if runs else words


def _run_together(present: set[str], lower: list[str], in_other: set[str]) -> dict[str, slice]:
    """The words of `present` that the other text writes only as two words, with or without a hyphen, and where."""
    parts = [word for word in lower if word != "-"] if "-" in in_other else lower
    if present.isdisjoint(map(add, parts, parts[1:])):
        return {}
    found = {}
    for start, first in enumerate(lower[:-1]):
        hyphen = lower[start + 1] == "-" and start + 2 < len(lower)
        joined = first + (second := lower[start + 1 + hyphen])
        is_one_word = hyphen or (first not in _NEVER_JOINED and len(second) > 1) or not lexicon().knows(joined)
        if is_one_word and joined in present and joined not in in_other and joined.isalpha():
            found[joined] = slice(start, start + 2 + hyphen)
    return found


def acronym_letters(word: str) -> str:
    """The lower-case letters of a word that may be an acronym, or else none. Without capitals, it must be no word."""
    if word.isalpha() and (word.istitle() or (len(word) > 5 and word.islower())):  # Most words end here.
        return ""
    if _LOWER_CASE.fullmatch(word):
        return word if _NO_VOWEL.fullmatch(word) or not lexicon().knows(word) or word in lexicon().names else ""
    return "".join(filter(str.isalnum, match[1] or match[2])).lower() if (match := _ACRONYM.fullmatch(word)) else ""


def expansion(letters: str, other: list[str], present: set[str]) -> slice | None:
    """The first run of `other` with these initials. Words `present` in the acronym's text too do not explain it."""
    for skipped in WORDS_WITHOUT_LETTER:
        places = [place for place, word in enumerate(other) if word not in skipped]
        initials = "".join(" " if other[place] in NEVER_INITIAL else other[place][0] for place in places)
        if (start := initials.find(letters)) >= 0:
            run = other[(first := places[start]) : places[start + len(letters) - 1] + 1]
            named = [word for word in run if word not in _SKIPPED]
            if named[:1] + named[-1:] == [run[0], run[-1]] and 2 * sum(word in present for word in named) < len(named):
                return slice(first, first + len(run))
    return None
