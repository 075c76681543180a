"""Quick tests, in arrays, of which pairs the rules that read both texts could change.

Each may pass a pair that the rule then leaves as it is, and never fails one that it would change.
"""

from collections.abc import Callable
from functools import cached_property, wraps
from itertools import compress
from typing import Any

import numpy as np
from jaxtyping import Bool, Int, UInt64

from jaxgraph_sts.ragged import run_sums, runs
from jaxgraph_sts.text import changes, shared
from jaxgraph_sts.text.reconciling import NEVER_INITIAL, WORDS_WITHOUT_LETTER, acronym_letters
from jaxgraph_sts.text.tokenizer import LONGEST_SENTENCE
from jaxgraph_sts.text.typos import LONG_WORD
from jaxgraph_sts.text.word_ids import WordIds, mapped
from jaxgraph_sts.text.word_table import (
    COLON,
    FLAGS,
    ID,
    LETTERS,
    MARKUP,
    PLAIN,
    STOP,
    UNKNOWN,
    UNUSUAL,
    VALUE,
    WordTable,
)

Mask = Bool[np.ndarray, " pairs"]
Places = Int[np.ndarray, "pairs 2"]
# For fewer pairs than this, the rules themselves are quicker.
FEWEST_IN_BULK = 32
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_COUNTS_IN_HASH = np.array([chr(code).isalnum() for code in range(128)] + [True])


def in_one_order(texts: WordIds, places: Places) -> tuple[Places, Mask]:
    """The pairs with the lesser text first, as tuples of words compare, and whether each has the same words twice."""
    shorter, words = texts.lengths[places].min(1), np.array(texts.vocabulary, object)
    order, waiting, offset = np.sign(np.subtract(*texts.lengths[places].T)), np.flatnonzero(shorter), 0
    while len(waiting) >= FEWEST_IN_BULK:
        a, b = words[texts.ids[texts.starts[places[waiting].T] + offset]]
        differ, offset = a != b, offset + 1
        order[waiting[differ]] = np.where(a[differ] > b[differ], 1, -1)
        waiting = waiting[~differ & (shorter[waiting] > offset)]
    for row in waiting.tolist():
        a, b = map(texts.__getitem__, places[row])
        order[row] = (a > b) - (a < b)
    return np.where(order[:, None] > 0, places[:, ::-1], places), order == 0


def _all_if_few(test: Callable[["PairFilters"], Mask]) -> Callable[["PairFilters"], Mask]:
    """The test, which a few pairs all pass."""

    @wraps(test)
    def passed(self: "PairFilters") -> Mask:
        return test(self) if len(self._lengths) >= FEWEST_IN_BULK else np.ones(len(self._lengths), bool)

    return passed


