"""One spelling for each date and time: "June 30 , 2025" and "9:30 p.m."."""

from jaxgraph_sts.text.numerals import ORDINALS
from jaxgraph_sts.text.rules import Match, Rule, any_of, table_of, word_after, word_before

MONTHS = "January February March April May June July August September October November December".split()
WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday".split()
_SHORT_MONTHS = {month[:3].lower(): month for month in MONTHS if month != "May"} | {"sept": "September"}
_SHORT = _SHORT_MONTHS | {day[:3].lower(): day for day in WEEKDAYS}
_SHORT |= table_of("Tuesday: tues; Wednesday: weds; Thursday: thur thurs")
# These are also words or names, and so need a number or a preposition beside them.
_AMBIGUOUS = frozenset("jan mar jun sat sun wed weds mon dec sep".split())
_BEFORE_DAY = frozenset("on by until next every this -".split())
_BEFORE_DATE = _BEFORE_DAY | frozenset("in till since from last of before after through to".split())
_MONTH = any_of(MONTHS)
_DAY = rf"(?:(?:[12]\d|3[01]|0?[1-9])(?:st|nd|rd|th)?|{any_of(list(ORDINALS)[:12])})"
_YEAR = r"(?: ,)? (\d{4})"
_HALF_OF_DAY = r"(?:([ap])\.?m\.?|in the (morning|afternoon|evening))"
# "12 in the evening" may be midnight.
_TIME = rf"(?!12 in the evening)(\d\d?)(?:[:.]([0-5]\d))?(?: o ?'? ?clock)? {_HALF_OF_DAY}(?: \.(?= $))?"
_MONTH_CUES = [month.lower() for month in MONTHS]


def _full_name(match: Match) -> str | None:
    short, before, after = match[1].lower(), word_before(match), word_after(match)
    if short in _SHORT_MONTHS or short == "mon":
        beside_number = after[:1].isdigit() or after in ORDINALS or (short != "mon" and before[:1].isdigit())
        is_date = beside_number or before in _BEFORE_DATE or after == "-"
    else:
        is_date = before in _BEFORE_DAY or (match[1].istitle() and (after[:1].isdigit() or after == "-"))
    return _SHORT[short] if is_date or short not in _AMBIGUOUS else None


def _date(month: str, day: str, year: str | None) -> str:
    number = ORDINALS.get(day.lower()) or int(day.lower().rstrip("stndrh"))
    return f"{month.title()} {number}" + (f" , {year}" if year else "")


def _numeric_date(match: Match) -> str | None:
    if match[1]:
        year, month, day = match[1], int(match[2]), int(match[3])
    else:
        year, (month, day) = match[6], sorted((int(match[4]), int(match[5])))
        if month != day <= 12:  # Either could be the month.
            return None
    return _date(MONTHS[month - 1], str(day), year) if 1 <= month <= 12 and 1 <= day <= 31 else None


def _day_first(match: Match) -> str | None:
    is_verb = match[3] in ("may", "march") and not (match[2] or match[4])
    return None if is_verb else _date(match[3], match[1], match[4])


def _month_first(match: Match) -> str | None:
    is_verb = match[1] in ("may", "march") and match[2].isalpha() and word_before(match) not in _BEFORE_DATE
    return None if is_verb else _date(match[1], match[2], match[3])


def _time(match: Match) -> str | None:
    hour, is_morning = int(match[1]), (match[3] or match[4]).lower() in ("a", "morning")
    minutes = "" if match[2] in (None, "00") else f":{match[2]}"
    return f"{hour % 12 or 12}{minutes} {'a.m.' if is_morning else 'p.m.'}" if hour < 24 else None


def _twenty_four_hour(match: Match) -> str:
    hour, minutes = int(match[1]), "" if match[2] == "00" else f":{match[2]}"
    return f"{hour % 12 or 12}{minutes} {'p.m.' if hour > 12 else 'a.m.'}"


DATE_RULES = (
    Rule(r"(?:12 )?(?:noon|midday)", "12 p.m.", ["noon", "midday"]),
    Rule(r"(?:12|(at|by|until|till|before|after)) midnight", lambda m: f"{m[1] or ''} 12 a.m.".lstrip(), ["midnight"]),
    # A stop after "a.m." at the end of a text may be the abbreviation's, so none is kept.
    Rule(_TIME, _time, "am pm a.m p.m a.m. p.m. morning afternoon evening".split(), digit=True),
    # Left as typed, 17:00 would be another value than 5 p.m. An hour such as 9 or 11 could be in either half.
    Rule(r"(0\d|1[3-9]|2[0-3]):([0-5]\d)(?! [ap]\.m\.)", _twenty_four_hour, digit=True),
    Rule(rf"({any_of(_SHORT)})(?:\.| \.(?= \d))?", _full_name, [*_SHORT, *(f"{short}." for short in _SHORT)]),
    Rule(r"(\d{4})[-/](\d\d?)[-/](\d\d?)|(\d\d?)[-/.](\d\d?)[-/.](\d{4})", _numeric_date, digit=True),
    Rule(rf"(?:the )?({_DAY})( of)? ({_MONTH})(?! {_DAY} )(?:{_YEAR})?", _day_first, _MONTH_CUES),
    Rule(rf"({_MONTH})(?: the(?= \d| {_DAY} \W))? ({_DAY})(?:{_YEAR})?", _month_first, _MONTH_CUES),
)
