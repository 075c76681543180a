"""The threshold at which a wanted share of a cache's answers is wrong, going by the feedback so far.

Scores fall into bands. Each band's labels stand for all the lookups whose best score was in it, so it does not matter
that users label far more hits than near misses.
"""

from bisect import bisect
from collections.abc import Mapping
from functools import lru_cache

import numpy as np

BANDS = tuple(x / 1000 for x in (*range(500, 851, 50), 875, 900, 920, 940, 950, 960, *range(970, 1000, 5)))
"""Where each starts. No threshold is lower than the first."""
CONFIDENCE = 0.95
FEWEST_WRONG, FEWEST_RIGHT = 5, 10
"""So many wrong hits it takes to raise the default, and so many right near misses to lower it."""
_KINDS = ("right", "wrong", "lookups")


def count_name(scores: str, kind: str, score: float) -> str:
    """The count that a label or a lookup adds to. `scores` names the model and the task."""
    band = bisect(BANDS, score) if score < 1 else 0  # No threshold bears on a copy, nor on a score under all bands.
    return f"{scores} {kind} {BANDS[band - 1] if band else 'other'}"


def threshold_for(max_error: float, default: float, scores: str, counts: Mapping[str, int]) -> float:
    """The threshold that the counts support."""
    table = tuple(tuple(counts.get(count_name(scores, kind, start), 0) for start in BANDS) for kind in _KINDS)
    return _threshold(max_error, default, table) if any(table[0] + table[1]) else default


@lru_cache(16)
def _threshold(max_error: float, default: float, table: tuple[tuple[int, ...], ...]) -> float:
    from scipy.special import betaincinv

    right, wrong, lookups = np.array(table, float)
    labelled = np.flatnonzero(right + wrong)
    starts, wrong, labels = np.array(BANDS)[labelled], wrong[labelled], (right + wrong)[labelled]
    # A band without labels counts as the one under it, which is seldom better.
    weights = np.maximum(np.add.reduceat(lookups, labelled), labels)

    def from_each_band_up(values: np.ndarray) -> np.ndarray:
        return np.cumsum(values[::-1])[::-1]

    errors = from_each_band_up(weights * wrong / labels) / from_each_band_up(weights)
    trials = from_each_band_up(weights) ** 2 / from_each_band_up(weights**2 / labels)  # Kish's effective sample size.

    bounds = betaincinv(errors * trials + 1, (1 - errors) * trials, CONFIDENCE)  # Clopper and Pearson's.
    served = starts >= default
    is_tried = (2 * wrong < labels) & (from_each_band_up((labels - wrong) * ~served) >= FEWEST_RIGHT)
    if (lower := starts[~served & is_tried & (bounds <= max_error)]).size:
        return float(lower[0])
    if wrong[served].sum() < FEWEST_WRONG or errors[served][0] <= max_error:
        return default
    return float(starts[served & (errors <= max_error)].min(initial=1))
