"""Figures on the dev and test pairs."""

from collections.abc import Mapping, Sequence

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


def calibration_error(labels: np.ndarray, probabilities: np.ndarray) -> float:
    """The mean gap between probability and frequency, over ten bins."""
    bins = np.minimum(probabilities * 10, 9).astype(int)
    return float(np.abs(np.bincount(bins, probabilities - labels)).sum() / len(labels))


def recall_at_10(pairs: Sequence[Example], vectors: Mapping[str, np.ndarray]) -> float:
    """How often a duplicate's second text is among the ten nearest to its first, of all the texts."""
    places, matrix = {text: place for place, text in enumerate(vectors)}, np.stack(list(vectors.values()))
    duplicates = np.array([(places[pair.a], places[pair.b]) for pair in pairs if pair.duplicate and pair.a != pair.b])
    found = []
    for queries, answers in (chunk.T for chunk in np.array_split(duplicates, 10)):
        cosines, rows = matrix[queries] @ matrix.T, np.arange(len(queries))
        cosines[rows, queries] = -1
        found.append((cosines >= cosines[rows, answers][:, None]).sum(1) <= 10)
    return float(np.concatenate(found).mean())
