"""A text's words, with each value in one spelling: "9am" and "9:00 a.m." agree, and "-250" and "250" do not."""

import unicodedata

from jaxgraph_sts.text.dates import DATE_RULES
from jaxgraph_sts.text.lazy import LazyPattern
from jaxgraph_sts.text.numerals import NUMBER_RULES
from jaxgraph_sts.text.operators import OPERATOR_RULES, spell_operators
from jaxgraph_sts.text.rules import Match, Rule, Rules
from jaxgraph_sts.text.spelling import spelt_out
from jaxgraph_sts.text.tokenizer import (
    CHARACTERS_A_WORD,
    MAX_TEXT_WORDS,
    matched_words,
    plain_chunk_words,
    plain_words,
    split_words,
    words_of,
)
from jaxgraph_sts.text.units import MONEY_RULE, UNIT_RULES, split_unit

# Each rule reads what those before it wrote.
RULES = (
    Rule(r"v(\d+(?:\.\d+)*+)", "version {}", digit=True),
    Rule(r"(\d[\d.]*+(?:x\d[\d.]*+)++)([a-z]*)", lambda m: m[1].lower().replace("x", " x ") + m[2], digit=True),
    Rule(r"(\d+(?:[.,]\d+)*+)([a-zμ]+)", split_unit, digit=True),
    *NUMBER_RULES,
    MONEY_RULE,
    *DATE_RULES,
    *OPERATOR_RULES,
    *UNIT_RULES,
)
REWRITING = Rules(RULES)
# Most texts have only these characters and none of these words, and so need no rule.
_UNUSUAL = LazyPattern(r"[^A-Za-z ,.?!'\";:()-]")
_INNER_MARK = LazyPattern(r"[-.](?:(?<=\.)[a-z]{2}|(?<=[A-FO]-)|(?<=-)[LR][RSC]B-)")
_RESPELT = frozenset(["''", *(f"{n}{mark}{t}" for n in "nN" for mark in ("", "'") for t in "tT")])
_CUES = _RESPELT | frozenset(
    form for each in RULES if not each.needs_digit for cue in each.cues for form in (cue, cue.title(), cue.upper())
)

# Words that the tokenizer would cut up wait behind this private-use character.
_HELD = "\ue000"
_TAIL = r"""(?:[.,;:!?')\]]{0,3}+[^\s<>"“”.,;:!?'’)\]])*+"""
_UNBROKEN = LazyPattern(
    rf"""(?x)(?<![\w@./\\#&-])(?:
      (?:(?:https?://(?:www\.)?|www\.)(?=\w)|(?=[\w-]{{1,63}}(?:\.[\w-]{{1,63}}){{0,4}}\.[a-z]{{2,6}}/))
        (?P<url>[\w-]++(?:\.[\w-]++)++{_TAIL})
    | (?P<host>(?:[\w-]{{1,63}}\.){{1,4}}(?:com|org|net|edu|gov|io|co|uk|de|fr|ca|au|ai|app|dev|info)(?![\w@-]|\.\w))
    | (?:~|\.\.?)?/[a-z_.][\w.-]*+/{_TAIL} | (?:~|\.\.?)/\w{_TAIL} | (?i:[a-z]):\\{_TAIL}
    | \#[A-Za-z]\w++
    | (?!US)[A-Z]{{1,3}}\$\d++(?:[.,]\d++)*+
    )"""
)
_HAS_UNBROKEN = LazyPattern(r"[/\\#]|\.[a-z]{2}|[A-Z]\$")
_DECORATIONS = LazyPattern(r"[\ufe0e\ufe0f\u20e3]|(?<=\S)\p{Emoji_Modifier}")
_STARS = LazyPattern(r"[⭐★](?: ?[⭐★☆])*+")
_COMPATIBLE = LazyPattern(r"[\uff01-\uff5e℃℉µ\u3380-\u33df]")
_FRACTIONS = {ord(sign): " " + unicodedata.normalize("NFKC", sign).replace("⁄", "/") + " " for sign in "½¼¾⅓⅔⅛"}
_PLAIN_SIGNS = str.maketrans({"−": "-", "–": "-", "‐": "-", "‑": "-", "º": "°", _HELD: "\ufffd"}) | _FRACTIONS
IN_CONTEXT = " "
_READS_NEIGHBOURS = LazyPattern(r"[<>=⭐★☆]|^(?!n't$)[nN]['’´ʼ`]?[tT](?![A-Za-z])")


def canonical_words(text: str) -> tuple[str, ...]:
    """The words of `text`, with negations spelt out and each value in one spelling. Other words keep their case.

    >>> canonical_words("Take 2.50mg at 9:00pm")
    ('Take', '2.5', 'milligrams', 'at', '9', 'p.m.')
    """
    if (plain := plain_words(text)) or not (_UNUSUAL.search(text) or _INNER_MARK.search(text)):
        plain = plain or split_words(text)
        return plain if _CUES.isdisjoint(plain) else tuple(REWRITING.rewrite(spelt_out(plain)))
    if not (text.isascii() and text.isprintable()):
        text = _plain_characters(text)
    held: list[str] = []

    def hold(match: Match) -> str:
        held.append(match["url"].rstrip("/") if match["url"] else match[0])
        return f" {_HELD} "

    if _HAS_UNBROKEN.search(text):
        text = _UNBROKEN.sub(hold, text)
    words = REWRITING.rewrite(spelt_out(split_words(spell_operators(text))))
    waiting = iter(held)
    return tuple([next(waiting) if word == _HELD else word for word in words] if held else words)


def canonical_words_of(text: str) -> tuple[str, ...]:
    """As `words_of`, with each value in one spelling. A text that this would carry past the limit stays as typed."""
    if len(text) > MAX_TEXT_WORDS and len(typed := words_of(text)) == MAX_TEXT_WORDS:
        return typed
    words = canonical_words(text[: CHARACTERS_A_WORD * MAX_TEXT_WORDS])
    return words if len(words) <= MAX_TEXT_WORDS else words_of(text)


def words_of_chunk(following: str, chunk: str) -> tuple[str, ...]:
    """The words between two spaces as the rules get them, or `IN_CONTEXT` if their neighbours could change them."""
    if not chunk:
        return (IN_CONTEXT,)
    if chunk.isascii() and (words := plain_chunk_words(following, chunk)):
        return words
    is_changed = not chunk.isascii() and _plain_characters(f"x {chunk}") != f"x {chunk}"
    is_held = (_HAS_UNBROKEN.search(chunk) or "www." in chunk) and _UNBROKEN.search(chunk)
    if is_changed or is_held or not chunk.isprintable() or _READS_NEIGHBOURS.search(chunk):
        return (IN_CONTEXT,)
    spaced = spell_operators(text := chunk + following)
    split = matched_words(text) if spaced == text else split_words(spaced)
    words = tuple(spelt_out(split)[: -1 if following else None])
    # In mixed case, a cue counts only beside a digit or a sign.
    return words if all(word in _CUES or word.lower() not in _CUES for word in words) else (IN_CONTEXT,)


def _plain_characters(text: str) -> str:
    text = _DECORATIONS.sub("", " ".join(split_words(text, pretokenized=True))) or text
    text = _COMPATIBLE.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text.translate(_PLAIN_SIGNS))
    return _STARS.sub(lambda match: f" {match[0].count('⭐') + match[0].count('★')} stars ", text)
