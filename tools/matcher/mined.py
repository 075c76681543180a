"""Pairs of related texts from many domains, which teach the check when to leave a score alone."""

import random
import re
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from tools.matcher.broad import some
from tools.matcher.examples import NEUTRAL, Example
from tools.matcher.groups import Topic
from tools.matcher.leaks import overlap
from tools.matcher.teachers import MiniLmVectors

# With more words in common than this, two unlabelled texts may well differ in one value.
_LOOSE = 0.4
_NUMBERS = re.compile(r"\d+")


def neighbours(
    texts: Sequence[str], count: int, ranks: Sequence[int], minilm: MiniLmVectors, rng: random.Random
) -> Iterator[tuple[int, int]]:
    """For `count` of the texts, its place and that of its neighbour of one of the `ranks`, where 1 is the nearest."""
    vectors, chosen = minilm(texts).astype(np.float32), some(range(len(texts)), count, rng)
    for start in range(0, len(chosen), 1024):
        rows = chosen[start : start + 1024]
        for row, cosines in zip(rows, vectors[rows] @ vectors.T, strict=True):
            rank = min(rng.choice(ranks), len(texts) - 1)
            yield row, int(np.argpartition(-cosines, rank)[rank])


def _loosely_related(a: str, b: str) -> bool:
    numbers = [set(_NUMBERS.findall(text)) for text in (a, b)]
    return overlap(a, b) < _LOOSE and not (numbers[0] - numbers[1] and numbers[1] - numbers[0])


def related(texts: Sequence[str], source: str, count: int, minilm: MiniLmVectors, rng: random.Random) -> list[Example]:
    pairs = ((texts[a], texts[b]) for a, b in neighbours(texts, count, (1, 2, 4, 10), minilm, rng))
    return [Example(a, b, source, "related", conflict=0) for a, b in pairs if _loosely_related(a, b)]


def by_intent(
    topics: Sequence[Topic], source: str, count: int, minilm: MiniLmVectors, rng: random.Random, *, exact: bool
) -> list[Example]:
    """Texts with their near neighbours. Only in an `exact` set do all the texts of an intent ask for the same."""
    groups = [group for topic in topics for group in topic]
    texts, labels = [text for group in groups for text in group], np.repeat(range(len(groups)), [*map(len, groups)])
    found = []
    for row, other in neighbours(texts, count, (1, 1, 2, 3, 5, 9), minilm, rng):
        a, b, same = texts[row], texts[other], bool(labels[row] == labels[other])
        if same and (exact or _loosely_related(a, b)):
            found.append(Example(a, b, source, "same intent", duplicate=1, conflict=0))
        elif not same:
            found.append(Example(a, b, source, "other intent", duplicate=0))
    return found


def within_groups(topics: Sequence[Topic], source: str, count: int, rng: random.Random) -> list[Example]:
    pairs = [pair for topic in topics for group in topic for pair in combinations(group, 2)]
    return [Example(a, b, source, "same intent", duplicate=1, conflict=0) for a, b in some(pairs, count, rng)]


def unrelated(sets: Sequence[Sequence[str]], count: int, minilm: MiniLmVectors, rng: random.Random) -> list[Example]:
    """Half from one set, and half from two."""
    drawn = ((rng.choice(sets),) * 2 if rng.random() < 0.5 else rng.sample(sets, 2) for _ in range(count))
    pairs = [(rng.choice(first), rng.choice(second)) for first, second in drawn]
    cosines = np.einsum("pw,pw->p", *(minilm(side) for side in zip(*pairs, strict=True)), dtype=np.float32)
    return [
        Example(a, b, "mixed", "unrelated", 0.03, 0, NEUTRAL, 0)
        for (a, b), cosine in zip(pairs, cosines, strict=True)
        if cosine < 0.3
    ]
