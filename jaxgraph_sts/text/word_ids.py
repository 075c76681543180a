"""Texts as numbers in one array, so that NumPy can do for each word what Python would."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, compress, count, pairwise
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from jaxgraph_sts.ragged import runs

if TYPE_CHECKING:  # Importing it would slow the start.
    from jaxtyping import Bool, Int

Item = TypeVar("Item")


class WordIds(Sequence[tuple[str, ...]]):
    """Texts that stand end to end in `ids`, as places in a `vocabulary` of their own. An item is a text's words."""

    def __init__(
        self, vocabulary: list[str], ids: Int[np.ndarray, " words"], lengths: Int[np.ndarray, " texts"]
    ) -> None:
        self.vocabulary, self.ids, self.lengths, self.starts = vocabulary, ids, lengths, lengths.cumsum() - lengths

    @classmethod
    def of(cls, texts: Sequence[Sequence[str]]) -> WordIds:
        """The texts, numbered."""
        if isinstance(texts, WordIds):
            return texts
        return cls(*numbered(chain.from_iterable(texts)), mapped(len, texts, int))

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, text: Any) -> Any:
        start = self.starts.item(text)
        return tuple(map(self.vocabulary.__getitem__, self.ids[start : start + self.lengths.item(text)].tolist()))

    def __iter__(self) -> Iterator[tuple[str, ...]]:
        return map(tuple, self.lists(np.arange(len(self))))

    def lists(self, texts: Int[np.ndarray, " chosen"]) -> list[list[str]]:
        """The words of the chosen texts."""
        words = np.array(self.vocabulary, object)[self.ids[runs(self.starts[texts], self.lengths[texts])]].tolist()
        return [words[start:end] for start, end in pairwise([0, *self.lengths[texts].cumsum().tolist()])]

    def followed_by(self, texts: Sequence[Sequence[str]]) -> WordIds:
        """These texts and then those. A word of both is in the vocabulary twice, so equal words may differ in id."""
        more = WordIds.of(texts)
        ids = np.concatenate([self.ids, more.ids + len(self.vocabulary)])
        return WordIds(self.vocabulary + more.vocabulary, ids, np.concatenate([self.lengths, more.lengths]))

    def take(self, texts: Int[np.ndarray, " chosen"]) -> WordIds:
        """The chosen texts, with only their words in the vocabulary."""
        ids, used = self.ids[runs(self.starts[texts], self.lengths[texts])], np.zeros(len(self.vocabulary), bool)
        used[ids] = True
        return WordIds([*compress(self.vocabulary, used.tolist())], (used.cumsum() - 1)[ids], self.lengths[texts])

    def have(self, marked: Bool[np.ndarray, " vocabulary"]) -> Bool[np.ndarray, " texts"]:
        """Whether each text has a word that is marked in the vocabulary."""
        # An empty text would get its successor's first word.
        return np.logical_or.reduceat(np.append(marked.take(self.ids), False), self.starts) & (self.lengths > 0)


def mapped(function: Callable[[Any], Any], items: Sequence[Any], dtype: Any = bool) -> np.ndarray:
    """The function's value for each item, as an array."""
    return np.fromiter(map(function, items), dtype, len(items))


def numbered(items: Iterable[Item]) -> tuple[list[Item], Int[np.ndarray, " items"]]:
    """The distinct items in the order of their first use, and each item's place among them."""
    numbers = defaultdict[Item, int](count().__next__)
    places = np.fromiter(map(numbers.__getitem__, items), int)
    return [*numbers], places
