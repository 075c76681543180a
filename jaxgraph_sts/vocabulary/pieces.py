"""Words as word pieces."""

from collections.abc import Iterable

from tokenizers import Tokenizer

from jaxgraph_sts.vocabulary.spelling import plain_spelling


def pieces_by_word(tokenizer: Tokenizer, words: Iterable[str]) -> dict[str, list[int]]:
    """The piece ids of each distinct word. A word that the tokenizer would erase gets the unknown piece."""
    distinct = list(dict.fromkeys(words))
    encodings = tokenizer.encode_batch_fast([plain_spelling(word) for word in distinct], add_special_tokens=False)
    unknown = tokenizer.encode(tokenizer.model.unk_token, add_special_tokens=False).ids
    return {word: encoding.ids or unknown for word, encoding in zip(distinct, encodings, strict=True)}
