"""The bundled list of English words, which `python -m tools.matcher.lexicon` builds.

Each line of the file is a level, a kind ("word" or "name") and the lower-case words that have both. A word's level is
the number of bits in its count in about ten million words of text: 0 if it never occurs, 4 from 8 times to 15.
"""

import gzip
from dataclasses import dataclass
from functools import cache
from pathlib import Path

LEXICON_PATH = Path(__file__).parent.parent / "assets" / "lexicon.txt.gz"


@dataclass(frozen=True)
class Lexicon:
    """The known English words in lower case, and how common each is."""

    words: frozenset[str]
    """Every word, names included."""
    names: frozenset[str]
    """The words that are nearly always written with a capital."""
    levels: dict[str, int]
    """Each word's frequency level, if that is above 0."""


@cache
def lexicon() -> Lexicon:
    """The bundled lexicon, which is read once."""
    words, names, levels = [], [], {}
    for line in gzip.decompress(LEXICON_PATH.read_bytes()).decode().splitlines():
        level, kind, *members = line.split()
        words += members
        if kind == "name":
            names += members
        if level != "0":
            levels.update(dict.fromkeys(members, int(level)))
    return Lexicon(frozenset(words), frozenset(names), levels)
