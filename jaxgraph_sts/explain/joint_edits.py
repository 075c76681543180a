"""Two edits as one, for differences that hide each other: while either stays, the score stays low."""

from collections.abc import Callable, Sequence
from difflib import SequenceMatcher
from itertools import combinations, islice, pairwise

import numpy as np
from jaxtyping import Float

from jaxgraph_sts.explain.differences import Edit
from jaxgraph_sts.text.tokenizer import Words

Effects = Callable[[Sequence[Edit]], Float[np.ndarray, " edits"]]
_MOST_JOINED = 10
_LEAST_EFFECT = 0.1


def with_joint_edits(words: Words, edits: Sequence[Edit], effects_of: Effects, most: int) -> list[tuple[Edit, float]]:
    """Each edit of `words` with its effect, and any two whose effect together is over twice the sum of their own.

    At most `most` pairs of edits are tried, those of the strongest first.
    """
    singles = list(zip(edits, effects_of(edits).tolist(), strict=True))
    strongest = sorted(singles, key=lambda single: -single[1])[:_MOST_JOINED]
    joined = (
        (edit, max(2 * (max(first_effect, 0) + max(second_effect, 0)), _LEAST_EFFECT))
        for (first, first_effect), (second, second_effect) in combinations(strongest, 2)
        if (edit := joint_edit(words, first, second))
    )
    least = dict(islice(joined, most))
    found = zip(least, effects_of([*least]).tolist(), strict=True)
    return singles + [(edit, effect) for edit, effect in found if effect > least[edit]]


def joint_edit(words: Words, first: Edit, second: Edit) -> Edit | None:
    """Both edits of `words` as one, or None if they touch the same words."""
    if first.overlaps(second):
        return None
    changes = sorted(_changes(words, first.result) + _changes(words, second.result))
    if any(end > start for (_, end, _), (start, _, _) in pairwise(changes)):
        return None
    result = list(words)
    for start, end, new in reversed(changes):
        result[start:end] = new
    first, second = sorted((first, second), key=lambda edit: edit.in_b)
    description = f"{first.description}; together with {second.description}"
    reads_well = first.reads_well and second.reads_well
    return Edit(description, first.in_a + second.in_a, first.in_b + second.in_b, tuple(result), reads_well)


def _changes(old: Words, new: Words) -> list[tuple[int, int, Words]]:
    steps = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    return [(start, end, new[first:last]) for kind, start, end, first, last in steps if kind != "equal"]
