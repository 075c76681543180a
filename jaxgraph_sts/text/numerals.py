"""One spelling for each number: digits with no separators, and ordinals as "twelfth" and then "13th"."""

import re
from decimal import Decimal

from jaxgraph_sts.text.rules import NUMBER, Match, any_of, rule, word_after, word_before
from jaxgraph_sts.text.units import UNIT_WORDS, is_money

_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
    seventeen eighteen nineteen""".split()
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()
_ORDINALS = """first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth fourteenth
    fifteenth sixteenth seventeenth eighteenth nineteenth""".split()
CARDINALS = {word: n for n, word in enumerate(_SMALL)} | {word: 10 * n for n, word in enumerate(_TENS, 2)}
ORDINALS = {word: n for n, word in enumerate(_ORDINALS, 1)} | {f"{w[:-1]}ieth": 10 * n for n, w in enumerate(_TENS, 2)}
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_SHORT_SCALES = {"k": 10**3, "m": 10**6, "mn": 10**6, "mil": 10**6, "b": 10**9, "bn": 10**9}
_ROMAN_ONES = ["", *"i ii iii iv v vi vii viii ix".split()]
_ROMAN = {"x" * (number // 10) + _ROMAN_ONES[number % 10]: number for number in range(1, 40)}
_NUMBERED = """type phase chapter class stage war part volume vol. grade level tier act book section article title
    schedule category episode division group factor appendix table mark series season round step unit version""".split()
_FUNCTION_WORDS = """a an the this that which what no any each every another some of to in on at for from with by and or
    but is was are were be has had have can will would should could may might must do does did i you we they he she it
    who if as than not me my your""".split()
_NOT_COUNTED = frozenset([*_FUNCTION_WORDS, "please", "instead", "too", "now", "here", "there"])
_BEFORE_PRONOUN = frozenset("a the this that which no any each every another new old other right wrong last".split())

_DIGIT_WORD = any_of(_SMALL[1:10])
_BELOW_100 = rf"(?:{any_of(_TENS)}(?: (?:- )?{_DIGIT_WORD})?|{any_of(_SMALL)})(?= )"
_BELOW_1000 = rf"{_BELOW_100}(?: hundred(?: (?:and )?{_BELOW_100}(?! hundred))?)?"
_LARGE = "(?:thousand|million|billion|trillion)"
_AMOUNT = r"\d{1,12}(?:,\d{3}){0,4}(?:\.\d{1,9})?"
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?|[1-9]\d?(?:,\d\d)+,\d{3}")


def ordinal(number: int) -> str:
    """The canonical word for an ordinal. Small ones are words, so "second" need not be told from the unit."""
    if 1 <= number <= 12:
        return _ORDINALS[number - 1]
    return f"{number}{'th' if number % 100 in (11, 12, 13) else {1: 'st', 2: 'nd', 3: 'rd'}.get(number % 10, 'th')}"


def _digits(value: Decimal) -> str:
    return f"{value.normalize():f}"


def _cardinal(match: Match) -> str | None:
    words = match[0].lower().split()
    if words == ["one"] and _is_pronoun(word_before(match).lower(), word_after(match).lower()):
        return None
    total = group = 0
    for word in words:
        if word == "hundred":
            group = (group or 1) * 100
        elif word in _SCALES:
            total, group = total + (group or 1) * _SCALES[word], 0
        else:
            group += CARDINALS.get(word, 0)
    return str(total + group)


def _is_pronoun(before: str, after: str) -> bool:
    if (
        before in _NUMBERED
        or before in ("number", "minus", "negative", "plus", "times", "+", "*")
        or after in UNIT_WORDS
    ):
        return False
    return before in _BEFORE_PRONOUN or after in _NOT_COUNTED or not after[:1].isalpha()


def _scaled(match: Match) -> str | None:
    scale = match[2].lower()
    if scale == "k" and not (is_money(match) or "." in match[1]):
        return match[1] + match[2]  # A "4K" screen and a "401k" plan are no thousands.
    if scale in ("m", "b", "mil") and not is_money(match):
        return None
    return _digits(Decimal(match[1].replace(",", "")) * (_SCALES | _SHORT_SCALES)[scale])


def _formatted(match: Match) -> str:
    """The number without separators. A last zero stays: 1.10 may be a version or an id, and 1.000 a thousand."""
    number = match[1].replace(",", "") if _GROUPED.fullmatch(match[1]) else match[1]
    whole, _, fraction = number.partition(".")
    if not fraction.isdigit() or "," in whole:
        return number
    return (whole or "0") + ("" if fraction in ("0", "00") else f".{fraction}")


def _roman(match: Match) -> str | None:
    # In "the book I read", "I" is no numeral.
    after = word_after(match).lower()
    if match[2] in "Ii" and match[1].lower() not in ("type", "phase", "stage", "war", "grade", "tier"):
        if after[:1] == "'" or (after.isalpha() and not (match[1].istitle() and match[2] == "I")):
            return None
    elif match[2] in "Ii" and after in "am was have had need want can do did should would will like 'm 've".split():
        return None
    return f"{match[1]} {_ROMAN[match[2].lower()]}"


def _fraction(match: Match) -> str | None:
    if word_after(match).lower() not in UNIT_WORDS:
        return None
    return _digits(int(match[1] or 0) + Decimal(match[2]) / int(match[3]))


NUMBER_RULES = (
    rule(r"(?:v|ver)(?: \.|\.)? (\d+(?:\.\d+)+)", "version {}", ["v", "v.", "ver"], digit=True),
    rule(
        rf"({any_of(_TENS)}) (?:- )?({any_of(_ORDINALS[:9])})",
        lambda m: ordinal(CARDINALS[m[1].lower()] + ORDINALS[m[2].lower()]),
        _TENS,
    ),
    rule(
        f"({any_of(late := [word for word, number in ORDINALS.items() if number > 12])})",
        lambda m: ordinal(ORDINALS[m[1].lower()]),
        late,
    ),
    rule(r"(\d\d?)(?:st|nd|rd|th)", lambda m: ordinal(int(m[1])), digit=True),
    rule(
        rf"(?:{_BELOW_1000}|an?(?= {any_of(_SCALES)} )(?: hundred(?: (?:and )?{_BELOW_100})?)?)"
        rf"(?: {_LARGE}(?: (?:and )?{_BELOW_1000})?){{0,4}}(?: dozen)?",
        _cardinal,
        [*CARDINALS, *_SCALES],
    ),
    rule(r"(\d+) point (\d+(?: \d(?= ))*)", lambda m: f"{m[1]}.{m[2].replace(' ', '')}", ["point"], digit=True),
    rule(r"(?:(\d+)|one) and a half", lambda m: f"{m[1] or 1}.5", ["half"]),
    rule(r"half an?", lambda m: "0.5" if word_after(m).lower() in UNIT_WORDS else None, ["half"]),
    rule(rf"({_AMOUNT}) ({any_of(_SCALES | _SHORT_SCALES)})", _scaled, _SCALES | _SHORT_SCALES, digit=True),
    rule(r"(\d*+(?:[.,]\d++)++)", _formatted, digit=True),
    rule(r"(?:(\d{1,3}) )?([1-7])/([248])", _fraction, "1/2 1/4 3/4 1/8 3/8 5/8 7/8".split(), digit=True),
    rule(rf"({any_of(_NUMBERED)}) (?:- )?({any_of(_ROMAN)})", _roman, set(_ROMAN) - {"i"}),
    rule(rf"({any_of(_NUMBERED)}) (?:- )?(i)", _roman, _NUMBERED),
    rule(rf"(?:1 time|(2) times)(?! {NUMBER} )", lambda m: "twice" if m[1] else "once", ["time", "times"], digit=True),
    rule(r"(?:#|no \.|no\.|nr\.?|num\.?) (\d\w*)", "number {}", "# no no. nr num".split(), digit=True),
)
