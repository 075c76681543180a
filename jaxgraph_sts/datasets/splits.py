"""Cutting splits, and keeping evaluation pairs out of training."""

import hashlib
import json
import logging
import random
import re
from collections.abc import Iterable, Sequence
from itertools import compress

import numpy as np
from jaxtyping import UInt64

from jaxgraph_sts.datasets.pairs import Pair

logger = logging.getLogger(__name__)

_IGNORED = re.compile(r"-[lr][rsc]b-|[\W_]")


def sentence_key(text: str) -> str:
    """A key that is equal for texts that differ only in case, punctuation or tokenisation."""
    return _IGNORED.sub("", text.casefold()) or text


def pair_hashes(pairs: Iterable[Pair]) -> UInt64[np.ndarray, " pairs"]:
    """A hash of each pair, equal for pairs with the same sentence keys in either order."""
    keys = (json.dumps(sorted((sentence_key(pair.a.text), sentence_key(pair.b.text)))) for pair in pairs)
    return np.frombuffer(b"".join(hashlib.sha256(key.encode()).digest()[:8] for key in keys), "<u8")


def drop_repeats(pairs: Sequence[Pair], reserved: Iterable[Pair]) -> list[Pair]:
    """The pairs that repeat no reserved pair."""
    return list(compress(pairs, ~np.isin(pair_hashes(pairs), pair_hashes(reserved))))


def random_split(splits: dict[str, list[Pair]], seed: int) -> dict[str, list[Pair]]:
    """All the distinct pairs split anew: 50% to train, 20% to dev and 30% to test. Single sentences may recur."""
    pairs = [pair for split in splits.values() for pair in split]
    order = np.random.RandomState(seed).permutation(np.sort(np.unique(pair_hashes(pairs), return_index=True)[1]))
    parts = np.split(order, [len(order) // 2, len(order) * 7 // 10])
    return {name: [pairs[index] for index in part] for name, part in zip(splits, parts, strict=True)}


def hold_out_enough(pairs: Sequence[Pair], share: float, seed: int = 0) -> tuple[list[Pair], list[Pair]]:
    """As `hold_out`. Where that gives under half of the share, single pairs are drawn, with a warning."""
    kept, held = hold_out(pairs, share, seed)
    if len(held) >= share * len(pairs) / 2:
        return kept, held
    logger.warning("the pairs share too many texts to hold any out whole, so the held-out figures flatter the model")
    shuffled, count = random.Random(seed).sample(pairs, len(pairs)), int(share * len(pairs))
    return shuffled[count:], shuffled[:count]


def hold_out(pairs: Sequence[Pair], share: float, seed: int = 0) -> tuple[list[Pair], list[Pair]]:
    """The pairs to keep, and at most `share` of them held out. The two share no sentence."""
    from scipy.cluster.hierarchy import DisjointSet

    keys = [(sentence_key(pair.a.text), sentence_key(pair.b.text)) for pair in pairs]
    linked = DisjointSet(key for both in keys for key in both)
    for a, b in keys:
        linked.merge(a, b)
    groups: dict[str, list[int]] = {}
    for index, (a, _) in enumerate(keys):
        groups.setdefault(linked[a], []).append(index)
    members = list(groups.values())
    held: set[int] = set()
    # RandomState's stream is frozen across NumPy releases.
    for group in np.random.RandomState(seed).permutation(len(members)):
        if len(held) + len(members[group]) <= share * len(pairs):
            held.update(members[group])
    return [pair for index, pair in enumerate(pairs) if index not in held], [pairs[index] for index in sorted(held)]
