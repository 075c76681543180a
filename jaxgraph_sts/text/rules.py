"""Rewriting rules over a line of words that has one space before and after each word."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import repeat

import numpy as np

from jaxgraph_sts.text.lazy import LazyPattern
from jaxgraph_sts.text.word_ids import WordIds, mapped

Match = re.Match[str]
NUMBER = r"-?\d+(?:[.,/]\d+)*+"
_DIGIT = LazyPattern("[0-9]")
_DIGIT_IN_WORD = LazyPattern("[0-9](?:[^0-9 ]|(?<=[^0-9 ].))")


class Rule:
    """A pattern of whole words in any case, and a template or a function for what replaces it. None changes nothing.

    A line tries it only if it has a digit where `digit` asks for one, and one of the lower-case `cues`. With no cues,
    it is about one word, which holds both a digit and something else. It cannot match a line without the word `needs`.
    """

    def __init__(
        self,
        source: str,
        words: str | Callable[[Match], str | None],
        cues: Iterable[str] = (),
        *,
        digit: bool = False,
        needs: str = "",
    ) -> None:
        self.pattern, self._words = LazyPattern(f"(?ai) (?:{source})(?= )"), words
        self.cues, self.needs_digit, self.needs = frozenset(cues), digit, needs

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
        self._rules, self._by_cue, self._needing = rules, defaultdict[str, int](int), defaultdict[str, int](int)
        for place, rule in enumerate(rules):
            for cue in rule.cues or [""]:
                self._by_cue[cue] |= 1 << place
            if rule.needs:
                self._needing[rule.needs] |= 1 << place
        self._uncued = [(place, rule) for place, rule in enumerate(rules) if not rule.cues]
        self._need_no_digit = sum(1 << place for place, rule in enumerate(rules) if not rule.needs_digit)

    def rewrite(self, words: Sequence[str], due: int | None = None) -> list[str]:
        """The words after each rule in turn. `due` is the text's item of `due_in`, if that is known."""
        line = f" {' '.join(words)} "
        due = self._due(line) if due is None else due
        while due:
            rule = self._rules[(place := (due & -due).bit_length()) - 1]
            if (changed := rule.pattern.sub(rule.replacement, line)) != line:
                due = self._due(line := changed)
            due = due >> place << place
        return line.split()

    def due_in(self, texts: WordIds) -> np.ndarray:
        """For each text, the rules that have all they need there. Each text has a word."""
        lower = [*map(str.lower, texts.vocabulary)]
        cues = np.fromiter(map(self._by_cue.get, lower, repeat(0)), np.uint64, len(lower))
        has_digit = np.zeros(len(lower), bool)
        for place in np.flatnonzero(~mapped(str.isalpha, texts.vocabulary)).tolist():
            if _DIGIT.search(word := lower[place]):
                has_digit[place] = True
                cues[place] |= np.uint64(self._matching(word) if _DIGIT_IN_WORD.search(word) else 0)
        due = np.bitwise_or.reduceat(cues[texts.ids], texts.starts)
        due[~texts.have(has_digit)] &= np.uint64(self._need_no_digit)
        for word, rules in self._needing.items():
            due[~texts.have(mapped(word.__eq__, lower))] &= ~np.uint64(rules)
        return due

    def _matching(self, word: str) -> int:
        """The rules without a cue that match the word."""
        return sum(1 << place for place, rule in self._uncued if rule.pattern.match(f" {word} "))

    def _due(self, line: str) -> int:
        due = 0
        for cue in self._by_cue.keys() & line.lower().split():
            due |= self._by_cue[cue]
        if not _DIGIT.search(line):
            return due & self._need_no_digit
        return due | self._by_cue[""] if _DIGIT_IN_WORD.search(line) else due
