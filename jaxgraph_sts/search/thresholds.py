"""The task that decides a match, and the score that the best of many texts must reach."""

import math
from typing import NamedTuple

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.inference.engine import Engine
from jaxgraph_sts.inference.inputs import checked_threshold
from jaxgraph_sts.inference.matcher import Matcher
from jaxgraph_sts.tasks import CONFLICT, DUPLICATE, NLI, Task

CANDIDATES = 5
"""How many of a text's nearest are scored, to find its match."""
CROWD = 10
"""The cosine of a query's neighbour of this rank tells how crowded its part of an index is."""
_USUAL, _DENSE = 0.5, 0.7
_LOG_ODDS_A_COSINE = 9


class Policy(NamedTuple):
    """What makes two texts a match."""

    task: Task
    threshold: float
    least_cosine: float = Engine.least_cosine
    rises_in_crowds: bool = False

    def threshold_among(self, crowd_cosine: float) -> float:
        """The threshold in a part of an index. Where many texts are near, one more often has the intent by chance."""
        if not self.rises_in_crowds or crowd_cosine <= _USUAL:
            return self.threshold
        odds = self.threshold * math.exp(_LOG_ODDS_A_COSINE * (min(crowd_cosine, _DENSE) - _USUAL))
        return odds / (odds + 1 - self.threshold)


def match_policy(matcher: Matcher, task: str | None, threshold: float | None) -> Policy:
    """The policy for a caller's arguments. Nothing overrides a caller's own threshold."""
    calibration, chosen = (
        matcher.bundle.calibration,
        matcher.engine.task(matcher.default_task if task is None else task),
    )
    if chosen in (NLI, CONFLICT):
        raise InputError(f"the task {chosen.name!r} does not say whether two texts match: use equivalent or duplicate")
    if threshold is not None:
        return Policy(chosen, checked_threshold(threshold))
    if chosen.graded and chosen.name != calibration.task:
        raise InputError("similarity has no threshold of its own: give one, or calibrate the model for it")
    rises = chosen == DUPLICATE and chosen.name in calibration.search_thresholds
    return Policy(chosen, calibration.search_threshold_of(chosen.name), matcher.engine.least_cosine, rises)
