"""One spelling for the tokens that raw text and treebanks write in several ways."""

import re
import unicodedata
from collections.abc import Sequence

PENN_ESCAPES = {"(": "-LRB-", ")": "-RRB-", "[": "-LSB-", "]": "-RSB-", "{": "-LCB-", "}": "-RCB-"}
PENN_BRACKETS = {escape: bracket for bracket, escape in PENN_ESCAPES.items()}
_PLAIN = PENN_BRACKETS | {"''": '"', "…": "...", "–": "-", "—": "--", "n't": "not", "N'T": "NOT"}
_STRAIGHT_QUOTES = str.maketrans("‘’´ʼ`“”„", "'''''\"\"\"")
_STEMS = {"ca": "can", "wo": "will", "sha": "shall", "ai": "is"}
_NEGATED = {*_STEMS, *"do does did is are was were has have had could would should must need might".split()}
# Most texts have none of these, and so need no look at each word.
_RESPELT = re.compile(r"`|''|B-| [nN]'?[tT]\b|^[nN]'[tT]")

_SHAPES = re.compile(r"(a+)|(Aa+)|(A)|(A+)|([aA]+)|(0{4})|(0+)|([0.]*0[0.]*)|(.*0.*)|(A.*)|(.*[aA].*)|(.*)")
SHAPE_COUNT = _SHAPES.groups


def plain_spelling(word: str) -> str:
    """The word in NFC with plain quotes and dashes, a Penn escape as its bracket, and "n't" as "not"."""
    if not word.isascii() or "`" in word:
        word = unicodedata.normalize("NFC", word).translate(_STRAIGHT_QUOTES)
    return _PLAIN.get(word, word)


def spelt_out(words: Sequence[str]) -> list[str]:
    """The words in plain spelling, with negations as whole words: an encoder has never seen the "ca" of "ca n't"."""
    if (joined := " ".join(words)).isascii() and not _RESPELT.search(joined):
        return list(words)
    plain = [plain_spelling(word) for word in words]
    for place, word in enumerate(words):
        stem = words[place - 1] if place else ""
        if word[:1] in "nN" and _ends_contraction(stem, word):
            plain[place] = "NOT" if plain[place] == "NOT" else "not"
            if stem.lower() in _STEMS:
                plain[place - 1] = _STEMS[stem.lower()]
    return plain


def _ends_contraction(stem: str, word: str) -> bool:
    if word.lower() == "nt":  # "DONT" is a contraction, and "What is NT?" has none.
        return stem.lower() in _NEGATED and (word != "NT" or stem.isupper())
    return word.translate(_STRAIGHT_QUOTES).lower() == "n't"


def _kind(sign: str) -> str:
    return "A" if sign.isupper() else "a" if sign.isalpha() else "0" if sign.isdigit() else "."


def shape_of(word: str) -> int:
    """The id of the word's pattern of capitals, digits and marks, which uncased word pieces do not show."""
    match = _SHAPES.fullmatch("".join(map(_kind, word)))
    assert match and match.lastindex  # The last alternative takes anything.
    return match.lastindex - 1
