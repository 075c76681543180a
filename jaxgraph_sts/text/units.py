"""One spelling for each unit and currency: its full name, after the number."""

from jaxgraph_sts.text.lazy import LazyPattern
from jaxgraph_sts.text.rules import NUMBER, Match, Rule, any_of, table_of, word_after, word_before

# Each unit's plural, then its short forms. Singulars and British spellings are derived.
_MEASURES = table_of("""nanometers: nm; micrometers: μm um micron microns; millimeters: mm; centimeters: cm cms;
    meters: m mtr; kilometers: km kms; inches: inch; feet: ft foot; yards: yd yds; miles: mi; acres: acre;
    hectares: ha; square feet: sqft; square meters: sqm m2 m²; nanograms: ng; micrograms: mcg μg ug;
    milligrams: mg mgs; grams: g gm gms gramme grammes; kilograms: kg kgs kilo kilos; ounces: oz; pounds: pound;
    pounds weight: lb lbs; tons: ton; tonnes: tonne; microliters: μl ul; milliliters: ml mls; centiliters: cl;
    deciliters: dl; liters: l ltr; gallons: gal; quarts: qt; pints: pint; cups: cup; teaspoons: tsp tsps;
    tablespoons: tbsp tbsps tbs; fluid ounces: floz; units: iu; millimoles: mmol; milliequivalents: meq;
    calories: cal cals; kilocalories: kcal; kilojoules: kj; tablets: tablet; capsules: capsule; milliseconds: ms msec;
    seconds: sec secs; minutes: min mins; hours: h hr hrs; days: day; weeks: wk wks; months: mo mos mth mths;
    years: yr yrs; bits: bit; bytes: byte; kilobytes: kb; megabytes: mb; gigabytes: gb gig gigs; terabytes: tb;
    kibibytes: kib; mebibytes: mib; gibibytes: gib; kilobits: kbit; megabits: mbit; gigabits: gbit;
    kilobits per second: kbps; megabits per second: mbps; gigabits per second: gbps; miles per hour: mph;
    kilometers per hour: kph kmh kmph; miles per gallon: mpg; beats per minute: bpm; frames per second: fps;
    revolutions per minute: rpm; hertz: hz; kilohertz: khz; megahertz: mhz; gigahertz: ghz; watts: w; milliwatts: mw;
    kilowatts: kw; megawatts: megawatt; gigawatts: gw; kilowatt hours: kwh; milliamp hours: mah; volts: v;
    millivolts: mv; kilovolts: kv; amps: ampere amperes; milliamps: ma; ohms: ohm; decibels: db; horsepower: hp;
    pixels: px; megapixels: mp; degrees: ° deg degs; percent: % pct; pieces: pc pcs; stars: star""")
_BY_CASE = table_of("""kilobits: Kb; megabits: Mb; gigabits: Gb; terabits: Tb; kilobytes per second: kBps KBps;
    megabytes per second: MBps; gigabytes per second: GBps; megawatts: MW; millihertz: mHz""")
# In this case, each may be another unit than in lower case, or none.
_AMBIGUOUS = frozenset("G H M Ms mS Ma MA Mg ML Mm mM MM MV Nm nM NM μM uM Cal Kib Mib Gib KBPS MBPS GBPS".split())
_CURRENCIES = table_of("""dollars: $ usd bucks; euros: € eur; pounds sterling: £ gbp quid; yen: ¥ jpy;
    rupees: ₹ inr rs; cents: ¢; yuan: cny rmb; francs: chf; Canadian dollars: cad; Australian dollars: aud;
    bitcoins: ₿ btc""")
_CURRENCY_WORDS = frozenset([*_CURRENCIES, *_CURRENCIES.values(), "pounds"])
_SCALES = table_of("Celsius: c celsius centigrade; Fahrenheit: f fahrenheit")
_QUALIFIERS = ("sterling", "weight", "celsius", "fahrenheit")
_IRREGULAR = {"feet": "foot", "inches": "inch"}


def _singular(name: str) -> str:
    return " ".join(_IRREGULAR.get(word, word.removesuffix("s")) for word in name.split())


def _spellings(name: str) -> list[str]:
    british = name.replace("meter", "metre").replace("liter", "litre")
    return [name, _singular(name), british, _singular(british)]


