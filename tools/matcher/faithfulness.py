"""Whether an explanation's top difference matters more than a word drawn by chance."""

import random
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from scipy.special import logit

from jaxgraph_sts import Matcher
from jaxgraph_sts.tasks import HIGHEST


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


def uncovered_changes(matcher: Matcher, pairs: Sequence[tuple[str, str]]) -> Float[np.ndarray, "explained 2"]:
    """How the log-odds of "equivalent" move when the costliest word is dropped, and when any word of its text is."""
    rng, variants = random.Random(0), []
    for a, b in pairs:
        if (found := matcher.explain(a, b, task="equivalent")).uncovered:
            top = found.uncovered[0]
            own, other = (found.a.words, found.b.words)[:: 1 if top.side == "a" else -1]
            for place in (len(own), top.index, rng.randrange(len(own))):
                variants.append((" ".join(own[:place] + own[place + 1 :]), " ".join(other)))
    odds = logit(matcher.predict(variants, task="equivalent").clip(1e-30, HIGHEST)).reshape(-1, 3)
    return odds[:, 1:] - odds[:, :1]
