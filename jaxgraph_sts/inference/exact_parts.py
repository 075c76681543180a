"""What the raw texts settle about equivalence, whatever a network made of their words."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from jaxgraph_sts.text.exact import values_differ, values_of
from jaxgraph_sts.text.tokenizer import is_cut
from jaxgraph_sts.text.verbatim import have_one_form, spans_differ

REFUSED = 0.01
"""The highest score of two texts that differ in a value, or in something that the model cannot read."""


def with_exact_parts(
    pairs: Sequence[tuple[str, str]], scores: Float[np.ndarray, " pairs"], at_least: float
) -> Float[np.ndarray, " pairs"]:
    """The scores, with 1 for two spellings of one text, and at most `REFUSED` where exact parts differ.

    A score under `at_least` is not lowered further.
    """
    settled = scores.tolist()
    for row, (a, b) in enumerate(pairs):
        if have_one_form(a, b) or (a == b and a.strip()):
            settled[row] = 1
        elif settled[row] > REFUSED and settled[row] >= at_least and _differ(a, b):
            settled[row] = REFUSED
    return np.array(settled, np.float32)


def _differ(a: str, b: str) -> bool:
    return is_cut(a) or is_cut(b) or values_differ(values_of(a), values_of(b)) or spans_differ(a, b)
