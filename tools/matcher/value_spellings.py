"""Random values of many kinds, each with a near miss, and the ways in which people spell both."""

import random
import string
from collections.abc import Callable, Sequence
from functools import partial

from jaxgraph_sts.text.dates import MONTHS, WEEKDAYS
from jaxgraph_sts.text.numerals import CARDINALS, ORDINALS

Spellings = list[str]
Contrast = Sequence[Spellings]
"""The spellings of a value, and those of another that could be taken for it."""

# Lines are sets of alternatives. In a line, ";" parts values and "|" parts the spellings of one.
_ALTERNATIVES = {
    "mass": "mg|milligrams; mcg|µg|micrograms; g|grams; kg|kilos|kilograms; oz|ounces; lb|lbs|pounds; tons|tonnes",
    "dose": "mg|milligrams; mcg|ug|micrograms; g|grams; ml|mL|millilitres; IU|units; mg/kg|mg per kg; tablets; drops",
    "length": "mm|millimetres; cm|centimeters; m|metres; km|kilometers; inches|inch; ft|feet; yd|yards; mi|miles",
    "volume": "ml|milliliters; L|litres; tsp|teaspoons; tbsp|tablespoons; cups; gal|gallons; fl oz|fluid ounces; pints",
    "duration": "ms|milliseconds; sec|seconds; min|mins|minutes; hrs|hours; days; wks|weeks; months; yrs|years",
    "data": "KB|kilobytes; MB|megabytes; GB|gigs|gigabytes; TB|terabytes; Mb|megabits; Gb|gigabits; bytes",
    "speed": "mph|miles per hour; km/h|kph|kilometres an hour; m/s|meters per second; knots\nkbps; Mbps|Mbit/s; Gbps",
    "power": "W|watts; kW|kilowatts; mW|milliwatts; MW|megawatts; V|volts; mA|milliamps; amps; hp|horsepower",
    "temperature": "°C|degrees Celsius|degrees C|Celsius; °F|degrees Fahrenheit|deg F|Fahrenheit",
    "relative day": """today; tomorrow|tmrw; yesterday\ntonight|tonite|this evening; tomorrow night; last night
        today; tomorrow|tmr\nthis week; next week; last week\nthis month; next month; last month
        this year; next year; last year\nthis morning; this afternoon; tomorrow morning; yesterday morning""",
    "operator": "+|plus; -|minus; *|x|×|times|multiplied by; /|÷|divided by",
    "comparison": """>|greater than|more than|above|over; <|less than|below|under; =|equal to|exactly
        >=|≥|at least|no less than; <=|≤|at most|no more than\n=|==|equal to; !=|≠|not equal to""",
    "direction": "north; south; east; west; northeast|north-east; northwest|north west; southeast; southwest",
    "point": "N|N.|North; S|S.|South; E|E.|East; W|W.|West; NE|Northeast; SW|Southwest; NW|Northwest; SE|Southeast",
    "frequency": """once|one time; twice|two times|2 times; three times|3 times|thrice; four times|4 times
        daily|every day|once a day; weekly|every week|once a week; monthly|every month; yearly|every year|annually""",
    "grade": "A+|A plus; A-|A minus; B+|B plus; B-|B minus; C+|C plus; C-|C minus",
    "blood": "A+|A positive; A-|A negative; B+|B pos; B-|B neg; AB+|AB positive; AB-|AB negative",
    "size": "XS|extra small; small; medium; large; XL|extra large; XXL|2XL",
    "acronym": """USB; HDMI; VGA; DVI\nPDF; CSV; XML; JSON; PNG; JPG; SVG\nMRI; CT; ECG; EEG; PET\nHIV; HPV; HSV; RSV
        LDL; HDL; TSH; PSA\nCPU; GPU; RAM; SSD; HDD\nTCP; UDP; FTP; SSH; DNS; VPN\nEST; PST; GMT; CET; UTC; IST
        CEO; CFO; CTO; COO\nLAX; JFK; SFO; LHR; CDG\nLED; LCD; OLED\nIBAN; BIC; PIN; CVV\nNBA; NFL; NHL; MLB""",
    "emoji": """😀|😃|😄|😁|😊|🙂; 😢|😭|😞|😔|☹️|🙁
        😀|😄|😊|☺️; 😡|😠|🤬
        😂|🤣|😆; 😢|😭|😥
        😋|🤤|😍; 🤢|🤮
        😌|😎|🙂; 😱|😨|😰
        👍|👍🏽|👌|👍🏻; 👎|👎🏾
        ❤️|💕|💖|😍|🥰; 💔
        ✅|✔️|☑️; ❌|✖️|🚫
        🎉|🥳|🎊; 😞|😔|😟|😩|😫""",
    "picture": """🐶|🐕; 🐱|🐈; 🐴|🐎; 🐟|🐠; 🐦; 🐍\n🍕; 🍔; 🍣; 🌮; 🍎|🍏; 🍰|🎂; ☕; 🍺|🍻; 🍷
        🚗|🚙; 🚲; ✈️|🛫; 🚂|🚆; 🚌; 🚢
        ☀️|🌞; 🌧️|☔; ❄️|🌨️; 🌙\n⚽; 🏀; 🎾; 🎸; 🎹; 📚|📖
        📈; 📉\n🔒; 🔓\n⬆️; ⬇️; ⬅️; ➡️\n🇫🇷; 🇩🇪; 🇯🇵; 🇧🇷; 🇨🇦""",
}
_CURRENCIES = ["$|USD|dollars", "€|EUR|euros", "£|GBP|pounds", "¥|JPY|yen", "₹|INR|rupees"]
_VERBS = "add remove load save open close read write start stop create delete enable disable send fetch lock".split()
_THINGS = """account invoice cart file token session report image order profile cache queue price ticket billing login
    search settings team photo plan backup device message""".split()
