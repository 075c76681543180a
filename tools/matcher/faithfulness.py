"""Whether an explanation's top difference matters more than a word drawn by chance."""

import random
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from jaxgraph_sts import Matcher


def score_changes(matcher: Matcher, pairs: Sequence[tuple[str, str]], task: str) -> Float[np.ndarray, "pairs 2"]:
    """How far the score moves when the top difference is undone, and when a word of B gives way to any word of A."""
    rng, variants = random.Random(0), []
    for a, b in pairs:
        explanation = matcher.explain(a, b, task=task)
        words = list(explanation.b.words)
        words[rng.randrange(len(words))] = rng.choice(explanation.a.words)
        undone = explanation.differences[0].undone if explanation.differences else b
        variants += [(a, b), (a, undone), (a, " ".join(words))]
    scores = matcher.predict(variants, task=task).reshape(-1, 3)
    return np.abs(scores[:, 1:] - scores[:, :1])
