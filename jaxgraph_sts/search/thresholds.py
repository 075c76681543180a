"""The score that a duplicate must reach when it is the best of many texts."""

import math

from jaxgraph_sts.inference.engine import Engine
from jaxgraph_sts.inference.inputs import checked_threshold
from jaxgraph_sts.inference.matcher import Matcher

CROWD = 10
"""The cosine of a query's neighbour of this rank tells how crowded its part of an index is."""
_SPARSE, _USUAL, _DENSE = 0.3, 0.5, 0.7
_LOG_ODDS_A_COSINE = 9


def search_limits(matcher: Matcher, threshold: float | None) -> tuple[float, float]:
    """The least score and the least cosine of a duplicate. No cosine overrides a caller's own threshold."""
    if threshold is None:
        return matcher.search_threshold, matcher.engine.least_cosine
    return checked_threshold(threshold), Engine.least_cosine


def crowded_threshold(threshold: float, crowd_cosine: float) -> float:
    """The threshold, raised in a crowded part of an index, where a wrong text more often scores high by chance."""
    odds = threshold * math.exp(_LOG_ODDS_A_COSINE * (min(max(crowd_cosine, _SPARSE), _DENSE) - _USUAL))
    return odds / (odds + 1 - threshold)
