"""One spelling for the tokens that raw text and treebanks write in several ways."""

import re
import unicodedata
from collections.abc import Sequence

PENN_ESCAPES = {"(": "-LRB-", ")": "-RRB-", "[": "-LSB-", "]": "-RSB-", "{": "-LCB-", "}": "-RCB-"}
PENN_BRACKETS = {escape: bracket for bracket, escape in PENN_ESCAPES.items()}
_PLAIN = PENN_BRACKETS | {"''": '"', "…": "...", "–": "-", "—": "--", "n't": "not", "N'T": "NOT"}
_STRAIGHT_QUOTES = str.maketrans("‘’´ʼ`“”„", "'''''\"\"\"")
_STEMS = {"ca": "can", "wo": "will", "sha": "shall", "ai": "is"}
# Most texts have none of these, and so need no look at each word.
_RESPELT = re.compile(r"`|''|B-| [nN][oO']?[tT]\b|^[nN]'[tT]")

_SHAPES = re.compile(r"(a+)|(Aa+)|(A)|(A+)|([aA]+)|(0{4})|(0+)|([0.]*0[0.]*)|(.*0.*)|(A.*)|(.*[aA].*)|(.*)")
SHAPE_COUNT = _SHAPES.groups


def plain_spelling(word: str) -> str:
    if not word.isascii() or "`" in word:
        word = unicodedata.normalize("NFC", word).translate(_STRAIGHT_QUOTES)
    return _PLAIN.get(word, word)


def spelt_out(words: Sequence[str]) -> list[str]:
    """Negations as whole words: an encoder has never seen the "ca" of "ca n't"."""
    if (joined := " ".join(words)).isascii() and not _RESPELT.search(joined):
        return list(words)
    plain = ["not" if word.lower() == "nt" and index else plain_spelling(word) for index, word in enumerate(words)]
    following = [*plain[1:], ""]
    return [
        _STEMS.get(word.lower(), word) if after.lower() == "not" else word
        for word, after in zip(plain, following, strict=False)
    ]


def _kind(sign: str) -> str:
    return "A" if sign.isupper() else "a" if sign.isalpha() else "0" if sign.isdigit() else "."


_ASCII_KINDS = {code: _kind(chr(code)) for code in range(128)}


def shape_of(word: str) -> int:
    """The word's pattern of capitals, digits and marks, which uncased word pieces do not show."""
    match = _SHAPES.fullmatch(word.translate(_ASCII_KINDS) if word.isascii() else "".join(map(_kind, word)))
    assert match and match.lastindex  # The last alternative takes anything.
    return match.lastindex - 1
