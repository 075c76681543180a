"""Rewriting rules over a line of words that has one space before and after each word."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

Match = re.Match[str]
NUMBER = r"-?\d+(?:[.,/]\d+)*+"
_DIGIT = re.compile("[0-9]")
_DIGIT_IN_WORD = re.compile("[0-9](?:[^0-9 ]|(?<=[^0-9 ].))")


class Rule(NamedTuple):
    """A pattern of whole words, and what replaces it."""

    pattern: re.Pattern[str]
    replace: Callable[[Match], str]
    cues: frozenset[str]
    """Lower-case words, one of which a line needs for the pattern to be tried.

    If there are none, it needs a word that holds both a digit and something else.
    """
    needs_digit: bool


def any_of(words: Iterable[str]) -> str:
    """A pattern for any of the words, longest first."""
    return f"(?:{'|'.join(map(re.escape, sorted(words, key=lambda word: (-len(word), word))))})"


def table_of(entries: str) -> dict[str, str]:
    """Each spelling's full form, from entries like "full form: spelling spelling", parted by semicolons."""
    parts = (entry.split(":") for entry in entries.split(";"))
    return {spelling: full.strip() for full, spellings in parts for spelling in spellings.split()}


def rule(
    pattern: str, replacement: str | Callable[[Match], str | None], cues: Iterable[str] = (), *, digit: bool = False
) -> Rule:
    """A rule that ignores case. `replacement` is a template, or a function that returns None to change nothing."""

    def replace(match: Match) -> str:
        words = replacement.format(*match.groups("")) if isinstance(replacement, str) else replacement(match)
        return match[0] if words is None else f" {words}"

    return Rule(re.compile(f" (?:{pattern})(?= )", re.ASCII | re.IGNORECASE), replace, frozenset(cues), digit)


def word_before(match: Match) -> str:
    """The word before the match, or "" at the start of the line."""
    return match.string[match.string.rfind(" ", 0, match.start()) + 1 : match.start()]


def word_after(match: Match) -> str:
    """The word after the match, or "" at the end of the line."""
    return match.string[match.end() + 1 : match.string.find(" ", match.end() + 1)]


class Rules:
    """An ordered list of rules, indexed by their cues so that a line tries only those that can match.

    A set of rules is an integer with a bit for each.
    """

    def __init__(self, rules: Sequence[Rule]) -> None:
        self.rules, self._by_cue = rules, defaultdict[str, int](int)
        for place, own in enumerate(rules):
            for cue in own.cues or [""]:
                self._by_cue[cue] |= 1 << place
        self._need_no_digit = sum(1 << place for place, own in enumerate(rules) if not own.needs_digit)

    def rewrite(self, words: Sequence[str]) -> list[str]:
        """The words after each rule in turn."""
        due = self._due(line := f" {' '.join(words)} ")
        while due:
            place = (due & -due).bit_length()
            pattern, replace, _, _ = self.rules[place - 1]
            if (changed := pattern.sub(replace, line)) != line:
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
