"""Checks what users pass to a matcher, all of it before any work starts."""

import warnings
from collections.abc import Iterable, Mapping, Set
from itertools import chain, filterfalse
from numbers import Real
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.io.labels import label_values, task_of
from jaxgraph_sts.io.sequences import listed
from jaxgraph_sts.text.tokenizer import (
    CHARACTERS_A_WORD,
    MAX_TEXT_WORDS,
    SURROGATES,
    check_unicode,
    split_words,
    tokenize,
)

_CALLER = 4
"""How far up the stack the user's own line is."""


def checked_pairs(pairs: Any, *, truncate: bool) -> list[tuple[str, str]]:
    """The user's pairs as a list of tuples, once each text is known to be usable."""
    if hasattr(pairs, "itertuples"):
        pairs = pairs.itertuples(index=False, name=None)
    elif hasattr(pairs, "itercolumns"):
        pairs = zip(*map(listed, pairs.itercolumns()), strict=True)
    if not is_sequence(pairs):
        raise InputError(f"pairs is {_kind(pairs)}: give a list of pairs, as in [(a, b)]")
    pairs, rows = listed(pairs), []
    if {*map(type, pairs)} <= {tuple, list} and {*map(len, pairs)} == {2} and _are_plain([*chain.from_iterable(pairs)]):
        return list(map(tuple, pairs))
    for index, pair in enumerate(pairs):
        if not is_sequence(pair):
            raise InputError(f"pairs[{index}] is {_kind(pair)}, not two texts: give a list of pairs, as in [(a, b)]")
        if len(row := tuple(listed(pair))) != 2:
            raise InputError(f"pairs[{index}] has {len(row)} items, not two texts")
        rows.append(row)
    places = (((index, side), text) for index, row in enumerate(rows) for side, text in enumerate(row))
    _check("pairs", places, truncate)
    return rows


def checked_texts(texts: Any, name: str, *, truncate: bool) -> list[str]:
    """The user's texts as a list, once each is known to be usable. Errors call the argument `name`."""
    if not is_sequence(texts):
        raise InputError(f"{name} is {_kind(texts)}: give a list of texts, as in [text]")
    rows = listed(texts)
    if not _are_plain(rows):
        _check(name, (((index,), text) for index, text in enumerate(rows)), truncate)
    return rows


def checked_text(text: Any, name: str, *, truncate: bool = False, limit: int = MAX_TEXT_WORDS) -> str:
    _check(name, [((), text)], truncate, limit)
    return text


def checked_sequence(items: Any, name: str, count: int | None) -> list[Any]:
    """The items as a list, which must have `count` of them unless that is None."""
    if not is_sequence(items):
        raise InputError(f"{name} is {_kind(items)}: give a list")
    rows = listed(items)
    if count is not None and len(rows) != count:
        raise InputError(f"{name} has {len(rows):,} items, where {count:,} are needed")
    return rows


def checked_labelled(
    pairs: Any, labels: Any, task: str | None, scale: tuple[float, float] | None, binary: str
) -> tuple[list[tuple[str, str]], Float[np.ndarray, " pairs"], str]:
    """The pairs, their labels as numbers, and the task. Unless one is named, yes and no mean `binary`."""
    if not (rows := checked_pairs(pairs, truncate=False)):
        raise InputError("there are no pairs")
    given = checked_sequence(labels, "labels", len(rows))
    task = task or ("similarity" if scale else task_of(given, binary))
    return rows, label_values(given, task, scale, "labels[{}]".format), task


def checked_threshold(threshold: Any) -> float:
    if isinstance(threshold, bool) or not (isinstance(threshold, Real) and 0 <= float(threshold) <= 1):
        raise InputError(f"the threshold must be from 0 to 1, not {threshold!r}")
    return float(threshold)


def _are_plain(texts: list[Any]) -> bool:
    """Whether all are short strings of valid Unicode, with no Python code run for each."""
    if {*map(type, texts)} != {str} or max(map(len, texts)) > MAX_TEXT_WORDS:
        return False
    return not any(map(SURROGATES.search, filterfalse(str.isascii, texts)))


def _check(
    name: str, texts: Iterable[tuple[tuple[int, ...], Any]], truncate: bool, limit: int = MAX_TEXT_WORDS
) -> None:
    def named(place: tuple[int, ...]) -> str:
        return name + "".join(f"[{index}]" for index in place)

    cut = []
    for place, text in texts:
        if not isinstance(text, str):
            raise InputError(f"{named(place)} is {_kind(text)}, not a string")
        if len(text) <= limit and text.isascii():
            continue
        try:
            check_unicode(text)
            if len(text) > limit and not truncate:
                tokenize(text, limit=limit)
        except InputError as error:
            raise InputError(f"{named(place)}: {error}") from None
        if truncate and (len(text) > CHARACTERS_A_WORD * limit or len(split_words(text)) > limit):
            cut.append(named(place))
    if cut:
        warnings.warn(f"cut to the first {limit:,} words: {', '.join(cut)}", stacklevel=_CALLER)


def is_sequence(value: Any) -> bool:
    """Whether it has items in an order. A mapping or a data frame would give only its keys."""
    return isinstance(value, Iterable) and not (
        isinstance(value, str | bytes | Mapping | Set) or hasattr(value, "columns")
    )


def _kind(value: Any) -> str:
    return "None" if value is None else "a string" if isinstance(value, str) else f"of type {type(value).__name__}"
