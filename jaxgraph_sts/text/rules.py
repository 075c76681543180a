"""Rewriting rules over a line of words that has one space before and after each word."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from jaxgraph_sts.text.lazy import LazyPattern

Match = re.Match[str]
NUMBER = r"-?\d+(?:[.,/]\d+)*+"
_DIGIT = LazyPattern("[0-9]")
_DIGIT_IN_WORD = LazyPattern("[0-9](?:[^0-9 ]|(?<=[^0-9 ].))")


class Rule:
    """A pattern of whole words in any case, and a template or a function for what replaces it. None changes nothing.

    A line tries it only if it has a digit where `digit` asks for one, and one of the lower-case `cues`. With no cues,
    it needs a word that holds both a digit and something else.
    """

    def __init__(
        self, source: str, words: str | Callable[[Match], str | None], cues: Iterable[str] = (), *, digit: bool = False
    ) -> None:
        self.pattern, self._words = LazyPattern(f"(?ai) (?:{source})(?= )"), words
        self.cues, self.needs_digit = frozenset(cues), digit

    def replacement(self, match: Match) -> str:
        words = self._words.format(*match.groups("")) if isinstance(self._words, str) else self._words(match)
        return match[0] if words is None else f" {words}"


def any_of(words: Iterable[str]) -> str:
    """A pattern for any of the words, longest first."""
    return f"(?:{'|'.join(map(re.escape, sorted(words, key=lambda word: (-len(word), word))))})"


def table_of(entries: str) -> dict[str, str]:
    """Each spelling's full form, from entries like "full form: spelling spelling", parted by semicolons."""
    parts = (entry.split(":") for entry in entries.split(";"))
    return {spelling: full.strip() for full, spellings in parts for spelling in spellings.split()}


def word_before(match: Match) -> str:
    """The word before the match in lower case, or "" at the start of the line."""
    return match.string[match.string.rfind(" ", 0, match.start()) + 1 : match.start()].lower()


def word_after(match: Match) -> str:
    """The word after the match in lower case, or "" at the end of the line."""
    return match.string[match.end() + 1 : match.string.find(" ", match.end() + 1)].lower()


class Rules:
    """An ordered list of rules, indexed by their cues. A set of rules is an integer with a bit for each."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules, self._by_cue = rules, defaultdict[str, int](int)
        for place, rule in enumerate(rules):
            for cue in rule.cues or [""]:
                self._by_cue[cue] |= 1 << place
        self._need_no_digit = sum(1 << place for place, rule in enumerate(rules) if not rule.needs_digit)

    def rewrite(self, words: Sequence[str]) -> list[str]:
        """The words after each rule in turn."""
        due = self._due(line := f" {' '.join(words)} ")
        while due:
            rule = self._rules[(place := (due & -due).bit_length()) - 1]
            if (changed := rule.pattern.sub(rule.replacement, line)) != line:
                due = self._due(line := changed)
            due = due >> place << place
        return line.split()

    def _due(self, line: str) -> int:
        due = 0
        for cue in self._by_cue.keys() & line.lower().split():
            due |= self._by_cue[cue]
        if not _DIGIT.search(line):
            return due & self._need_no_digit
        return due | self._by_cue[""] if _DIGIT_IN_WORD.search(line) else due
