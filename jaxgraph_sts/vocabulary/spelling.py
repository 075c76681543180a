"""One spelling for the tokens that raw text and treebanks write in several ways."""

import re
from collections.abc import Sequence

PENN_ESCAPES = {"(": "-LRB-", ")": "-RRB-", "[": "-LSB-", "]": "-RSB-", "{": "-LCB-", "}": "-RCB-"}
PENN_BRACKETS = {escape: bracket for bracket, escape in PENN_ESCAPES.items()}
_PLAIN = PENN_BRACKETS | {"''": '"', "…": "...", "–": "-", "—": "--", "n't": "not", "N'T": "NOT"}
_STRAIGHT_QUOTES = str.maketrans("‘’´ʼ`“”„", "'''''\"\"\"")
_STEMS = {"ca": "can", "wo": "will", "sha": "shall", "ai": "is"}

_SHAPES = re.compile(r"(a+)|(Aa+)|(A)|(A+)|([aA]+)|(0{4})|(0+)|([0.]*0[0.]*)|(.*0.*)|(A.*)|(.*[aA].*)|(.*)")
SHAPE_COUNT = _SHAPES.groups


def plain_spelling(word: str) -> str:
    word = word.translate(_STRAIGHT_QUOTES)
    return _PLAIN.get(word, word)


def spelt_out(words: Sequence[str]) -> list[str]:
    """Negations as whole words: an encoder has never seen the "ca" of "ca n't"."""
    plain = ["not" if word.lower() == "nt" and index else plain_spelling(word) for index, word in enumerate(words)]
    following = [*plain[1:], ""]
    return [
        _STEMS.get(word.lower(), word) if after.lower() == "not" else word
        for word, after in zip(plain, following, strict=False)
    ]


def shape_of(word: str) -> int:
    """The word's pattern of capitals, digits and marks, which uncased word pieces do not show."""
    pattern = "".join("A" if c.isupper() else "a" if c.isalpha() else "0" if c.isdigit() else "." for c in word)
    match = _SHAPES.fullmatch(pattern)
    assert match and match.lastindex  # The last alternative takes anything.
    return match.lastindex - 1
