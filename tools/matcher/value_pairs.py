"""Training pairs which teach that a changed value is a conflict, and that a respelt one is none.

`value_carriers.tsv` holds the templates: phrases to add to real sentences, and whole texts. In them "{kind}" is a
value, "[a|b]" is a choice of wording, and "<...>" marks two phrases that may change places.
"""

import random
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from jaxgraph_sts.text.dates import MONTHS, WEEKDAYS
from jaxgraph_sts.text.values import canonical_words
from tools.matcher.value_spellings import CONTRASTS, Spellings, near_number, whole_spellings

REWORDED = 0.65
"""The share of each class that also differs harmlessly. Above a half, so that most same pairs are not identical."""
RESPELT = 0.6
SWAPS = 0.08
REPLACEMENTS = 0.14
IN_REAL_SENTENCES = 0.55
# The kinds that a model of word meanings is the most blind to come more often.
_WEIGHTS = {"sign": 3, "time": 3, "relative day": 3, "code": 3, "emoji": 3, "operator": 2, "comparison": 2, "dose": 2}
_TRAILING = ("emoji", "picture", "stars")

_SLOT = re.compile(r"\{([a-z ]+)\}")
_CHOICE = re.compile(r"\[([^\]]*)\]")
_MOVABLE = re.compile(r"<([^>]*)>([^<]*)<([^>]*)>")
_NAMED = [WEEKDAYS, [month for month in MONTHS if month != "May"], ["today", "tomorrow", "yesterday"]]
_SERIES = {name.lower(): names for names in _NAMED for name in names}
_VALUE = re.compile(rf"(?<!\S)(?:[1-9]\d{{0,5}}|{'|'.join(_SERIES)})(?=[,.?!]?(?:\s|$))", re.IGNORECASE | re.ASCII)
_EQUIVALENTS = [
    pair.strip().split("|")
    for pair in """what is|what's; I am|I'm; do not|don't; it is|it's; cannot|can't; I would|I'd; does not|doesn't;
    can you|could you; how do I|how can I; I want to|I would like to; I need to|I have to; is not|isn't; buy|purchase;
    show me|let me see; tell me|let me know; help|assist; a lot of|lots of; movie|film; big|large; begin|start;
    I will|I'll; did not|didn't; that is|that's; maybe|perhaps; someone|somebody; can I|may I""".split(";")
]
_EQUIVALENT = {a.lower(): b for pair in _EQUIVALENTS for a, b in (pair, pair[::-1])}
_REWORDABLE = re.compile(rf"\b(?:{'|'.join(_EQUIVALENT)})\b(?!')", re.IGNORECASE | re.ASCII)
_OPENERS = ["Hi, ", "Hello, ", "Hey, ", "OK, ", "So ", "Well, ", "Just checking: ", "FYI, "]
_CLOSERS = [", please", " please", ", thanks", ", thank you"]


@cache
def _templates() -> dict[str, dict[str, list[str]]]:
    """The templates for each use and kind of value."""
    templates: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for line in Path(__file__).with_name("value_carriers.tsv").read_text(encoding="utf-8").splitlines()[1:]:
        kind, use, template = line.split("\t")
        templates[use][kind].append(template)
    return {use: dict(kinds) for use, kinds in templates.items()}


def value_pairs(sentences: Sequence[str], count: int, rng: random.Random) -> Iterator[tuple[str, str, bool, str]]:
    """Yields `count` of (a, b, whether they say the same, the kind of value), the same and different by turns.

    Both classes are drawn in one way but for the value, so nothing else tells them apart.
    """
    with_values = [sentence for sentence in sentences if _VALUE.search(sentence)]
    kinds, weights = list(CONTRASTS), [_WEIGHTS.get(kind, 1) for kind in CONTRASTS]
    made = 0
    while made < count:
        same, reword, draw = made % 2 == 0, rng.random() < REWORDED, rng.random()
        sentence = rng.choice(sentences) if sentences and rng.random() < IN_REAL_SENTENCES else None
        if draw < SWAPS:
            kind, (a, b) = "swap", _swapped(sentence, same, rng)
        elif draw < SWAPS + REPLACEMENTS and with_values:
            kind, (a, b) = "replaced", _replaced(rng.choice(with_values), same, rng)
        else:
            (kind,) = rng.choices(kinds, weights)
            a, b = _inserted(sentence, kind, same, reword, rng)
        if not same and _reading(a) == _reading(b):
            continue
        if reword:
            b = _reworded(b, rng)
        if rng.random() < 0.25:
            b = _restyled(b, rng)
        yield (a, b, same, kind) if rng.random() < 0.5 else (b, a, same, kind)
        made += 1


