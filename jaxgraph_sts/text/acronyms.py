"""Acronyms that the other text of a pair spells out."""

from jaxgraph_sts.text.lazy import LazyPattern
from jaxgraph_sts.text.lexicon import lexicon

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
