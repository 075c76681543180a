"""Finds with NumPy the few pairs that `reconciled` may change, so that Python looks at no other pair's words."""

import numpy as np
from jaxtyping import Bool, Int

from jaxgraph_sts.ragged import runs
from jaxgraph_sts.text.shared import FEWEST_SHARED, RUN_ALONE
from jaxgraph_sts.text.traits import BREAK_INSIDE, KNOWN, PLAIN, PRIME, STOP, STRUCTURE, Traits, hash_of
from jaxgraph_sts.text.typos import LONG_WORD

# Comparing every two words of longer texts would take more than Python does.
_LONGEST = 128
_HASH_BITS = 31


def may_change(
    traits: Traits, starts: Int[np.ndarray, "pairs 2"], lengths: Int[np.ndarray, "pairs 2"]
) -> Bool[np.ndarray, "pairs 2"]:
    """Whether `differing_parts` and whether `spelt_alike` may change each pair, whose texts are runs of `traits`.

    It is true wherever they do, and for a few other pairs.
    """
    chosen = np.ones(lengths.shape, bool)
    if (usual := (lengths.min(1) > 0) & (lengths.max(1) <= _LONGEST)).any():
        places = runs(starts[usual].ravel(), lengths[usual].ravel())
        chosen[usual] = _screened(Traits(*(field[places] for field in traits)), lengths[usual].ravel())
    return chosen


def _screened(words: Traits, lengths: Int[np.ndarray, " texts"]) -> Bool[np.ndarray, "pairs 2"]:
    """`may_change` for texts that stand end to end. Texts 2k and 2k + 1 are a pair, and none is empty."""
    texts, starts = np.repeat(np.arange(len(lengths)), lengths), np.cumsum(lengths) - lengths
    present = np.sort(texts << _HASH_BITS | words.spelling)

    def in_twin(places: np.ndarray | slice, hashes: np.ndarray) -> np.ndarray:
        keys = (texts[places] ^ 1) << _HASH_BITS | hashes
        return present.take(present.searchsorted(keys), mode="clip") == keys

    def run_together(firsts: np.ndarray, gap: int) -> np.ndarray:
        seconds = np.minimum(firsts + gap, len(texts) - 1)
        joined = words.spelling[firsts].astype(np.int64) * words.shift[seconds] + words.spelling[seconds]
        return firsts[in_twin(firsts, joined % PRIME)]

    alone = ~in_twin(slice(None), words.spelling)
    british = np.flatnonzero(alone & (words.american >= 0))
    acronyms = np.flatnonzero(alone & (words.acronym > 0))
    initials = np.bitwise_or.reduceat(words.first, starts)
    suspects = (
        british[in_twin(british, words.american[british])],
        acronyms[words.acronym[acronyms] & ~initials[texts[acronyms] ^ 1] == 0],
        run_together(np.arange(len(texts)), 1),
        run_together(np.flatnonzero(words.spelling[1:] == hash_of("-")), 2),
        _misspelt(words, alone, texts, starts, lengths),
    )
    respelt = np.bincount(texts[np.concatenate(suspects)] // 2, minlength=len(lengths) // 2) > 0
    return np.stack([_may_share_text(words, alone, starts, lengths), respelt], axis=1)


def _misspelt(
    words: Traits, alone: np.ndarray, texts: np.ndarray, starts: np.ndarray, lengths: np.ndarray
) -> Int[np.ndarray, " places"]:
    """Unknown words that may be one edit from a word of the other text, or two from a long one."""
    typed = np.flatnonzero(alone & (words.flags & (KNOWN | PLAIN) == PLAIN))
    twins = texts[typed] ^ 1
    typed, meant = np.repeat(typed, lengths[twins]), runs(starts[twins], lengths[twins])
    # An edit changes the length by at most one, and the set of letters by at most two.
    letters = np.bitwise_count(words.letters[typed] ^ words.letters[meant])
    edits = np.maximum(np.abs(words.length[typed] - words.length[meant]), (letters + 1) // 2)
    same_start, same_end = words.first[typed] == words.first[meant], words.last[typed] == words.last[meant]
    near = ((same_start | same_end) & (edits <= 1)) | (same_start & (edits <= 2) & (words.length[meant] >= LONG_WORD))
    return typed[near & alone[meant]]


def _may_share_text(
    words: Traits, alone: np.ndarray, starts: np.ndarray, lengths: np.ndarray
) -> Bool[np.ndarray, " pairs"]:
    flags = words.flags.copy()
    flags[starts + lengths - 1] &= ~STOP
    flags = np.bitwise_or.reduceat(flags, starts[::2])
    shared = np.add.reduceat(~alone, starts, dtype=int).reshape(-1, 2).min(1)
    segmented = (flags & STRUCTURE > 0) | ((flags & (STOP | BREAK_INSIDE) > 0) & (shared >= FEWEST_SHARED))
    return (segmented | (shared >= RUN_ALONE)) & (lengths.reshape(-1, 2).min(1) > FEWEST_SHARED)
