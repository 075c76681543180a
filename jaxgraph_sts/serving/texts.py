"""Holds a request's texts to the server's limit on words."""

from collections.abc import Callable
from typing import Literal

from jaxgraph_sts.text.tokenizer import CHARACTERS_A_WORD, Words, check_length, check_unicode, split_words, tokenize

Side = Literal["left", "right"]


def within_limit(text: str, limit: int, cut: Side | None, words_read: Callable[[str], Words]) -> str:
    """The text itself if it has at most `limit` words. A longer one is an error, or loses words on the side `cut`.

    `words_read` gives a text as the model reads it, in which a value can take more words than were typed.
    """
    check_unicode(text)
    if len(text) <= limit:
        return text
    if not cut:
        tokenize(text, limit=limit)
        check_length(words_read(text), limit)
        return text
    most = CHARACTERS_A_WORD * limit
    words = split_words(text[:most] if cut == "right" else text[-most:])
    if len(text) <= most and max(len(words), len(words_read(text))) <= limit:
        return text
    count = min(len(words), limit)
    while True:
        text = " ".join(words[:count] if cut == "right" else words[len(words) - count :])
        if len(text) <= most and len(words_read(text)) <= limit:
            return text
        count -= 1 + count // 20
