"""Whether models differ on the same test pairs, by the tests of the second paper."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
from jaxtyping import Float


def compare_errors(errors: Mapping[str, Float[np.ndarray, " pairs"]]) -> dict[str, Any]:
    """Friedman's test of three or more models, then Wilcoxon's of every two, with Holm's correction.

    The effect sizes are Kendall's W, and the rank-biserial correlation, which is positive when the first errs less.
    """
    from scipy import stats
    from statsmodels.stats.multitest import multipletests

    friedman, twos = stats.friedmanchisquare(*errors.values()), list(combinations(errors, 2))
    gaps = [errors[second] - errors[first] for first, second in twos]
    corrected = multipletests([stats.wilcoxon(gap).pvalue if gap.any() else 1.0 for gap in gaps], method="holm")[1]
    return {
        "friedman_p": float(friedman.pvalue),
        "kendall_w": float(friedman.statistic / len(gaps[0]) / (len(errors) - 1)),
        "pairwise": [
            {"first": first, "second": second, "holm_p": float(p), "rank_biserial": _rank_biserial(gap)}
            for (first, second), p, gap in zip(twos, corrected, gaps, strict=True)
        ],
    }


def _rank_biserial(gaps: Float[np.ndarray, " pairs"]) -> float:
    from scipy.stats import rankdata

    unequal = gaps[gaps != 0]
    return float(np.average(np.sign(unequal), weights=rankdata(np.abs(unequal)))) if len(unequal) else 0.0