class PairFilters:
    """The tests for some pairs. Inside, their texts stand end to end, so that texts 2k and 2k + 1 are a pair."""

    def __init__(self, table: WordTable, texts: WordIds, places: Places) -> None:
        self._table, self._words = table, texts.take(places.ravel())
        self._lengths = self._words.lengths.reshape(-1, 2)
        self._is_long = self._lengths.max(1) > LONGEST_SENTENCE

    @_all_if_few
    def may_share_text(self) -> Mask:
        """For `differing_parts`, and for the rules about long texts."""
        shorter = self._lengths.min(1)
        in_parts = (shorter > shared.FEWEST_SHARED) & (self._have(MARKUP).any(1) | self._share_a_sentence())
        return in_parts | (shorter >= shared.RUN_ALONE) | self._is_long

    @_all_if_few
    def may_be_respelt(self) -> Mask:
        """For `spelt_alike`, and for `has_no_known_word`."""
        kept = np.flatnonzero((self._flags & LETTERS > 0)[self._words.ids])
        hashes, owners = self._hashes[kept], self._owners[kept]
        run_together = self._pairs_of(owners[1:][_in_other_text(hashes[:-1] + hashes[1:], owners[1:], hashes, owners)])
        has_known_word = self._words.have(self._flags & UNKNOWN == 0).reshape(-1, 2).any(1)
        unusual = np.flatnonzero((self._flags & UNUSUAL > 0)[self._words.ids])
        unusual = unusual[~self._is_long[self._owners[unusual] // 2]]
        asked, beside = self._beside(unusual)
        unusual = np.delete(unusual, asked[self._words.ids[unusual][asked] == beside])  # The other text has these too.
        respelt = unusual[self._are_respelt(unusual)]
        return run_together | self._pairs_of(self._owners[respelt]) | ~has_known_word | self._is_long

    @_all_if_few
    def may_differ_in_values(self) -> Mask:
        """For `only_values_tell`."""
        others = run_sums(self._hashes * (self._flags & PLAIN > 0)[self._words.ids], self._words.lengths)
        return self._have(VALUE).all(1) & (self._have(ID).all(1) | (others[::2] == others[1::2]))

    @_all_if_few
    def may_have_hunks(self) -> Mask:
        """Whether `hunks` may give anything but the two whole texts."""
        shorter = self._lengths.min(1)
        return (shorter == 0) | (shorter > changes.WHOLE_UP_TO) | self._is_long | self._share_a_sentence()

    @cached_property
    def _flags(self) -> Int[np.ndarray, " vocabulary"]:
        return self._table.rows(self._words.vocabulary)[:, FLAGS]

    @cached_property
    def _owners(self) -> Int[np.ndarray, " words"]:
        return np.arange(len(self._words)).repeat(self._words.lengths)

    @cached_property
    def _hashes(self) -> UInt64[np.ndarray, " words"]:
        """For each word, a sum over its letters and digits in any case. That of several words is the sum of theirs."""
        letters = np.frombuffer("\0".join([*self._words.vocabulary, ""]).casefold().encode("utf-32-le"), np.uint32)
        mixed = letters * _MIXER
        mixed = (mixed ^ (mixed >> 29)) * _MIXER * _COUNTS_IN_HASH.take(letters, mode="clip")
        return run_sums(mixed ^ (mixed >> 32), np.diff(np.flatnonzero(letters == 0), prepend=-1))[self._words.ids]

    def _have(self, flag: int) -> Bool[np.ndarray, "pairs 2"]:
        return self._words.have(self._flags & flag > 0).reshape(-1, 2)

    def _share_a_sentence(self) -> Mask:
        """Whether both texts have the same letters between two stops or colons."""
        is_first = np.roll((self._flags & (STOP | COLON) > 0)[self._words.ids], 1)
        is_first[self._words.starts[self._words.lengths > 0]] = True
        firsts = np.flatnonzero(is_first)
        sentences, owners = run_sums(self._hashes, np.diff(firsts, append=len(is_first))), self._owners[firsts]
        return self._pairs_of(owners[_in_other_text(sentences, owners, sentences, owners)])

    def _beside(self, words: Int[np.ndarray, " some"]) -> tuple[Int[np.ndarray, " both"], Int[np.ndarray, " both"]]:
        """Each word's place among those given, once beside each id of the other text."""
        starts, lengths = (x[self._owners[words] ^ 1] for x in (self._words.starts, self._words.lengths))
        return np.arange(len(words)).repeat(lengths), self._words.ids[runs(starts, lengths)]

    def _are_respelt(self, words: Int[np.ndarray, " some"]) -> Bool[np.ndarray, " some"]:
        """Whether the other text lacks each word, but has one spelt much like it, or its letters as initials."""
        from rapidfuzz import distance, process

        texts, others, (asked, beside) = self._words, self._owners[words] ^ 1, self._beside(words)
        used = np.bincount(np.append(texts.ids[words], beside), minlength=len(texts.vocabulary)) > 0
        lower, places = [*map(str.lower, compress(texts.vocabulary, used.tolist()))], used.cumsum() - 1
        mine, theirs, sizes = places[texts.ids[words]][asked], places[beside], mapped(len, lower, int)
        most, spellings = 1 + (sizes[theirs] >= LONG_WORD), np.array(lower, object)
        near = np.flatnonzero(abs(sizes[mine] - sizes[theirs]) <= most)
        scorer: Any = distance.OSA.distance
        edits = process.cpdist(*(spellings[x[near]].tolist() for x in (mine, theirs)), scorer=scorer, score_cutoff=2)
        found = np.bincount(asked[near][edits <= most[near]], minlength=len(words)) > 0
        found &= (self._flags & (UNKNOWN | LETTERS) != LETTERS)[texts.ids[words]]

        letters = [*map(acronym_letters, map(texts.vocabulary.__getitem__, texts.ids[words].tolist()))]
        is_acronym, initials = mapped(bool, letters), spellings.astype("U1")
        initials[mapped(NEVER_INITIAL.__contains__, lower)] = " "
        for skipped in WORDS_WITHOUT_LETTER:
            kept = ~mapped(skipped.__contains__, lower)[theirs]
            edges = np.append(0, run_sums(kept, texts.lengths[others]).cumsum()).tolist()
            line = initials[theirs[kept]].tobytes().decode("utf-32-le")
            found |= is_acronym & (np.fromiter(map(line.find, letters, edges, edges[1:]), int, len(words)) >= 0)
        found[asked[near][edits == 0]] = False
        return found

    def _pairs_of(self, texts: Int[np.ndarray, " some"]) -> Mask:
        return np.bincount(texts // 2, minlength=len(self._lengths)) > 0


def _in_other_text(
    hashes: UInt64[np.ndarray, " asked"],
    owners: Int[np.ndarray, " asked"],
    others: UInt64[np.ndarray, " others"],
    their_owners: Int[np.ndarray, " others"],
) -> Bool[np.ndarray, " asked"]:
    """Whether each hash is among the `others` of the other text of its pair."""
    asked, held = hashes + (owners ^ 1).astype(np.uint64) * _MIXER, others + their_owners.astype(np.uint64) * _MIXER
    # A table of the top bits rules out most, far sooner than sorting would.
    shift = np.uint64(60 - len(held).bit_length())
    table, found = np.zeros(1 << 64 - int(shift), bool), np.zeros(len(asked), bool)
    table[tops := (held >> shift).view(int)] = True
    maybe = np.flatnonzero(table[(asked >> shift).view(int)])
    table[tops], table[(asked[maybe] >> shift).view(int)] = False, True
    found[maybe] = np.isin(asked[maybe], held[table[tops]])
    return found
