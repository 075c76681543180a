"""What the model cannot read, and two equivalent texts must therefore share: `spans`, and other `languages`."""

from collections import Counter
from collections.abc import Callable

from jaxgraph_sts.text.languages import CLOSING_MARKS, STOP_WORDS, foreign_parts_differ, lower_case, prose_tokens
from jaxgraph_sts.text.lazy import LazyPattern, memoized
from jaxgraph_sts.text.spans import Part, is_ordinary, is_ordinary_chunk, parts_of
from jaxgraph_sts.text.tokenizer import SURROGATES
from jaxgraph_sts.text.values import canonical_words

_UNIT_SYMBOL = LazyPattern(r"(?<=\d) ?([A-Z]{1,2})\b")
_SHORT_FIRST_WORD = LazyPattern(r"(?:[AEOU]|[A-Z][a-z]) [^\W\d]|[A-Z] ' [^\W\d]{2}")
_FACTORIAL = LazyPattern(r"(?:[\d)]|\b[a-z]) !")
_CLOSING = f"{CLOSING_MARKS} "
_DECIMAL = LazyPattern(r"(?<![\w.])\d++\.\d++(?!\.?\w)")
_ONE_OPERATION, _RANGE = LazyPattern(r"[\w.]++ ?[^\w\s]{1,2} ?-?[\w.]++"), LazyPattern(r"\d[-/]\d")
_OPERATORS = str.maketrans({"×": "*", "÷": "/", "−": "-", "≤": "<=", "≥": ">=", "≠": "!=", " ": ""})
_NOT_LETTERS = bytes(x for x in range(128) if not chr(x).isalpha())
_EMOTICON = LazyPattern(r"[:;=][-']?([()DP/|])(?!\S)")
_ACRONYM = LazyPattern(r"[A-Z]{2,3}\b")
_WORD_EDGE = LazyPattern(r"(\w++)")


def normal_form(text: str) -> str:
    """A form that two texts share only if they are the same request. An empty one says nothing.

    >>> normal_form("What is  s[:2] in Python?") == normal_form("what is s[:2] in python")
    True
    """
    form = " ".join(map(_ordinary_form, text.split()))
    if "\n" in form or "\n" in text or text.isupper():
        is_in_capitals = text.isupper() and " " in text
        is_shouted = is_in_capitals and any(len(x) > 3 and x.isalpha() and x.isupper() for x in text.split())
        form = " ".join(filter(None, (_form_of(part, is_shouted) for part in parts_of(text))))
    if form[:1].isupper() and _SHORT_FIRST_WORD.match(form):  # Its capital only starts the sentence.
        form = lower_case(form[0]) + form[1:]
    if form[-2:] == " ;" and "ά" <= form[-3:-2].lower() <= "ώ":  # The Greek question mark.
        form = form[:-2]
    stem = form.rstrip(_CLOSING)
    return f"{stem} !" if form[-1:] == "!" and _FACTORIAL.match(form, max(len(stem) - 1, 0)) else stem


def have_one_form(a: str, b: str) -> bool:
    """Whether two texts have the same `normal_form`, and it says something."""
    if a.isascii() and b.isascii() and "{" not in a and "\\" not in a + b and _letters(a) != _letters(b):
        return False  # Most pairs end here. Only JSON can change the letters, or their order.
    return normal_form(a) == normal_form(b) != ""


def spans_differ(a: str, b: str) -> bool:
    """Whether the texts differ in something that the model cannot read.

    >>> spans_differ("What does ls -d do?", "Explain `ls -d`"), spans_differ("What does ls -d do?", "Explain ls -D")
    (False, True)
    """
    if is_ordinary(f"{a} {b}"):
        differ = foreign_parts_differ(a, b)
    else:
        first, second = parts_of(a), parts_of(b)
        differ = _lacks_span(first, second) or _lacks_span(second, first) or _zeros_differ(a, b)
        differ = differ or foreign_parts_differ(_without_blocks(first), _without_blocks(second))
    differ = differ or _factorials_differ(a, b) or _acronym_is_a_word(a, b) or _acronym_is_a_word(b, a)
    differ = differ or _emoticons_differ(a, b)
    return differ and not have_one_form(a, b)


@memoized
def _ordinary_form(chunk: str) -> str:
    """The normal form of an ordinary chunk, or a line break for any other."""
    return _uncased(chunk) if is_ordinary_chunk(chunk) else "\n"


