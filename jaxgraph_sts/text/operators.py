"""One spelling for signs, operators and comparisons."""

from jaxgraph_sts.text.lazy import LazyPattern
from jaxgraph_sts.text.rules import NUMBER, Match, Rule, table_of, word_before

_WORDS = table_of("""at least: >= ≥; at most: <= ≤; not equals: != <> ≠; more than: >; less than: <; equals: = ==;
    times: * ×; divided by: ÷; plus: +; minus: -; plus or minus: ± +/-""")
_BEFORE_SIGN = frozenset("is was are were be of to at from than equals plus times by about ( [".split())
_BEFORE_MINUS = frozenset(") x y z n or a b ab o".split())
_BEFORE_NUMBER = frozenset("mid top pre post under over sub type phase stage class grade level tier step".split())
# What only the spaces in raw text can tell.
_SPACED = LazyPattern(
    r"""(?x)(?P<sign>(?<![^\s(\[{=:,<>~*/$€£"'])-(?=[$€£]?\.?\d))
    | (?P<grade>(?<=\b[A-FO])[+-](?![\w+-])|(?<=\bAB)[+-](?![\w+-]))
    | (?P<tag><[/ ]{0,3}[A-Za-z]\w*+[/ ]{0,3}>)
    | (?P<operator>[≥≤≠×÷±] | \+/- | (?<![-=<>!])(?:[<>!=]=|<>|=(?![()]|[DP]\b)|[<>](?=\ ?[-$€£]?\ ?\d)
        | (?:(?<=[\w)])|(?<=[\w)]\ ))[<>](?=\ ?[\w(]))(?![=<>]))
    | \b(?P<prefix>[A-Za-z]{2,5}|[A-Z])-(?=\d)"""
)
_SIGN = LazyPattern("[-+<>=≥≤≠×÷±]")


def _spaced(match: Match) -> str:
    if prefix := match["prefix"]:
        return f"{prefix} " if prefix.lower() in _BEFORE_NUMBER else prefix
    return match["tag"] or f" {'negative' if match['sign'] else _WORDS[match[0]]} "


def spell_operators(text: str) -> str:
    """Raw text with words for the signs that tokenising would make ambiguous, and codes without their hyphen."""
    return _SPACED.sub(_spaced, text) if _SIGN.search(text) else text


def _signed(match: Match) -> str | None:
    sign, before = match[1].lower(), word_before(match)
    is_operator = sign == "minus" and (before[-1:].isdigit() or before in _BEFORE_MINUS)
    return None if is_operator or (sign == "-" and before not in _BEFORE_SIGN) else f"-{match[2]}"


OPERATOR_RULES = (
    Rule(r"(-|minus|negative) (\d+(?:[.,/]\d+)*+)", _signed, ["-", "minus", "negative"], digit=True),
    Rule(r"\+", "plus", ["+"]),
    Rule(rf"({NUMBER}|[a-z)]) \*(?= (?:{NUMBER}|[a-z(]) )", "{} times", ["*"]),
    Rule(rf"({NUMBER}) x(?= {NUMBER} )", "{} times", ["x"], digit=True),
    Rule(rf"({NUMBER}) /(?= {NUMBER} )", "{} divided by", ["/"], digit=True),
    Rule(r"(?:greater|more) than or equal to", "at least", ["equal"]),
    Rule(r"(?:less|fewer) than or equal to", "at most", ["equal"]),
)