_HOSTS = "shop.example.com acme.io docs.sample.net mybank.co.uk city.gov wiki.school.edu help.travelco.com".split()
_WORDS = {number: word for word, number in CARDINALS.items()}
_ORDINAL_WORDS = {number: word for word, number in ORDINALS.items()}
_ROMAN = "I II III IV V VI VII VIII IX X".split()


def _alternatives(name: str, rng: random.Random) -> Contrast:
    values = rng.choice(_ALTERNATIVES[name].splitlines()).split(";")
    return [value.strip().split("|") for value in rng.sample(values, 2)]


def near_number(number: int, rng: random.Random) -> int:
    """Another whole number, as a slip would give: one off, one digit changed, turned round, or ten times as much."""
    digits, place = str(number), rng.randrange(len(str(number)))
    changed = int(digits[:place] + rng.choice(string.digits) + digits[place + 1 :])
    near = [number + 1, number - 1, number * 10, number * 2, changed, changed, int(digits[::-1]), rng.randint(2, 99)]
    return rng.choice([other for other in near if other != number and other > 0])


def whole_spellings(number: int) -> Spellings:
    """The ways to write a whole number, with plain digits the most often."""
    return [str(number), str(number), _WORDS.get(number, f"{number:,}")]


def _whole(rng: random.Random) -> int:
    return rng.choice([rng.randint(2, 12), rng.randint(2, 99), 5 * rng.randint(2, 199), 100 * rng.randint(2, 250)])


def _count(rng: random.Random) -> Contrast:
    number = rng.choice([rng.randint(1, 12), _whole(rng)])
    return whole_spellings(number), whole_spellings(near_number(number, rng))


def _number(rng: random.Random) -> Contrast:
    if rng.random() < 0.7:
        return _count(rng)
    digits, scale = rng.randint(1, 499), rng.choice([10, 100])
    other = rng.choice([digits * 10, digits / 10, near_number(digits, rng)])
    return [[f"{value / scale:g}", f"{value / scale:.3f}".removesuffix("0")] for value in (digits, other)]


def _sign(rng: random.Random) -> Contrast:
    number = _number(rng)[0][0]
    return [f"{sign}{number}" for sign in ("-", "-", "minus ", "−", "negative ")], [number]


def _measure(name: str, rng: random.Random) -> Contrast:
    def spell(numbers: Spellings, units: Spellings) -> Spellings:
        spaced = [f"{number} {unit}" for number in numbers for unit in units]
        return spaced + [numbers[0] + unit for unit in units if len(unit) <= 3] * 2

    (number, other_number), (unit, other_unit) = _number(rng), _alternatives(name, rng)
    if name == "temperature" and rng.random() < 0.4:
        number, other_number = _sign(rng)
    return spell(number, unit), spell(number, other_unit) if rng.random() < 0.6 else spell(other_number, unit)


