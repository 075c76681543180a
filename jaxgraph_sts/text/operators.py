"""One spelling for signs, operators and comparisons."""

import re

from jaxgraph_sts.text.rules import NUMBER, Match, rule, table_of, word_before

_WORDS = table_of("""at least: >= ≥; at most: <= ≤; not equals: != <> ≠; more than: >; less than: <; equals: = ==;
    times: * ×; divided by: ÷; plus: +; plus or minus: ± +/-""")
_BEFORE_SIGN = frozenset("is was are were be of to at from than equals plus times by about ( [".split())
_BEFORE_NUMBER = frozenset("mid top pre post under over sub type phase stage class grade level tier step".split())
# What only the spaces in raw text can tell.
_SPACED = re.compile(
    r"""(?P<sign>(?<![^\s(\[{=:,<>~*/$€£"'])-(?=[$€£]?\.?\d))
    | (?P<grade>(?<=\b[A-FO])[+-](?![\w+-])|(?<=\bAB)[+-](?![\w+-]))
    | (?P<tag><[/ ]{0,3}[A-Za-z]\w*+[/ ]{0,3}>)
    | (?P<heart>(?<!\S)(?<!\b\w\ )<3(?![\w.,]))
    | (?P<operator>[≥≤≠×÷±] | \+/- | (?<![-=<>!])(?:[<>!=]=|<>|=(?![()]|[DP]\b)|[<>](?=\ ?[-$€£]?\ ?\d)
        | (?:(?<=[\w)])|(?<=[\w)]\ ))[<>](?=\ ?[\w(]))(?![=<>]))
    | \b(?P<prefix>[A-Za-z]{2,5}|[A-Z])-(?=\d)""",
    re.VERBOSE,
)
_SIGN = re.compile("[-+<>=≥≤≠×÷±]")


def _spaced(match: Match) -> str:
    if match["sign"]:
        return " negative "
    if match["tag"] or match["heart"]:
        return match["tag"] or " ❤ "
    if match["grade"]:
        return " plus " if match[0] == "+" else " minus "
    if match["operator"]:
        return f" {_WORDS[match[0]]} "
    return f"{match['prefix']} " if match["prefix"].lower() in _BEFORE_NUMBER else match["prefix"]


def spell_operators(text: str) -> str:
    """Raw text with words for the signs that tokenising would make ambiguous, and codes without their hyphen."""
    return _SPACED.sub(_spaced, text) if _SIGN.search(text) else text


def _signed(match: Match) -> str | None:
    sign, number, before = match[1].lower(), match[2], word_before(match).lower()
    is_operand = before[-1:].isdigit() or before in (")", "x", "y", "z", "n")
    if sign == "minus" and is_operand:
        return f"- {number}"  # As "7-3" and "7 - 3" are, which cannot be told from a range.
    if (sign == "-" and before not in _BEFORE_SIGN) or (sign == "minus" and before in ("or", "a", "b", "ab", "o")):
        return None
    return f"-{number}"


_OPERAND = rf"(?:{NUMBER}|[a-z(])"
SIGN_RULE = rule(r"(-|minus|negative) (\d+(?:[.,/]\d+)*+)", _signed, ["-", "minus", "negative"], digit=True)
OPERATOR_RULES = (
    rule(r"&", "and", ["&"]),
    rule(r"\+", "plus", ["+"]),
    rule(r"%", "percent", ["%"]),
    rule(rf"({NUMBER}|[a-z)]) \*(?= {_OPERAND} )", "{} times", ["*"]),
    rule(rf"({NUMBER}) x(?= {NUMBER} )", "{} times", ["x"], digit=True),
    rule(r"multiplied by", "times", ["multiplied"]),
    rule(rf"({NUMBER}) /(?= {NUMBER} )", "{} divided by", ["/"], digit=True),
    rule(r"(?:greater|more) than or equal to", "at least", ["equal"]),
    rule(r"(?:less|fewer) than or equal to", "at most", ["equal"]),
    rule(r"(?:is not|does not) equal(?: to)?|not equal to", "not equals", ["equal"]),
    rule(r"(?:is )?equal to", "equals", ["equal"]),
    rule(
        rf"greater than|(?:higher|larger|bigger) than(?= {NUMBER} )",
        "more than",
        "greater higher larger bigger".split(),
    ),
    rule(rf"(?:fewer|lower|smaller) than(?= {NUMBER} )", "less than", ["than"], digit=True),
    rule(
        r"((?-i:[ABO]|AB)) (?:- )?(?:(positive|pos)|negative|neg)(?! (?!blood|donor|and|or)[a-z])",
        lambda m: f"{m[1]} {'plus' if m[2] else 'minus'}",
        "positive pos negative neg".split(),
    ),
)
