"""What must be equal in two duplicates: their numbers, ids, codes, dates and units.

A network reads 260281 and 260282 as nearly one word, so code compares them.
"""

from collections import Counter
from functools import lru_cache
from typing import NamedTuple

from jaxgraph_sts.text.lazy import LazyPattern, memoized
from jaxgraph_sts.text.lexemes import Kind, kind_of
from jaxgraph_sts.text.lexicon import lexicon
from jaxgraph_sts.text.numerals import ORDINALS
from jaxgraph_sts.text.tokenizer import Words
from jaxgraph_sts.text.typos import intended_word
from jaxgraph_sts.text.units import UNIT_PHRASE, WORDS_OF_UNITS
from jaxgraph_sts.text.values import canonical_words_of

Value = tuple[str, str]
"""A class, such as "number" or "unit", and the value's spelling. Only values of one class can conflict."""
_ORDINAL, _PLURAL = LazyPattern(r"(?i)(\d{1,3})(?:st|nd|rd|th)"), LazyPattern(r"([A-Z]+\d+)s")
# "250k" may be 250,000, so the two are left to the model. "4k" is as often a screen.
_THOUSANDS = LazyPattern(r"\d{2,}k")
_INNER_JOIN = LazyPattern(r"(?<=\d)[-/](?=\d)")
# Numbers and single letters that marks join, and numbers side by side. `_` stands for a number, and `a` for a letter.
_COMPOUND = LazyPattern(r"_(?:[-/:.]?_|[-/]a)+")
_SYMBOL = LazyPattern(r"""(?<=\d )(?:['"]|(?!I )(?=[a-zμ]?[A-Z])[A-Za-zμ]{1,3})(?![^ ])""")
_NO_WORD = LazyPattern(r"[A-Z]{3,}|[a-f]{3,}|[b-df-hj-np-tv-xz]{4,}|[A-Za-z]*[a-z][A-Z][A-Za-z]*|[A-Z]{2,}[a-z]{2,}")
_ID = LazyPattern(r"(?<!\w)(?=\w{3})[^\W\d]*+\d\w*+")
_AN_ID = "0"
_CALENDAR = (Kind.MONTH, Kind.WEEKDAY, Kind.MERIDIEM)
# The network tells shorter numbers apart, and times of day.
_LONG_ID = LazyPattern(r"(?!\d\d:\d\d$).{5,}")


class Values(NamedTuple):
    """A text's values in their order, and the rest of its words."""

    values: tuple[Value, ...]
    template: Words


@memoized
def value_of(word: str) -> Value | None:
    """The value that one canonical word is, or None."""
    kind, lower = kind_of(word), word.casefold()
    if lower in ORDINALS:
        return "ordinal", str(ORDINALS[lower])
    if kind in _CALENDAR:
        return kind.name.lower(), lower
    if _THOUSANDS.fullmatch(word):
        return "number", f"{word[:-1]}000"
    if stem := _ORDINAL.fullmatch(word) or _PLURAL.fullmatch(word):
        return "number", stem[1].casefold()
    is_code = (kind == Kind.CODE or _NO_WORD.fullmatch(word)) and not lexicon().knows(intended_word(lower))
    if not (is_code or any(map(str.isdigit, word))):
        return None
    # In a key such as "aB3x", or in a path, case counts. A code in a single case may just have been typed so.
    return "number", word if "/" in word or word not in (word.upper(), word.capitalize()) else lower


def values_in(words: Words) -> Values:
    """The `Values` of a text's canonical words."""
    if not any(map(value_of, words)):
        return Values((), words)
    words = tuple(_INNER_JOIN.sub(r" \g<0> ", line := " ".join(words)).split())
    found = [*map(value_of, words)]
    values = [value for value in found if value]
    # The parts of "12-13", of "260281-A" or of a card's number count in their order.
    for run in _COMPOUND.finditer("".join(map(_sign_of, words, found))):
        parts = [word.casefold() for word in words[run.start() : run.end()] if word not in "-:."]
        values.append(("compound", " ".join(parts)))
        if any(map(_LONG_ID.fullmatch, parts)):  # With a suffix, an id is another one.
            values = [x for x in values if x[1] not in parts] + [("number", " ".join(parts))]
    units = [(name, x) for unit in UNIT_PHRASE.finditer(line.lower()) for name, x in unit.groupdict().items() if x]
    units += [("symbol", symbol) for symbol in _SYMBOL.findall(line)]
    in_units = {word for _, unit in units for word in unit.casefold().split()}
    rest = (x for x in zip(map(str.casefold, words), found, strict=True) if x[0][0].isalnum() and x[0] not in in_units)
    return Values((*values, *units), tuple("" if value else word for word, value in rest))


def _sign_of(word: str, value: Value | None) -> str:
    if value:
        return "_" if value[0] == "number" else " "
    return " " if len(word) > 1 else "a" if word.isalpha() else word.replace("_", "-")


@lru_cache(1 << 12)
def values_of(text: str) -> Values:
    """The `Values` of a text as it was typed. Its unknown words are among them, since each may be a code."""
    values, words = values_in(canonical_words_of(text))
    words = tuple(word.casefold() for word in words if word[:1].isalnum() or not word)
    unknown = {word: value for word in words if (value := _unknown(word))}
    return Values((*values, *unknown.values()), tuple("" if word in unknown else word for word in words))


@memoized
def _unknown(word: str) -> Value | None:
    return ("unknown", intended_word(word)) if word.isalpha() and not lexicon().knows(word) else None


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
        known_a, known_b = ([value for value in x.values if value[0] != "unknown"] for x in (a, b))
        return a.template == b.template and known_a != known_b
    left_a, left_b = first - second, second - first
    in_both = {x for _, x in left_a} & {x for _, x in left_b}  # "Third" and "3rd" are of two classes.
    only_a, only_b = ({name for name, x in left if x not in in_both} for left in (left_a, left_b))
    # An unknown word is more often a rare one than a code, unless it is all that differs.
    return bool(only_a & only_b - {"unknown"} or (only_a and only_b and a.template == b.template))


def only_values_tell(first: Words, second: Words) -> bool:
    """Whether two texts have different values that a network could miss: ids, or any that are all that differs."""
    plain_a, plain_b = [*filter(None, map(_plain_or_id, first))], [*filter(None, map(_plain_or_id, second))]
    has_id = _AN_ID in plain_a or _AN_ID in plain_b
    if plain_a != plain_b and not has_id:  # Most pairs end here.
        return False
    if not values_differ(a := values_in(first), b := values_in(second)):
        return False
    ids = (x._replace(values=tuple(filter(is_id, x.values))) for x in (a, b))
    return a.template == b.template or values_differ(*ids)


@memoized
def _plain_or_id(word: str) -> str | None:
    """A word that is in the template whatever its neighbours are, or `_AN_ID`, or None."""
    if value := value_of(word):
        return _AN_ID if is_id(value) else None
    return word.casefold() if is_plain(word) else None


def is_id(value: Value) -> bool:
    """Whether it is too long a number or code for a network to tell from another."""
    return value[0] == "number" and bool(_LONG_ID.fullmatch(value[1]))


def is_plain(word: str) -> bool:
    """Whether a word that is no value cannot be part of a unit either."""
    return len(word) > 3 and word.isalpha() and word.casefold() not in WORDS_OF_UNITS
