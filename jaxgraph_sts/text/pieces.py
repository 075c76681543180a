"""Words as word pieces."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import cast

from tokenizers import Tokenizer

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.text.spelling import plain_spelling

Pieces = dict[str, list[int]]


def load_tokenizer(path: Path) -> Tokenizer:
    try:
        return Tokenizer.from_file(str(path))
    except Exception as error:  # The library raises nothing more specific.
        raise InputError(f"{path} is missing or damaged: {error}") from None


def save_tokenizer(tokenizer: Tokenizer, path: Path) -> None:
    # The library's own `save` reports a full disk as a bare `Exception`.
    path.write_bytes(tokenizer.to_str().encode())


def pieces_by_word(tokenizer: Tokenizer, words: Iterable[str]) -> Pieces:
    """The piece ids of each distinct word. A word that the tokenizer would erase gets the unknown piece."""
    pieces: Pieces = {}
    others = []
    for word in dict.fromkeys(words):
        is_plain = word.isascii() and (word.isalnum() or word in (".", ",", "?"))
        if is_plain and (whole := tokenizer.token_to_id(word)) is not None:
            pieces[word] = [whole]
        else:
            others.append(word)
    if not others:
        return pieces
    # As one sequence, since each call costs more than a word does.
    encoding = tokenizer.encode([*map(plain_spelling, others)], is_pretokenized=True, add_special_tokens=False)
    for place, piece in zip(cast(list[int], encoding.word_ids), encoding.ids, strict=True):
        pieces.setdefault(others[place], []).append(piece)
    unknown = cast(int, tokenizer.token_to_id(tokenizer.model.unk_token))
    return pieces | {word: [unknown] for word in others if word not in pieces}
