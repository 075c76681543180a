"""One spelling for the tokens that raw text and treebanks write in several ways."""

import re

PENN_ESCAPES = {"(": "-LRB-", ")": "-RRB-", "[": "-LSB-", "]": "-RSB-", "{": "-LCB-", "}": "-RCB-"}
_PLAIN = {escape: bracket for bracket, escape in PENN_ESCAPES.items()}
_PLAIN |= {"``": '"', "''": '"', "`": "'", "…": "...", "–": "-", "—": "--", "n't": "not", "N'T": "NOT"}
_STRAIGHT_QUOTES = str.maketrans("‘’´“”„", "'''\"\"\"")

_SHAPES = re.compile(r"(a+)|(Aa+)|(A)|(A+)|([aA]+)|(0{4})|(0+)|([0.]*0[0.]*)|(.*0.*)|(A.*)|(.*[aA].*)|(.*)")
SHAPE_COUNT = _SHAPES.groups


def plain_spelling(word: str) -> str:
    word = word.translate(_STRAIGHT_QUOTES)
    return _PLAIN.get(word, word)


def shape_of(word: str) -> int:
    """The word's pattern of capitals, digits and marks, which uncased word pieces do not show."""
    pattern = "".join("A" if c.isupper() else "a" if c.isalpha() else "0" if c.isdigit() else "." for c in word)
    match = _SHAPES.fullmatch(pattern)
    assert match and match.lastindex  # The last alternative takes anything.
    return match.lastindex - 1