def _money(rng: random.Random) -> Contrast:
    def spell(amount: str, currency: str) -> Spellings:
        sign, code, name = currency.split("|")
        return [sign + amount, sign + amount, f"{amount} {name}", f"{amount} {code}", f"{code} {amount}"]

    number, (currency, other) = _whole(rng), rng.sample(_CURRENCIES, 2)
    tail, other_tail = rng.sample(["", "", "", ".99", ".50", " million", " billion", "k"], 2)
    misses = [(f"{number}{tail}", other), (f"{near_number(number, rng)}{tail}", currency)]
    misses += [(f"{number}{other_tail}", currency)] * (tail != other_tail)
    return spell(f"{number}{tail}", currency), spell(*rng.choice(misses))


def _percent(rng: random.Random) -> Contrast:
    return [[f"{n[0]}%", f"{n[1]}%", f"{n[-1]} percent", f"{n[0]} per cent"] for n in _number(rng)]


def _time(rng: random.Random) -> Contrast:
    def spell(hour: int, minute: int) -> Spellings:
        half, clock = "ap"[hour // 12], f"{hour % 12 or 12}:{minute:02}"
        short = clock.removesuffix(":00")
        spellings = [f"{short}{half}m", f"{short} {half}m", f"{short} {half.upper()}M", f"{clock} {half}.m."]
        return spellings + [f"{hour:02}:{minute:02}"] * (not 10 <= hour <= 12)

    hour, (minute, other) = rng.randrange(24), rng.sample([0, 15, 30, 45, 10, 50], 2)
    minute, other = (0, other or minute) if rng.random() < 0.5 else (minute, other)
    misses = [((hour + 12) % 24, minute)] * 2 + [((hour + rng.randint(1, 4)) % 24, minute), (hour, other)]
    return spell(hour, minute), spell(*rng.choice(misses))


def _names(names: list[str], rng: random.Random) -> Contrast:
    return [[name, name, name.lower(), name[:3]] for name in rng.sample(names, 2)]


def _nth(number: int) -> str:
    return f"{number}{'th' if 10 < number < 14 else {1: 'st', 2: 'nd', 3: 'rd'}.get(number % 10, 'th')}"


def _date(rng: random.Random) -> Contrast:
    def spell(year: int, month: int, day: int) -> Spellings:
        name, tail = MONTHS[month], f" {year}" * has_year
        spellings = [f"{name} {day}{',' * has_year}{tail}", f"{day} {name[:3]}{tail}", f"{name} {_nth(day)}{tail}"]
        return [*spellings, f"the {_nth(day)} of {name}{tail}"] + [f"{year}-{month + 1:02}-{day:02}"] * has_year

    has_year, year = rng.random() < 0.5, rng.randint(1990, 2035)
    months, days = rng.sample(range(12), 2), rng.sample(range(1, 29), 2)
    misses = [(year, months[1], days[0]), (year, months[0], days[1])] + [(year + 1, months[0], days[0])] * has_year
    return spell(year, months[0], days[0]), spell(*rng.choice(misses))


def _year(rng: random.Random) -> Contrast:
    year = rng.choice([rng.randint(1700, 2000), rng.randint(2000, 2035)])
    return [str(year)], [str(year + rng.choice([-100, -10, -2, -1, 1, 3, 10]))]


def _ordinal(rng: random.Random) -> Contrast:
    return [[_nth(n), _ORDINAL_WORDS.get(n, _nth(n))] for n in rng.sample(range(1, rng.choice([5, 32])), 2)]


def _roman(rng: random.Random) -> Contrast:
    numbers = rng.sample(range(1, rng.choice([5, 11])), 2)
    return [[_ROMAN[number - 1], str(number), _WORDS[number]] for number in numbers]


def _one_apart(code: str, rng: random.Random) -> str:
    place = rng.randrange(len(code))
    pool = string.digits if code[place].isdigit() else string.ascii_uppercase
    return code[:place] + rng.choice(pool.replace(code[place], "")) + code[place + 1 :]


def _capitals(length: int, rng: random.Random) -> str:
    return "".join(rng.choices("BCDFGHJKLMNPQRSTVXZAE", k=length))


def _code(rng: random.Random) -> Contrast:
    letters, digits = _capitals(rng.randint(1, 3), rng), str(rng.randint(1, 10 ** rng.randint(1, 4)))
    misses = [(_one_apart(letters, rng), digits), (letters, _one_apart(digits, rng)), (letters, f"{digits}0")]
    misses.append((letters, digits + rng.choice("s e i X T Ti b".split())))
    return [[a + b, f"{a}-{b}", (a + b).lower()] for a, b in ((letters, digits), rng.choice(misses))]


def _acronym(rng: random.Random) -> Contrast:
    if rng.random() < 0.6:
        return _alternatives("acronym", rng)
    name = _capitals(rng.randint(2, 4), rng)
    return [name], [rng.choice([_one_apart(name, rng), name + name[-1], name + _capitals(1, rng)])]


def _serial(rng: random.Random) -> Contrast:
    digits = "".join(rng.choices(string.digits, k=rng.randint(3, 8)))
    return [[f"#{d}", d, f"no. {d}", f"number {d}"] for d in (digits, _one_apart(digits, rng))]


def _version(rng: random.Random) -> Contrast:
    parts = [rng.randint(1, 14) for _ in range(rng.randint(2, 3))]
    place = rng.randrange(len(parts))
    other = [*parts[:place], near_number(parts[place], rng), *parts[place + 1 :]]
    return [[f"{lead}{'.'.join(map(str, p))}" for lead in ("v", "version ", "")] for p in (parts, other)]


def _action(rng: random.Random) -> list[list[str]]:
    verbs, things = rng.sample(_VERBS, 2), rng.sample(_THINGS, 3)
    misses = [[verbs[1], *things[:2]], [verbs[0], things[0], things[2]], [verbs[0], things[2], things[1]]]
    return [[verbs[0], *things[:2]], rng.choice([*misses, [f"un{verbs[0]}", *things[:2]]])]


def _url(rng: random.Random) -> Contrast:
    host, mark = rng.choice(_HOSTS), rng.choice("/-")
    paths = [f"{host}/{first}/{second}{mark}{verb}" for verb, first, second in _action(rng)]
    if rng.random() < 0.3:
        paths = [f"{paths[0]}/{number[0]}" for number in _count(rng)]
    return [[f"https://{path}", f"https://{path}/", f"http://www.{path}", path] for path in paths]


def _path(rng: random.Random) -> Contrast:
    form = rng.choice(["/var/{1}/{2}/{0}.log", "~/{1}/{0}_{2}.sh", "{0}_{1}_{2}.py", "{1}.{0}@{2}.com"])
    return [[form.format(*words)] for words in _action(rng)]


def _identifier(rng: random.Random) -> Contrast:
    is_snake = rng.random() < 0.6
    names = ("_".join(words) if is_snake else words[0] + "".join(map(str.title, words[1:])) for words in _action(rng))
    return [[name, f"{name}()"] for name in names]


def _stars(rng: random.Random) -> Contrast:
    counts = rng.sample(range(1, 6), 2)
    return [["⭐" * n, "⭐️" * n, "★" * n + "☆" * (5 - n), f"{n} star{'s' * (n > 1)}"] for n in counts]


def _dimensions(rng: random.Random) -> Contrast:
    width, height = rng.randint(2, 200), rng.randint(2, 200)
    sizes = (height, near_number(height, rng))
    return [[f"{width}{by}{size}" for by in ("x", " x ", "×", " by ")] for size in sizes]


_MEASURES = "mass dose length volume duration data speed power temperature".split()
CONTRASTS: dict[str, Callable[[random.Random], Contrast]] = {
    **{name: partial(_measure if name in _MEASURES else _alternatives, name) for name in _ALTERNATIVES},
    "weekday": partial(_names, WEEKDAYS),
    "month": partial(_names, MONTHS),
    **{
        draw.__name__.lstrip("_"): draw
        for draw in (_count, _number, _sign, _money, _percent, _time, _date, _year, _ordinal, _roman, _code, _acronym)
        + (_serial, _version, _url, _path, _identifier, _stars, _dimensions)
    },
}
"""For each kind of value, a function that draws one and its near miss."""
