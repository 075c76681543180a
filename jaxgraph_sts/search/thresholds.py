"""What makes a candidate a match, for lookups and deduplication alike: its task, its score and the threshold."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.inference.engine import Engine, Vectors
from jaxgraph_sts.inference.inputs import checked_threshold
from jaxgraph_sts.inference.matcher import Matcher
from jaxgraph_sts.tasks import CONFLICT, DUPLICATE, NLI, Task
from jaxgraph_sts.text.exact import values_differ, values_of
from jaxgraph_sts.text.greetings import unsigned
from jaxgraph_sts.text.verbatim import have_one_form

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
        return shifted(self.threshold, _LOG_ODDS_A_COSINE * (min(crowd_cosine, _DENSE) - _USUAL))


def match_policy(matcher: Matcher, task: str | None, threshold: float | None) -> Policy:
    """The policy for a caller's arguments. Nothing overrides a caller's own threshold."""
    calibration = matcher.bundle.calibration
    chosen = matcher.engine.task(matcher.default_task if task is None else task)
    if chosen in (NLI, CONFLICT):
        raise InputError(f"the task {chosen.name!r} does not say whether two texts match: use equivalent or duplicate")
    if threshold is not None:
        return Policy(chosen, checked_threshold(threshold))
    if chosen.graded and chosen.name != calibration.task:
        raise InputError("similarity has no threshold of its own: give one, or calibrate the model for it")
    rises = chosen == DUPLICATE and chosen.name in calibration.search_thresholds
    return Policy(chosen, calibration.search_threshold_of(chosen.name), matcher.engine.least_cosine, rises)


def match_scores(
    engine: Engine, task: Task, pairs: Sequence[tuple[str, str]], vectors: Vectors, least: float
) -> Float[np.ndarray, " pairs"]:
    """Each pair's score, or minus infinity if it `cannot_match`. One under `least` may be any other that is."""
    asked = [row for row, pair in enumerate(pairs) if not cannot_match(*pair)]
    scores = np.full(len(pairs), -np.inf, np.float32)
    scores[asked] = engine.predict(task, [pairs[row] for row in asked], vectors, least)
    return scores


def cannot_match(a: str, b: str) -> bool:
    """Whether the texts have different values, such as ids or dates, which no model and no threshold may overlook."""
    if not (values_of(b).values and values_of(a).values):  # Most texts have none.
        return False
    return values_differ(values_of(unsigned(a)), values_of(unsigned(b))) and not have_one_form(a, b)


def shifted(score: float, log_odds: float) -> float:
    """The score whose log-odds are so much higher."""
    odds = score * math.exp(log_odds)
    return odds / (odds + 1 - score)
