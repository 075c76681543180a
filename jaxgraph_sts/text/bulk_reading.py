"""`canonical_words_of` for many texts at once, in Arrow and NumPy.

Most chunks between two spaces give the same words wherever they stand, so each is read once and its words are copied.
A text with any other chunk is read by itself.
"""

from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from jaxgraph_sts.ragged import run_sums, runs
from jaxgraph_sts.text.greetings import MAY_BE_SIGNED, unsigned
from jaxgraph_sts.text.lazy import memoized
from jaxgraph_sts.text.tokenizer import MAX_TEXT_WORDS, NOT_PLAIN, Words
from jaxgraph_sts.text.values import IN_CONTEXT, REWRITING, canonical_words_of, words_of_chunk
from jaxgraph_sts.text.word_ids import WordIds

FEWEST_IN_BULK = 2000
"""Fewer texts would not repay importing Arrow."""
_LONGEST = MAX_TEXT_WORDS // 4
# Where reading looks past a space: in "No. 5", in "ca n't", and for the end of the text.
_ACROSS_SPACES = r"(?i)(no|mar|jun|jul)\.\s+\pN|(ca|wo|sha|ai)\s+n't|\s$"
_WORD, _MARKS = "^([A-Z]?[a-z]+|[A-Z]+|[0-9]+)$", ",?."
_inner_chunk, _last_chunk = memoized(partial(words_of_chunk, " x")), memoized(partial(words_of_chunk, ""))


def read_texts(texts: Sequence[str], *, unsign: bool = False) -> WordIds:
    """The `canonical_words_of` each text or, with `unsign`, of what `unsigned` leaves of it."""
    if len(texts) < FEWEST_IN_BULK:
        return WordIds.of([*map(canonical_words_of, map(unsigned, texts) if unsign else texts)])
    import pyarrow as pa
    import pyarrow.compute as pc

    column, texts = pa.array(texts, pa.large_string()), [*texts]
    is_alone = _matches(column, _ACROSS_SPACES) | (pc.binary_length(column).to_numpy() > _LONGEST)
    for row in np.flatnonzero(_matches(column, MAY_BE_SIGNED)).tolist() if unsign else ():
        if (body := unsigned(texts[row])) is not texts[row]:
            texts[row], is_alone[row] = body, True
    words = _before_rules(pc.ascii_split_whitespace(pc.if_else(is_alone, "", column)))
    if IN_CONTEXT in words.vocabulary:
        is_alone |= words.have(np.arange(len(words.vocabulary)) == words.vocabulary.index(IN_CONTEXT))
    due = REWRITING.due_in(words)
    alone, rewritten = np.flatnonzero(is_alone), np.flatnonzero((due > 0) & ~is_alone)
    others: list[Sequence[str]] = [canonical_words_of(texts[row]) for row in alone.tolist()]
    others += map(REWRITING.rewrite, words.lists(rewritten), due[rewritten].tolist())
    order = np.arange(len(texts))
    order[np.append(alone, rewritten)] = len(texts) + np.arange(len(others))
    return words.followed_by(others).take(order)


def _matches(column: Any, pattern: str) -> np.ndarray:
    import pyarrow.compute as pc

    return np.asarray(pc.match_substring_regex(column, pattern))


def _before_rules(split: Any) -> WordIds:
    """The words of texts that Arrow has split at their spaces. Each has a chunk, be it empty."""
    import pyarrow as pa
    import pyarrow.compute as pc

    encoded, counts = split.flatten().dictionary_encode(), split.value_lengths().to_numpy()
    chunks, ids = encoded.dictionary, encoded.indices.to_numpy().copy()
    # A stop is read in another way at the end of a text, so the last chunks are numbered apart.
    ends, inner = counts.cumsum() - 1, len(chunks)
    last, ids[ends] = np.unique(ids[ends], return_inverse=True)
    ids[ends] += inner
    chunks = pa.concat_arrays([chunks, chunks.take(last)])
    is_last, is_used = np.arange(len(chunks)) >= inner, np.bincount(ids, minlength=len(chunks)) > 0

    # Most chunks are a plain word and at most a mark, and need no Python.
    stems = pc.utf8_rtrim(chunks, _MARKS)
    marks = pc.binary_length(chunks).to_numpy() - pc.binary_length(stems).to_numpy()
    is_plain = _matches(stems, _WORD) & ~np.asarray(pc.is_in(stems, pa.array([*NOT_PLAIN], stems.type))) & (marks < 2)
    is_plain &= is_used & (is_last | ~np.asarray(pc.ends_with(chunks, ".")))
    other, marked = np.flatnonzero(is_used & ~is_plain), np.flatnonzero(is_plain & (marks > 0))
    read = [*map(_read, chunks.take(other).to_pylist(), is_last[other].tolist())]
    parts = [stems.filter(is_plain), pc.utf8_slice_codeunits(chunks.take(marked), -1)]
    words = pa.concat_arrays([*parts, pa.array(chain.from_iterable(read), stems.type)]).dictionary_encode()

    lengths = is_plain * (1 + marks)
    lengths[other] = [*map(len, read)]
    starts, of_chunks = lengths.cumsum() - lengths, np.zeros(lengths.sum(), int)
    places = starts[is_plain], starts[marked] + 1, runs(starts[other], lengths[other])
    of_chunks[np.concatenate(places)] = words.indices.to_numpy()
    vocabulary, sizes = words.dictionary.to_numpy(zero_copy_only=False).tolist(), lengths[ids]
    return WordIds(vocabulary, of_chunks[runs(starts[ids], sizes)], run_sums(sizes, counts))


def _read(chunk: str, is_last: bool) -> Words:
    return _last_chunk(chunk) if is_last else _inner_chunk(chunk)
