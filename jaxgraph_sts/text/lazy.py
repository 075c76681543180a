"""Patterns and answers about words that are worked out when they are first needed, and then kept."""

import re
from collections.abc import Callable
from importlib import import_module
from typing import Any, TypeVar

T = TypeVar("T")
_MOST_KEPT, _LONGEST_KEPT = 100_000, 40
_MEMOS: list[dict[str, Any]] = []


class LazyPattern:
    """A pattern that `re` compiles on first use, or `regex` if it names a Unicode property."""

    def __init__(self, source: str) -> None:
        self.pattern = source

    def __getattr__(self, name: str) -> Any:
        library = import_module("regex") if r"\p{" in self.pattern else re
        setattr(self, name, method := getattr(library.compile(self.pattern), name))
        return method


def memoized(function: Callable[[str], T]) -> Callable[[str], T]:
    """A function of one word, behind a bounded cache. No Python code runs for a word that it has met."""

    class Memo(dict[str, T]):
        def __missing__(self, word: str) -> T:
            answer = function(word)
            if len(self) >= _MOST_KEPT:
                self.clear()
            if len(word) <= _LONGEST_KEPT:
                self[word] = answer
            return answer

    _MEMOS.append(memo := Memo())
    return memo.__getitem__


def forget() -> None:
    """Empties the caches of `memoized`, so that a benchmark meets each word anew."""
    for memo in _MEMOS:
        memo.clear()
