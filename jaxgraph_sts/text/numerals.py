"""One spelling for each number: digits with no separators."""

from decimal import Decimal

from jaxgraph_sts.text.lazy import LazyPattern
from jaxgraph_sts.text.rules import Match, Rule, any_of, word_after, word_before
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
_ROMAN = {"x" * (number // 10) + _ROMAN_ONES[number % 10]: number for number in range(2, 40)}
_GRADED = "type phase stage war grade tier".split()
_NUMBERED = """chapter class part volume vol. level act book section article title schedule category episode division
    group factor appendix table mark series season round step unit version""".split()
_NUMBERED += _GRADED
_AFTER_I = "am was have had need want can do did should would will like".split()
_BEFORE_NUMBER = frozenset([*_NUMBERED, "number", "minus", "negative", "plus", "times", "+", "*"])
_NOT_COUNTED = """a an the this that which what no any each every another some of to in on at for from with by and or
    but is was are were be has had have can will would should could may might must do does did i you we they he she it
    who if as than not me my your please instead too now here there""".split()
_BEFORE_PRONOUN = frozenset("a the this that which no any each every another new old other right wrong last".split())

_DIGIT_WORD = any_of(_SMALL[1:10])
_BELOW_100 = rf"(?:{any_of(_TENS)}(?: (?:- )?{_DIGIT_WORD})?|{any_of(_SMALL)})(?= )"
_BELOW_1000 = rf"{_BELOW_100}(?: hundred(?: (?:and )?{_BELOW_100}(?! hundred))?)?"
_LEADING = rf"(?:{_BELOW_1000}|an?(?= {any_of(_SCALES)} )(?: hundred(?: (?:and )?{_BELOW_100})?)?)"
_CARDINAL = rf"{_LEADING}(?: (?:thousand|million|billion|trillion)(?: (?:and )?{_BELOW_1000})?){{0,4}}(?: dozen)?"
_NOT_PRONOUN = rf"(?! '| {any_of(_AFTER_I)} )"
_AMOUNT = r"\d{1,12}(?:,\d{3}){0,4}(?:\.\d{1,9})?"
_GROUPED = LazyPattern(r"[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?")
# As India groups them. Without a currency, "10,11,100" may be a list.
_GROUPED_IN_TWOS = LazyPattern(r"[1-9]\d?(?:,\d\d)+,\d{3}")


def _ordinal(match: Match) -> str:
    return f"{CARDINALS[match[1].lower()] + ORDINALS[match[2].lower()]}{match[2][-2:].lower()}"


def _cardinal(match: Match) -> str | None:
    words = match[0].lower().split()
    if words == ["one"] and _is_pronoun(word_before(match), word_after(match)):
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
    if before in _BEFORE_NUMBER or after in UNIT_WORDS:
        return False
    return before in _BEFORE_PRONOUN or after in _NOT_COUNTED or not after[:1].isalpha()


def _scaled(match: Match) -> str | None:
    scale = match[2].lower()
    if scale == "k" and not (is_money(match) or "." in match[1]):
        return match[1] + match[2]  # A "4K" screen and a "401k" plan are no thousands.
    if scale in ("m", "b", "mil") and not is_money(match):
        return None
    return f"{(Decimal(match[1].replace(',', '')) * (_SCALES | _SHORT_SCALES)[scale]).normalize():f}"


def _formatted(match: Match) -> str:
    """The number without separators. A last zero stays: 1.10 may be a version or an id, and 1.000 a thousand."""
    is_grouped = _GROUPED.fullmatch(match[1]) or (_GROUPED_IN_TWOS.fullmatch(match[1]) and is_money(match))
    number = match[1].replace(",", "") if is_grouped else match[1]
    whole, _, fraction = number.partition(".")
    if not fraction.isdigit() or "," in whole:
        return number
    return (whole or "0") + ("" if fraction in ("0", "00") else f".{fraction}")


def _fraction(match: Match) -> str | None:
    return str(int(match[1] or 0) + int(match[2]) / int(match[3])) if word_after(match) in UNIT_WORDS else None


NUMBER_RULES = (
    Rule(rf"(\d+|{any_of([*CARDINALS, *_SCALES])}) -(?= {any_of(_SCALES)} )", "{}", _SCALES),
    Rule(rf"({any_of(_TENS)}) (?:- )?({any_of(_ORDINALS[:9])})", _ordinal, _TENS),
    Rule(_CARDINAL, _cardinal, [*CARDINALS, *_SCALES]),
    Rule(r"(\d+) point (\d+(?: \d(?= ))*)", lambda m: f"{m[1]}.{m[2].replace(' ', '')}", ["point"], digit=True),
    Rule(r"(?:(\d+)|one) and a half", lambda m: f"{m[1] or 1}.5", ["half"]),
    Rule(r"half an?", lambda m: "0.5" if word_after(m) in UNIT_WORDS else None, ["half"]),
    Rule(rf"({_AMOUNT}) ({any_of(_SCALES | _SHORT_SCALES)})", _scaled, _SCALES | _SHORT_SCALES, digit=True),
    Rule(r"(\d*+(?:[.,]\d++)++)", _formatted, digit=True),
    Rule(r"(?:(\d{1,3}) )?([1357])/([248])", _fraction, "1/2 1/4 3/4 1/8 3/8 5/8 7/8".split(), digit=True),
    Rule(rf"({any_of(_NUMBERED)}) (?:- )?({any_of(_ROMAN)})", lambda m: f"{m[1]} {_ROMAN[m[2].lower()]}", _ROMAN),
    # In "the book I read", "I" is no numeral.
    Rule(rf"({any_of(_GRADED)}) (?:- )?i{_NOT_PRONOUN}", "{} 1", _GRADED, needs="i"),
    Rule(rf"({any_of(_NUMBERED)}) (?:- )?i(?! ['a-z])", "{} 1", _NUMBERED, needs="i"),
    Rule(rf"(?-i:({any_of(map(str.title, _NUMBERED))}) (?:- )?I){_NOT_PRONOUN}", "{} 1", _NUMBERED, needs="i"),
    Rule(r"(?:#|no \.|no\.|nr\.?|num\.?) (\d\w*)", "number {}", "# no no. nr num".split(), digit=True),
)
