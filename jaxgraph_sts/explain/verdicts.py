"""What a score means, in words."""

import numpy as np
from jaxtyping import Float

_NO_AND_YES = {
    "equivalent": ("they need different answers", "one answer serves both"),
    "duplicate": ("not duplicates", "duplicates"),
    "conflict": ("no conflict", "they conflict"),
}
_OF_NLI = ("A contradicts B", "B follows from A", "B does not follow from A")
_SIMILARITY = [(0.0, "not similar"), (0.5, "somewhat similar"), (0.8, "very similar")]


def verdicts(task: str, threshold: float) -> list[tuple[float, str]]:
    """A task's verdicts in rising order, each after the score from which it holds."""
    return _SIMILARITY if task == "similarity" else [*zip((0.0, threshold), _NO_AND_YES[task], strict=True)]


def verdict_of(task: str, score: Float[np.ndarray, "..."], threshold: float) -> str:
    """The verdict on one pair's score, or on its three probabilities."""
    if task == "nli":
        return _OF_NLI[int(score.argmax())]
    return [words for least, words in verdicts(task, threshold) if score >= least][-1]
