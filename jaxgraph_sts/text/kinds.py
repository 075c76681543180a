"""What a canonical word is by itself: its kind, and the plain words that give its meaning."""

import unicodedata
from enum import IntEnum

from jaxgraph_sts.text.dates import MONTHS, WEEKDAYS
from jaxgraph_sts.text.lazy import LazyPattern
from jaxgraph_sts.text.numerals import CARDINALS, ORDINALS
from jaxgraph_sts.text.units import UNIT_NAMES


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
