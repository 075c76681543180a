"""What must be equal in two duplicates: their numbers, ids, codes, dates and units.

A network reads 260281 and 260282 as nearly one word, so code compares them.
"""

from collections import Counter
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from jaxgraph_sts.text.kinds import Kind, kind_of
from jaxgraph_sts.text.lazy import LazyPattern, memoized
from jaxgraph_sts.text.lexicon import lexicon
from jaxgraph_sts.text.numerals import ORDINALS
from jaxgraph_sts.text.tokenizer import Words
from jaxgraph_sts.text.typos import intended_word
from jaxgraph_sts.text.units import UNIT_PHRASE
from jaxgraph_sts.text.words import canonical_words_of

Value = tuple[str, str]
"""A class, such as "number" or "unit", and the value's spelling. Only values of one class can conflict."""
_ENDING = LazyPattern(r"(?<=\d)(?:st|nd|rd|th|s)$")
# "250k" may be 250,000, so the two are left to the model. "4k" is as often a screen.
_THOUSANDS = LazyPattern(r"\d{2,}k")
_INNER_JOIN = LazyPattern(r"(?<=\d)[-/](?=\d)")
_NO_WORD = LazyPattern(r"[A-Z]{3,}|[a-f]{3,}|[b-df-hj-np-tv-xz]{4,}|[A-Za-z]*[a-z][A-Z][A-Za-z]*|[A-Z]{2,}[a-z]{2,}")
_ID = LazyPattern(r"(?<!\w)(?=\w{3})[^\W\d]*+\d\w*+")
_CALENDAR = (Kind.MONTH, Kind.WEEKDAY, Kind.MERIDIEM)
# The network tells shorter numbers apart, and times of day.
_LONG_ID = LazyPattern(r"(?!\d\d:\d\d$).{5,}")
_JOINING = frozenset("-/_:.")


class Values(NamedTuple):
    """A text's values in their order, and the rest of its words."""

    values: tuple[Value, ...]
    template: Words


@memoized
def value_of(word: str) -> Value | None:
    """The value that one canonical word is, or None."""
    kind, lower = kind_of(word), word.casefold()
    if lower in ORDINALS:
        return "number", str(ORDINALS[lower])
    if kind in _CALENDAR:
        return kind.name.lower(), lower
    if any(map(str.isdigit, word)):
        return "number", lower[:-1] + "000" if _THOUSANDS.fullmatch(word) else _ENDING.sub("", lower)
    is_code = kind == Kind.CODE or _NO_WORD.fullmatch(word)
    return ("number", lower) if is_code and not lexicon().knows(intended_word(lower)) else None


def values_in(words: Words) -> Values:
    """The `Values` of a text's canonical words."""
    if not any(map(value_of, words)):
        return Values((), words)
    words = tuple(_INNER_JOIN.sub(" ", " ".join(words)).split())
    found = [*map(value_of, words)]
    values = [value for value in found if value]
    # In a key such as "aB3x", case counts. One in a single case may just have been typed so.
    cased = (word for word, value in zip(words, found, strict=True) if value and value[0] == "number")
    values += [("key", word) for word in cased if word not in (word.lower(), word.upper(), word.capitalize())]
    # The parts of "12-13" or of a card's number count in their order.
    parts = ((word, value) for word, value in zip(words, found, strict=True) if word not in _JOINING)
    for is_number, run in groupby(parts, lambda part: part[1] is not None and part[1][0] == "number"):
        if is_number and len(spellings := [word.casefold() for word, _ in run]) > 1:
            values.append(("compound", " ".join(spellings)))
    units = [
        (name, x) for unit in UNIT_PHRASE.finditer(" ".join(words).lower()) for name, x in unit.groupdict().items() if x
    ]
    in_units = {word for _, unit in units for word in unit.split()}
    rest = ("" if value else word.casefold() for word, value in zip(words, found, strict=True) if word[0].isalnum())
    return Values((*values, *units), tuple(word for word in rest if word not in in_units))


@lru_cache(1 << 12)
def values_of(text: str) -> Values:
    """The `Values` of a text as it was typed."""
    return values_in(canonical_words_of(text))


def ids_in(text: str) -> frozenset[str]:
    """The longer words with a digit in a text as it was typed. It is quick, and serves only to find candidates."""
    return frozenset(_ID.findall(text.lower()))


def values_differ(a: Values, b: Values) -> bool:
    """Whether each text has a value that the other lacks, both of one class, or the texts only swap their values.

    A value that only one text adds is left to the model.
    """
    if a.values == b.values or not (a.values and b.values):
        return False
    first, second = Counter(a.values), Counter(b.values)
    if first == second:
        return a.template == b.template
    return not {name for name, _ in first - second}.isdisjoint(name for name, _ in second - first)


def only_values_tell(a: Values, b: Values) -> bool:
    """Whether two texts have different values that a network could miss: ids, or any that are all that differs."""
    if not values_differ(a, b):
        return False
    ids = (
        x._replace(values=tuple(v for v in x.values if v[0] == "number" and _LONG_ID.fullmatch(v[1]))) for x in (a, b)
    )
    return a.template == b.template or values_differ(*ids)
