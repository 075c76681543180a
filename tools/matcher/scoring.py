"""Figures on the dev and test pairs."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import spearmanr

from tools.matcher.examples import Example


def task_of(pairs: Sequence[Example]) -> str:
    first = pairs[0]
    return "duplicate" if first.duplicate is not None else "similarity" if first.similarity is not None else "nli"


def figure(pairs: Sequence[Example], scores: np.ndarray, threshold: float = 0.5) -> float:
    """Spearman's correlation for similarity, and else accuracy."""
    task = task_of(pairs)
    if task == "similarity":
        return float(spearmanr(scores, [pair.similarity for pair in pairs]).statistic)
    if task == "duplicate":
        return float(np.mean((scores >= threshold) == [pair.duplicate for pair in pairs]))
    return float(np.mean(scores.argmax(1) == [pair.entailment for pair in pairs]))
