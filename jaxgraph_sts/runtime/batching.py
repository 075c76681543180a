"""Groups rows of different lengths into batches: in a few fixed shapes for JAX, and in any shape for NumPy."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Int, Shaped

from jaxgraph_sts.runtime.hardware import device_count, on_cpu
from jaxgraph_sts.text.tokenizer import MAX_TEXT_WORDS

LENGTHS = (8, 12, 16, 20, 24, 32, 48, 64, 128, 256, 512, 1024, 1536, 2304, MAX_TEXT_WORDS)
"""The lengths to which a compiled program's rows are padded."""
# An accelerator scores enough pairs to repay these further programs.
_FURTHER_LENGTHS = (10, 14, 40)
CPU_WORDS = 768
"""The words in a compiled batch on a CPU, which then stays in a core's cache."""
# The words in an accelerator's large and small batch.
_ACCELERATOR_WORDS = (16_384, 4096)
# Attention's cost grows with the square of the length, so past this one a batch holds fewer words.
_SHORT = 64
# Up to this many small batches are quicker than a large one.
_MOST_SMALL = 5
# The words in NumPy's batch, and the words of padding that cost it as much as a further batch.
_NUMPY_WORDS, _MOST_PADDING = 1536, 100
Lengths = Int[np.ndarray, " rows"]


class Batch(NamedTuple):
    """Which rows go through a network together."""

    members: Int[np.ndarray, " members"]
    shape: tuple[int, ...]
    """The padded shape: the number of rows, and then the slots of each row."""


def batches_by_bucket(
    members: Int[np.ndarray, " members"],
    needs: Int[np.ndarray, "members kinds"],
    buckets: Int[np.ndarray, "buckets kinds"],
    rows_for: Callable[[int, int], int],
    fill: bool = False,
) -> list[Batch]:
    """Batches in which each member has the first bucket with all the slots that it needs, of each kind.

    `rows_for(length, waiting)` gives a batch's rows, from its first kind of slots and the members still waiting there.
    If it gives 0, those members are left out. With `fill`, spare rows take members of smaller buckets.
    """
    batches, bucket_of, start = [], (needs[:, None] <= buckets[None]).all(2).argmax(1), 0
    queue = members[np.argsort(-bucket_of, kind="stable")]
    for bucket in sorted(set(bucket_of.tolist()), reverse=True):
        end, slots = int((bucket_of >= bucket).sum()), buckets[bucket].tolist()
        while start < end and (rows := rows_for(slots[0], end - start)):
            batches.append(Batch(queue[start : None if fill else end][:rows], (rows, *slots)))
            start += len(batches[-1].members)
        start = max(start, end)
    return sorted(batches, key=lambda batch: batch.shape[1:])


def fixed_batches(
    lengths: Lengths | Sequence[int],
    texts_a_row: int = 1,
    limit: int = MAX_TEXT_WORDS,
    rows_for: Callable[[int, int], int] | None = None,
) -> list[Batch]:
    """Batches in `fixed_shapes`, longest first. No row is padded past `limit`.

    On an accelerator, or with `rows_for`, which is as in `batches_by_bucket`, spare rows take shorter members.
    """
    needs, buckets = np.array(lengths, int)[:, None], np.minimum(padded_lengths(), limit)[:, None]
    fill, rows_for = bool(rows_for) or not on_cpu(), rows_for or partial(large_or_small, texts_a_row=texts_a_row)
    batches = batches_by_bucket(np.arange(len(needs)), needs, buckets, rows_for, fill)
    return sorted(batches, key=lambda batch: -batch.shape[1])


def padded_lengths() -> tuple[int, ...]:
    """The lengths of this device's compiled shapes."""
    return LENGTHS if on_cpu() else tuple(sorted(LENGTHS + _FURTHER_LENGTHS))


def large_or_small(length: int, waiting: int, texts_a_row: int) -> int:
    """The rows of the next batch of this length."""
    large, small = row_counts(length, texts_a_row)
    return large if waiting > min(_MOST_SMALL * small, large // 2) else small


def fixed_shapes(longest: int, texts_a_row: int = 1, limit: int = MAX_TEXT_WORDS) -> list[tuple[int, int]]:
    """Every shape that texts of up to `longest` items can take."""
    every = padded_lengths()
    lengths = dict.fromkeys(min(length, limit) for length in every[: np.searchsorted(every, longest) + 1])
    return [(rows, length) for length in lengths for rows in dict.fromkeys(row_counts(length, texts_a_row))]


def row_counts(length: int, texts_a_row: int) -> tuple[int, ...]:
    """The number of rows in the large and in the small batch of this length."""
    sizes = (CPU_WORDS, 0) if on_cpu() else _ACCELERATOR_WORDS
    return tuple(max(2, _texts_in(words, length)) // texts_a_row * device_count() for words in sizes)


def tight_batches(members: Int[np.ndarray, " members"], lengths: Lengths, texts_a_row: int) -> Iterator[Batch]:
    """Batches of rows of similar length, each padded only to its longest."""
    members = members[np.argsort(-lengths[members], kind="stable")]
    while len(members):
        longest = max(int(lengths[members[0]]), 2)
        chosen = members[: max(1, _texts_in(_NUMPY_WORDS, longest) // texts_a_row)]
        count = int((longest - lengths[chosen]).cumsum().searchsorted(_MOST_PADDING // texts_a_row, "right"))
        yield Batch(members[:count], (count, longest))
        members = members[count:]


def padded_places(
    starts: Int[np.ndarray, " members"], lengths: Int[np.ndarray, " members"], shape: tuple[int, ...]
) -> Int[np.ndarray, "rows length"]:
    """The places of runs as rows, padded with -1."""
    places, offsets = np.full(shape, -1), np.arange(shape[1])[None]
    np.add(starts[:, None], offsets, out=places[: len(starts)], where=offsets < lengths[:, None])
    return places


def gather_rows(
    items: Shaped[np.ndarray, "items ..."],
    starts: Int[np.ndarray, " members"],
    lengths: Int[np.ndarray, " members"],
    shape: tuple[int, ...],
) -> Shaped[np.ndarray, "rows length ..."]:
    """Runs of `items` as rows, padded with zeros."""
    padded, places = np.zeros(shape + items.shape[1:], items.dtype), padded_places(starts, lengths, shape)
    padded[places >= 0] = items.take(places[places >= 0], axis=0)
    return padded


def pad_rows(
    rows: Sequence[Shaped[np.ndarray, "_ ..."]], shape: tuple[int, ...]
) -> Shaped[np.ndarray, "rows length ..."]:
    """The rows stacked into one array of `shape`, padded with zeros."""
    lengths = np.array([*map(len, rows)])
    return gather_rows(np.concatenate(rows), lengths.cumsum() - lengths, lengths, shape)


def _texts_in(words: int, length: int) -> int:
    return words * min(length, _SHORT) // length**2
