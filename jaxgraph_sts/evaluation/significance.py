"""Whether models differ: over seeds, and on the same test pairs."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy import stats


def compare_errors(errors: Mapping[str, Float[np.ndarray, " pairs"]]) -> dict[str, Any]:
    """Friedman's test of three or more models, then Wilcoxon's of every two, with Holm's correction.

    The effect sizes are Kendall's W, and the rank-biserial correlation, which is positive when the first errs less.
    """
    friedman, twos = stats.friedmanchisquare(*errors.values()), list(combinations(errors, 2))
    gaps = [errors[second] - errors[first] for first, second in twos]
    corrected = holm([*map(wilcoxon_p, gaps)])
    return {
        "friedman_p": float(friedman.pvalue),
        "kendall_w": float(friedman.statistic / len(gaps[0]) / (len(errors) - 1)),
        "pairwise": [
            {"first": first, "second": second, "holm_p": float(p), "rank_biserial": _rank_biserial(gap)}
            for (first, second), p, gap in zip(twos, corrected, gaps, strict=True)
        ],
    }


def wilcoxon_p(gaps: Float[np.ndarray, " pairs"]) -> float:
    """The p-value of Wilcoxon's signed-rank test of the differences between two models' errors."""
    return float(stats.wilcoxon(gaps).pvalue) if gaps.any() else 1.0


def holm(p_values: Sequence[float]) -> list[float]:
    """The p-values with Holm's correction for their number."""
    order, corrected = np.argsort(p_values), np.zeros(len(p_values))
    corrected[order] = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1))
    return corrected.clip(max=1).tolist()


def mean_and_spread(values: Sequence[float | None]) -> dict[str, Any]:
    """A metric's "mean", standard deviation ("sd") and "values" over seeds. What is undefined is None."""
    known = np.array(() if None in values else values, float)
    spread = float(known.std(ddof=1)) if len(known) > 1 else None
    return {"mean": float(known.mean()) if len(known) else None, "sd": spread, "values": [*values]}


def welch_p(first: Sequence[float | None], second: Sequence[float | None]) -> float | None:
    """The p-value of Welch's test of a metric over two groups of seeds. It needs two of each, which differ."""
    if not (mean_and_spread(first)["sd"] and mean_and_spread(second)["sd"]):
        return None
    return float(stats.ttest_ind(first, second, equal_var=False).pvalue)


def _rank_biserial(gaps: Float[np.ndarray, " pairs"]) -> float:
    unequal = gaps[gaps != 0]
    return float(np.average(np.sign(unequal), weights=stats.rankdata(np.abs(unequal)))) if len(unequal) else 0.0
