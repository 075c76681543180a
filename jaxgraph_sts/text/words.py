"""The words of a text that has been checked against the limit."""

from jaxgraph_sts.text.tokenizer import CHARACTERS_A_WORD, split_words
from jaxgraph_sts.text.values import canonical_words

MAX_TEXT_WORDS = 3000
"""The most words that a text may have. Punctuation marks count as words."""


def words_of(text: str) -> tuple[str, ...]:
    """The text's words, cut at `MAX_TEXT_WORDS`. A checked text is longer only if its user asked for the cut."""
    return split_words(text[: CHARACTERS_A_WORD * MAX_TEXT_WORDS])[:MAX_TEXT_WORDS]


def is_cut(text: str) -> bool:
    """Whether `words_of` leaves some of the text out."""
    if len(text) <= MAX_TEXT_WORDS:
        return False
    return len(text) > CHARACTERS_A_WORD * MAX_TEXT_WORDS or len(split_words(text)) > MAX_TEXT_WORDS


def canonical_words_of(text: str) -> tuple[str, ...]:
    """As `words_of`, with each value in one spelling. A text that this would carry past the limit stays as typed."""
    if len(text) > MAX_TEXT_WORDS and len(typed := words_of(text)) == MAX_TEXT_WORDS:
        return typed
    words = canonical_words(text[: CHARACTERS_A_WORD * MAX_TEXT_WORDS])
    return words if len(words) <= MAX_TEXT_WORDS else words_of(text)