_NAMES = _MEASURES | _CURRENCIES
_NAMES |= {form: name for name in _NAMES.values() if " " not in name for form in _spellings(name)}
del _NAMES["second"]  # It is as often the ordinal.
_SINGULARS = {name: _singular(name) for name in [*_NAMES.values(), *_BY_CASE.values()]}
UNIT_WORDS = frozenset([*_NAMES, *_SCALES])
"""Every word, in lower case, that is a unit when it follows a number."""
UNIT_NAMES = {word for word, name in _NAMES.items() if word in (name, _SINGULARS[name])} | {"celsius", "fahrenheit"}
"""The canonical words among them."""
_PHRASES = {x.lower() for x in (*_SINGULARS, *_SINGULARS.values(), *_AMBIGUOUS) if not x.endswith(_QUALIFIERS)}
WORDS_OF_UNITS = frozenset(" ".join([*_PHRASES, *_QUALIFIERS]).split())
_UNIT = any_of(_PHRASES)
UNIT_PHRASE = LazyPattern(rf"(?:\d|\bper) (?P<unit>{_UNIT})(?: (?P<qualifier>{any_of(_QUALIFIERS)}))?(?!\w)")
"""A unit in canonical words of lower case, with any word that says which pound or which degree it is."""
# Three decimals may be thousands, as much of Europe writes them.
_NEEDLESS_ZEROS = LazyPattern(r"(-?\d+\.\d)0")


def _named(number: str, name: str) -> str:
    number = short[1] if (short := _NEEDLESS_ZEROS.fullmatch(number)) else number
    return f"{number} {_SINGULARS[name] if number in ('1', '-1') else name}"


def _measure(match: Match) -> str | None:
    number, unit = match[1], match[2]
    name = _BY_CASE.get(unit) or _NAMES.get(unit.lower())
    # "3 v 2" is a contest.
    if not name or unit in _AMBIGUOUS or (unit.lower() == "v" and word_after(match)[:1].isdigit()):
        return None
    return _named(number, name)


def _temperature(match: Match) -> str:
    return f"{match[1]} {_SCALES[match[2].lower()]}{' .' if match[3] else ''}"


def _per(match: Match) -> str | None:
    name = "seconds" if match[2] == "s" else _BY_CASE.get(match[2]) or _NAMES.get(match[2].lower())
    follows_unit = match[1].lower() in UNIT_NAMES or word_before(match) in ("pound", "pounds")
    if not (name and follows_unit) or match[2] in _AMBIGUOUS:
        return None
    return f"{match[1]} per {_SINGULARS[name]}"


def is_money(match: Match) -> bool:
    """Whether a currency stands beside the match."""
    return word_before(match) in _CURRENCIES or word_after(match) in _CURRENCY_WORDS


def split_unit(match: Match) -> str | None:
    """A number and the unit typed against it, as two words. A code such as "T40" or "12C" stays whole."""
    number, unit = match[1], match[2].lower()
    if unit == "in":
        return f"{number} inches"
    if unit in ("c", "f"):
        is_temperature = len(number) > 2 or float(number) >= 60  # Rows of seats stop about there.
        return f"{number} degrees {unit}" if is_temperature or word_before(match) == "negative" else None
    if unit in ("b", "mil") and not is_money(match):
        return None
    return f"{number} {match[2]}" if unit in _NAMES or unit in ("b", "bn", "mn", "mil", "k", "am", "pm") else None


_CURRENCY = any_of(set(_CURRENCIES) - {"bucks", "quid"})
MONEY_RULE = Rule(
    rf"(?:us (?=\$))?(?!(?<=\d )[a-z])({_CURRENCY})(?:(?<=rs) \.)? (negative )?({NUMBER})(?: (?:dollars?|usd))?",
    lambda m: f"{m[2] or ''}{m[3]} {_CURRENCIES[m[1].lower()]}",
    _CURRENCIES,
    digit=True,
)
UNIT_RULES = (
    Rule(rf"({NUMBER}) per cent", "{} percent", ["cent"], digit=True),
    Rule(rf"({NUMBER}) - second", "{} seconds", ["second"], digit=True),
    Rule(rf"({NUMBER}) fl(?: \.)? oz", "{} floz", ["fl"], digit=True),
    Rule(rf"({NUMBER}) (?:sq(?: \.)?|square) (?:ft\.?|feet|foot)", "{} sqft", ["sq", "square"], digit=True),
    Rule(rf"({NUMBER}) (?:sq(?: \.)?|square) (?:m|met(?:er|re)s?)", "{} sqm", ["sq", "square"], digit=True),
    Rule(rf"({NUMBER}) ([cf](?! \d)|celsius|fahrenheit|centigrade)", "{} degrees {}", _SCALES, digit=True),
    Rule(rf"({NUMBER}) (?:- )?([^ \d.][^ .]*+)(?:(?<=ft)\.)?", _measure, [*_NAMES, "ft."], digit=True),
    Rule(rf"(degrees?) ({any_of(_SCALES)})(\.)?", _temperature, [*_SCALES, "c.", "f."], digit=True),
    Rule(r"([a-z]+) (?:/|per) ([a-zμ]+)", _per, ["/", "per"], digit=True),
    Rule(r"(miles?|kilometers?) an hour", "{} per hour", ["hour"], digit=True),
)
