"""The bundled list of English words, which `python -m tools.matcher.lexicon` builds.

Each line of the file is a level, a kind ("word" or "name") and the lower-case words that have both. A word's level is
the number of bits in its count in about ten million words of text: 0 if it never occurs, 4 from 8 times to 15.
"""

import gzip
from functools import cache, cached_property
from pathlib import Path

LEXICON_PATH = Path(__file__).parent.parent / "assets" / "lexicon.txt.gz"
_COMMON_LEVEL = 5


class Lexicon:
    """The known English words in lower case. A plain sentence needs only the common ones, so the rest wait."""

    def __init__(self, text: str) -> None:
        self._lines = [(int(level), kind, words) for level, kind, words in (x.split(" ", 2) for x in text.splitlines())]
        self.common = {word for level, _, words in self._lines if level >= _COMMON_LEVEL for word in words.split()}

    def knows(self, word: str) -> bool:
        return word in self.common or word in self.levels

    @cached_property
    def levels(self) -> dict[str, int]:
        """Every word's level, names included."""
        return {word: level for level, _, words in self._lines for word in words.split()}

    @cached_property
    def names(self) -> set[str]:
        """The words that are nearly always written with a capital."""
        return {word for _, kind, words in self._lines if kind == "name" for word in words.split()}


@cache
def lexicon() -> Lexicon:
    """The bundled lexicon, which is read once."""
    return Lexicon(gzip.decompress(LEXICON_PATH.read_bytes()).decode())