def _form_of(part: Part, is_shouted: bool) -> str:
    if part.kind != "prose":  # In prose a space follows each mark, so nothing there looks like this.
        return f"#{part.text.lower() if part.kind == 'name' else part.text!r}"
    text = part.text
    if is_shouted:  # Capitals tell nothing here, but "5 MW" is still not "5 mW".
        text = " ".join(x if i % 2 else lower_case(x) for i, x in enumerate(_UNIT_SYMBOL.split(text)))
    return " ".join(filter(None, map(_uncased, text.split())))


@memoized
def _uncased(chunk: str) -> str:
    """The tokens of a chunk of prose, in lower case unless their case may mean something: "US", "mW", "Mb", "X"."""
    return " ".join(lower_case(word) if _is_caseless(word) else word for word in prose_tokens(chunk))


def _is_caseless(word: str) -> bool:
    if not word.isascii():
        is_symbol = "Α" <= word <= "Ω" and len(word) == 1
        return word.isalpha() and (len(word) > 3 or word.istitle()) and not is_symbol
    is_short_word = word.lower() in STOP_WORDS or word in ("Hi", "No", "Go", "Up", "Am", "As")
    return word.isalpha() and word.istitle() and word != "A" and (len(word) > 2 or is_short_word)


def _lacks_span(parts: tuple[Part, ...], other: tuple[Part, ...]) -> bool:
    """Whether the other text lacks one of the spans, or has them in another order. It need not have marked them."""
    text = "".join(part.text for part in other)
    in_symbols = any(part.kind == "formula" for part in other) or _RANGE.search(text)
    spans: dict[Callable[[str], str], list[str]] = {}
    seen = set()
    for part in parts:
        # The model reads "2 + 2" as "two plus two", and prose may mention one thing twice.
        is_read = part.kind == "formula" and not in_symbols and _ONE_OPERATION.fullmatch(part.text)
        if not (part.kind == "prose" or is_read or (part.kind != "block" and part in seen)):
            spans.setdefault(_FORMS[part.kind], []).append(part.text)
        seen.add(part)
    for form, some in spans.items():
        whole, place = form(text), 0
        for span in map(form, some):
            if (place := whole.find(span, place)) < 0:
                return True
            place += len(span.rstrip("\0"))
    return False


def _exact(text: str) -> str:
    """The text with both edges of each word marked, so that a span is never found inside a word."""
    return "\0".join(_WORD_EDGE.split(text))


_FORMS: dict[str, Callable[[str], str]] = {
    "block": _exact,
    "code": _exact,
    "name": lambda text: _exact(text.lower()),
    "formula": lambda text: _exact(text).translate(_OPERATORS),
}


def _letters(text: str) -> bytes:
    return text.encode().lower().translate(None, _NOT_LETTERS)


def _emoticons_differ(a: str, b: str) -> bool:
    """Whether both texts have an emoticon, with another mouth. To the network it is only marks."""
    return bool((first := _EMOTICON.findall(a)) and (second := _EMOTICON.findall(b)) and first != second)


def _factorials_differ(a: str, b: str) -> bool:
    return "!" in (a.rstrip()[-1:], b.rstrip()[-1:]) and normal_form(a).endswith(" !") != normal_form(b).endswith(" !")


def _acronym_is_a_word(text: str, other: str) -> bool:
    """Whether "IT" or "WHO" is "it" or "who" in the other text, and both texts use letter case."""
    acronyms = {*_ACRONYM.findall(text)}
    if not acronyms or text.isupper() or other.islower():
        return False
    words, others = (Counter(_WORD_EDGE.findall(x)) for x in (text, other))
    lower = {x.lower() for x in acronyms if words[x] > others[x]} & (STOP_WORDS | {"us"})
    return any(others[word] > words[word] for word in lower)


def _zeros_differ(a: str, b: str) -> bool:
    """Whether a number differs only in its last zeros, as versions may. Those of a price or a measure do not count."""

    def differ(first: str, second: str) -> bool:
        left, right = set(_DECIMAL.findall(first)), set(_DECIMAL.findall(second))
        return not {x.rstrip("0") for x in left - right}.isdisjoint(x.rstrip("0") for x in right - left)

    return differ(a, b) and differ(*(" ".join(canonical_words(SURROGATES.sub(" ", text))) for text in (a, b)))


def _without_blocks(parts: tuple[Part, ...]) -> str:
    return "".join("\n" if kind == "block" else text for kind, text in parts)
