"""A user's texts with their groups: checks, the held-out texts, and the pairs that they give."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.inference.inputs import checked_sequence

FEWEST_TEXTS = 20
_BLOCK = 512


def group_numbers(groups: Any, texts: Sequence[str]) -> Int[np.ndarray, " texts"]:
    """Each text's group as a number from 0, in the order of the groups' first texts."""
    numbers: dict[Any, int] = {}
    given = checked_sequence(groups, "groups", len(texts))
    for place, group in enumerate(given):
        whole = isinstance(group, Integral) or (isinstance(group, Real) and float(group).is_integer())
        if not (whole or (isinstance(group, str) and group.strip())):
            raise InputError(f"groups[{place}] is {group!r}, not a name or a whole number")
        numbers.setdefault(group, len(numbers))
    return np.array([numbers[group] for group in given], int)


def distinct_rows(texts: Sequence[str], groups: Int[np.ndarray, " texts"]) -> list[int]:
    """The first row of each text in each group. A repeat would be held out beside its own copy."""
    firsts: dict[tuple[str, int], int] = {}
    for row, key in enumerate(zip(texts, groups.tolist(), strict=True)):
        firsts.setdefault(key, row)
    rows = [*firsts.values()]
    if len(rows) < FEWEST_TEXTS or (np.bincount(groups[rows]) > 1).sum() < 2:
        raise InputError(f"fine-tuning needs at least {FEWEST_TEXTS} distinct texts, and two groups of two or more")
    return rows


def held_out(groups: Int[np.ndarray, " texts"], share: float, seed: int) -> Bool[np.ndarray, " texts"]:
    """A mask of about that share of the texts, which never takes a group's last."""
    order, held = np.random.default_rng(seed).permutation(len(groups)), np.zeros(len(groups), bool)
    spare = np.delete(order, np.unique(groups[order], return_index=True)[1])
    held[spare[: max(2, int(share * len(groups)))]] = True
    return held


def nearest_pairs(
    vectors: Float[np.ndarray, "texts width"],
    groups: Int[np.ndarray, " texts"],
    asked: Int[np.ndarray, " asked"],
    stored: Int[np.ndarray, " stored"],
    others: int = 1,
) -> Int[np.ndarray, "pairs 2"]:
    """Each asked row with the nearest stored row of its own group, and with up to `others` nearest outside it."""
    pairs = []
    for rows in np.array_split(asked, len(asked) // _BLOCK + 1):
        cosines, same = vectors[rows] @ vectors[stored].T, groups[rows, None] == groups[None, stored]
        for allowed, count in ((same & (rows[:, None] != stored[None, :]), 1), (~same, others)):
            masked = np.where(allowed, cosines, -np.inf)
            if count == 1:  # Faster, and it takes the first of equals.
                best = masked.argmax(1, keepdims=True)
            else:
                best = np.argpartition(-masked, min(count, len(stored) - 1), axis=1)[:, :count]
            found = np.stack(np.broadcast_arrays(rows[:, None], stored[best]), axis=2)
            pairs.append(found[np.take_along_axis(allowed, best, 1)])
    return np.concatenate(pairs)
