"""From the words that a model read back to the words that were typed."""

from difflib import SequenceMatcher

import numpy as np
from jaxtyping import Float

from jaxgraph_sts.text.lexemes import identity_of
from jaxgraph_sts.text.tokenizer import Words


def typed_attention(
    attention: Float[np.ndarray, "read_a read_b"], read: tuple[Words, Words], typed: tuple[Words, Words]
) -> Float[np.ndarray, "typed_a typed_b"]:
    """The attention between typed words. Those that the model never saw are linked where both texts share them."""
    a, b = (_sources(*sides) for sides in zip(typed, read, strict=True))
    found = np.zeros((len(a), len(b)))
    found[np.ix_(a >= 0, b >= 0)] = attention[np.ix_(a[a >= 0], b[b >= 0])]
    left_a, left_b = np.flatnonzero(a < 0), np.flatnonzero(b < 0)
    shared = _matcher(tuple(typed[0][place] for place in left_a), tuple(typed[1][place] for place in left_b))
    for start_a, start_b, size in shared.get_matching_blocks():
        found[left_a[start_a : start_a + size], left_b[start_b : start_b + size]] = 1
    return found


def _matcher(a: Words, b: Words) -> SequenceMatcher[int]:
    return SequenceMatcher(None, [*map(identity_of, a)], [*map(identity_of, b)], autojunk=False)


def _sources(typed: Words, read: Words) -> np.ndarray:
    """For each typed word, the place of the word that it was read as, or -1."""
    sources = np.full(len(typed), -1)
    for kind, start, end, first, last in _matcher(typed, read).get_opcodes():
        if kind in ("equal", "replace"):
            size = min(end - start, last - first)
            # What was cut from the front of a text stands before a respelt first word.
            start = end - size if start == 0 and first == 0 else start
            sources[start : start + size] = np.arange(first, first + size)
    return sources
