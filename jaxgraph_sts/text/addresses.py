"""One spelling for the words of a street address."""

from jaxgraph_sts.text.rules import Match, any_of, rule, table_of, word_after, word_before

_STREETS = table_of("""Street: st; Avenue: ave av; Boulevard: blvd; Road: rd; Drive: dr; Lane: ln; Court: ct; Place: pl;
    Highway: hwy; Parkway: pkwy; Terrace: ter; Square: sq; Circle: cir; Crescent: cres; Way: wy""")
_ROOMS = table_of("Suite: ste; Apartment: apt; Floor: fl flr; Building: bldg; Room: rm")
COMPASS = table_of("North: n; South: s; East: e; West: w; Northeast: ne; Northwest: nw; Southeast: se; Southwest: sw")
_UNAMBIGUOUS = ("ave", "blvd", "rd", "hwy", "pkwy")
_NO_NAMES = frozenset("a an the in on at to of for from with by and or is was when did see my".split())
_STREET = any_of(_STREETS.values())
_POINT = rf"({any_of(COMPASS)})(?:\.| \.(?= \w))?"
_STREET_CUES = [name.lower() for name in _STREETS.values()]


def _street(match: Match) -> str | None:
    short, before, after = match[1].lower(), word_before(match), word_after(match)
    earlier = match.string[max(0, match.start() - 40) : match.start()].split()[-4:]
    has_number = any(word[0].isdigit() for word in earlier)
    # "St" and "Dr" before a name are "Saint" and "Doctor".
    before_name = after.istitle() and len(after) > 2 and after.lower().rstrip(".") not in _ROOMS
    is_name = before.istitle() and (match.start() > len(before) + 1 or not after.isalpha())
    is_street = before.isalnum() and not before.isdigit() and before not in _NO_NAMES and (has_number or is_name)
    if short in ("st", "dr") and before_name and not (has_number and is_name):
        return None
    return _STREETS[short] if is_street or short in _UNAMBIGUOUS else None


def _with_stops(words: dict[str, str]) -> list[str]:
    return [*words, *(f"{word}." for word in words)]


ADDRESS_RULES = (
    rule(rf"({any_of(_STREETS)})(?:\.| \.(?= ,))?", _street, _with_stops(_STREETS)),
    rule(
        rf"({any_of(_ROOMS)})(?: \.)?(?: number)?(?= \d| [a-z]\d| (?-i:[A-H]) )",
        lambda m: _ROOMS[m[1].lower()],
        _ROOMS,
    ),
    rule(rf"({any_of(_ROOMS.values())}) number(?= \d)", "{}", ["number"], digit=True),
    rule(rf"{_POINT}(?=(?: \w+){{1,3}} {_STREET} )", lambda m: COMPASS[m[1].lower()], _STREET_CUES),
    rule(rf"({_STREET}) {_POINT}", lambda m: f"{m[1]} {COMPASS[m[2].lower()]}", _STREET_CUES),
    rule(
        r"(north|south) (?:- )?(east|west)",
        lambda m: m[1] + (m[2] if m[1].isupper() else m[2].lower()),
        ["east", "west"],
    ),
)