def _reading(text: str) -> str:
    return " ".join(canonical_words(text)).lower()


def _two_spellings(first: Spellings, second: Spellings, rng: random.Random) -> tuple[str, str]:
    """A spelling of each. Unless respelt they share a style, as an edited value does."""
    place = rng.randrange(len(first))
    return first[place], rng.choice(second) if rng.random() < RESPELT else second[place % len(second)]


def _worded(template: str, rng: random.Random) -> str:
    return _CHOICE.sub(lambda match: rng.choice(match[1].split("|")), template)


def _filled(template: str, values: Sequence[str]) -> str:
    waiting = iter(values)
    return _SLOT.sub(lambda _: next(waiting), template)


def _attached(sentence: str, phrase: str, in_front: bool) -> str:
    if in_front:
        return f"{phrase[0].upper()}{phrase[1:]}, {_continued(sentence)}"
    body = sentence.rstrip(".?! ")
    return f"{body} {phrase}{sentence[len(body) :].strip()}"


def _continued(sentence: str) -> str:
    """The sentence as it reads after other words."""
    return sentence[:1].lower() + sentence[1:] if sentence[1:2].islower() else sentence


def _inserted(sentence: str | None, kind: str, same: bool, reword: bool, rng: random.Random) -> tuple[str, str]:
    if kind not in _templates()["phrase"]:
        sentence = None
    template = rng.choice(_templates()["phrase" if sentence else "text"][kind])
    values, pending = [], not same
    for slot in _SLOT.findall(template):
        value, other = rng.sample(CONTRASTS[slot](rng), 2)
        values.append(_two_spellings(value, other if pending and slot == kind else value, rng))
        pending = pending and slot != kind
    wording = _worded(template, rng)
    a = _filled(wording, [first for first, _ in values])
    b = _filled(_worded(template, rng) if reword else wording, [second for _, second in values])
    if not sentence:
        return a, b
    if kind in _TRAILING:
        return f"{sentence} {a}", f"{sentence} {b}"
    in_front = rng.random() < 0.2
    return _attached(sentence, a, in_front), _attached(sentence, b, in_front != (reword and rng.random() < 0.25))


def _replaced(sentence: str, same: bool, rng: random.Random) -> tuple[str, str]:
    """The sentence, and the sentence with one of its values respelt or changed."""
    match = rng.choice(list(_VALUE.finditer(sentence)))
    if match[0].isdigit():
        number = int(match[0]) if same else near_number(int(match[0]), rng)
        value = rng.choice(whole_spellings(number)) if number < 1000 else str(number)
    else:
        others = [name for name in _SERIES[match[0].lower()] if name.lower() != match[0].lower()]
        value = match[0] if same else rng.choice(others)
    return sentence, sentence[: match.start()] + value + sentence[match.end() :]


def _swapped(sentence: str | None, same: bool, rng: random.Random) -> tuple[str, str]:
    """Two values that change places alone (different), or together with their phrases (the same)."""
    kind, templates = rng.choice(list(_templates()["swap phrase" if sentence else "swap"].items()))
    template = _worded(rng.choice(templates), rng)
    (first, first_again), (second, second_again) = (_two_spellings(v, v, rng) for v in CONTRASTS[kind](rng))
    # Phrases move in both classes, so that the order of the values alone tells nothing.
    moved = rng.random() < (0.75 if same else 0.3)
    values = [first_again, second_again] if same != moved else [second_again, first_again]
    a = _filled(_MOVABLE.sub(r"\1\2\3", template), [first, second])
    b = _filled(_MOVABLE.sub(r"\3\2\1" if moved else r"\1\2\3", template), values)
    return (_attached(sentence, a, False), _attached(sentence, b, False)) if sentence else (a, b)


def _reworded(text: str, rng: random.Random) -> str:
    """The text with a change of words that leaves its meaning alone."""
    if (matches := list(_REWORDABLE.finditer(text))) and rng.random() < 0.8:
        match = rng.choice(matches)
        words = _EQUIVALENT[match[0].lower()]
        return text[: match.start()] + (words if match.start() else words[0].upper() + words[1:]) + text[match.end() :]
    body, draw = text.rstrip(".?! "), rng.random()
    if draw < 0.35:
        return body if body != text else f"{text}{rng.choice('..!')}"
    if draw < 0.65:
        return rng.choice(_OPENERS) + _continued(text)
    return body + rng.choice(_CLOSERS) + text[len(body) :]


def _restyled(text: str, rng: random.Random) -> str:
    """The text in another case, unless its case carries a value, as that of "Mb" does."""
    restyled = rng.choice([text.lower(), text.lower(), text.upper()])
    return restyled if _reading(restyled) == _reading(text) else text
