"""What candidates are found by: each text without the boilerplate of its collection."""

from collections.abc import Callable, Iterable, Sequence

from jaxgraph_sts.inference.matcher import Matcher
from jaxgraph_sts.text.shared import Boilerplate, may_have_segments
from jaxgraph_sts.text.tokenizer import Words


class StrippedTexts:
    """A collection's texts without their boilerplate. For a model that cannot see past it, they stay whole."""

    def __init__(self, matcher: Matcher) -> None:
        self._matcher, self._boilerplate = matcher, Boilerplate()

    def add(self, texts: Iterable[tuple[int, str]]) -> set[int]:
        """Takes keys with their texts, and returns the keys whose stripped text may have changed."""
        return self._each(self._boilerplate.add, texts)

    def remove(self, texts: Iterable[tuple[int, str]]) -> set[int]:
        """Forgets keys with their texts, and returns the keys whose stripped text may have changed."""
        return self._each(self._boilerplate.remove, texts)

    def words(self, text: str) -> tuple[Words, Words]:
        """All the words of a text, and those left without the boilerplate."""
        return self._with_stripped(text, self._matcher.engine.words(text))

    def all_words(self, texts: Sequence[str]) -> list[tuple[Words, Words]]:
        """`words` for many texts."""
        return [*map(self._with_stripped, texts, self._matcher.engine.all_words(texts))]

    def _with_stripped(self, text: str, words: Words) -> tuple[Words, Words]:
        return words, self._boilerplate.strip(words) if self._counts(text) else words

    def _counts(self, text: str) -> bool:
        return self._matcher.engine.sees_past_shared_text and may_have_segments(text)

    def _each(self, change: Callable[[int, Words], set[int]], texts: Iterable[tuple[int, str]]) -> set[int]:
        return {x for key, text in texts if self._counts(text) for x in change(key, self._matcher.engine.words(text))}
