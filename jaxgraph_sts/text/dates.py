"""One spelling for each date and time: "June 30 , 2025" and "9:30 p.m."."""

from jaxgraph_sts.text.numerals import ORDINALS
from jaxgraph_sts.text.rules import Match, any_of, rule, table_of, word_after, word_before

MONTHS = "January February March April May June July August September October November December".split()
WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday".split()
_SHORT_MONTHS = {month[:3].lower(): month for month in MONTHS if month != "May"} | {"sept": "September"}
_SHORT_DAYS = {day[:3].lower(): day for day in WEEKDAYS} | table_of(
    "Tuesday: tues; Wednesday: weds; Thursday: thur thurs"
)
_SHORT = _SHORT_MONTHS | _SHORT_DAYS
# These are also words or names, and so need a number or a preposition beside them.
_AMBIGUOUS = frozenset("jan mar jun sat sun wed weds mon dec sep".split())
_BEFORE_DATE = frozenset("on in by until till since from next last every this of before after through - to".split())
_INFORMAL = table_of("""tomorrow: tmrw tmr tmrrw tmw tomoz 2moro 2morrow; tonight: tonite 2nite 2night;
    today: 2day tdy; yesterday: yday ystrdy""")
_MONTH = any_of(MONTHS)
_DAY = rf"(?:(?:[12]\d|3[01]|0?[1-9])(?:st|nd|rd|th)?|{any_of(list(ORDINALS)[:12])})"
_YEAR = r"(?: ,)? (\d{4})"
_MONTH_CUES = [month.lower() for month in MONTHS]


def _full_name(match: Match) -> str | None:
    short, before, after = match[1].lower(), word_before(match).lower(), word_after(match)
    if short in _AMBIGUOUS:
        beside_number = after[:1].isdigit() or (short in _SHORT_MONTHS and before[:1].isdigit())
        if short in ("sat", "sun", "wed", "weds"):
            is_date = before in ("on", "next", "every", "this", "until", "by", "-") or (
                match[1].istitle() and (beside_number or after == "-")
            )
        else:
            is_date = beside_number or before in _BEFORE_DATE or after == "-" or after.lower() in ORDINALS
        if not is_date:
            return None
    return _SHORT[short]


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
    is_verb = match[1] in ("may", "march") and match[2].isalpha() and word_before(match).lower() not in _BEFORE_DATE
    return None if is_verb else _date(match[1], match[2], match[3])


def _clock(hour: int, minutes: str | None, after: str) -> str:
    return f"{hour}{'' if minutes in (None, '00') else f':{minutes}'} {after}".rstrip()


def _twelve_hour(match: Match) -> str | None:
    hour, is_morning = int(match[1]), (match[3] or "").lower() == "a" or (match[4] or "").lower() == "morning"
    return _clock(hour % 12 or 12, match[2], "a.m." if is_morning else "p.m.") if hour < 24 else None


def _twenty_four_hour(match: Match) -> str:
    hour = int(match[1])
    if hour > 12 or match[1][0] == "0":
        return _clock(hour % 12 or 12, match[2], "p.m." if hour > 12 else "a.m.")
    return _clock(hour, match[2], "o'clock" if match[2] == "00" else "")


INFORMAL_RULE = rule(f"({any_of(_INFORMAL)})", lambda m: _INFORMAL[m[1].lower()], _INFORMAL)
# These come before the rules for numbers, which would read "9.30 pm" as a decimal.
TIME_RULES = (
    rule(r"(\d\d?)\.([0-5]\d) ([ap]\.?m\.?)", "{}:{} {}", "am pm a.m p.m a.m. p.m.".split(), digit=True),
    rule(r"(?:12 )?(?:noon|midday)", "12 p.m.", ["noon", "midday"]),
    rule(r"(?:12|(at|by|until|till|before|after)) midnight", lambda m: f"{m[1] or ''} 12 a.m.".lstrip(), ["midnight"]),
)
DATE_RULES = (
    rule(r"(\d\d?) o ?'? ?clock", "{} o'clock", ["oclock", "clock"], digit=True),
    # A stop after "a.m." at the end of a text cannot be told from its own, so none is kept.
    rule(
        r"(\d\d?)(?::([0-5]\d))?(?: o'clock)? (?:([ap])\.?m\.?|in the (morning|afternoon|evening))(?: \.(?= $))?",
        _twelve_hour,
        "am pm a.m p.m a.m. p.m. morning afternoon evening".split(),
        digit=True,
    ),
    rule(r"([01]?\d|2[0-3]):([0-5]\d)(?! [ap]\.m\.)", _twenty_four_hour, digit=True),
    rule(r"([ap]\.m\.) \.(?= $)", "{}", ["a.m.", "p.m."], digit=True),
    rule(rf"({any_of(_SHORT)})(?:\.| \.(?= \d))?", _full_name, [*_SHORT, *(f"{short}." for short in _SHORT)]),
    rule(r"(\d{4})[-/](\d\d?)[-/](\d\d?)|(\d\d?)[-/.](\d\d?)[-/.](\d{4})", _numeric_date, digit=True),
    rule(rf"(?:the )?({_DAY})( of)? ({_MONTH})(?! {_DAY} )(?:{_YEAR})?", _day_first, _MONTH_CUES),
    rule(rf"({_MONTH})(?: the(?= \d| {_DAY} \W))? ({_DAY})(?:{_YEAR})?", _month_first, _MONTH_CUES),
)
