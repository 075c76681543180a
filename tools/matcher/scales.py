"""The last stage of the recipe: the scales, which turn a cosine and the check's logits into scores."""

from dataclasses import dataclass, replace

import numpy as np

from jaxgraph_sts.inference.bundle import Bundle, Calibration
from jaxgraph_sts.inference.two_stage import TwoStageEngine
from jaxgraph_sts.training.scales import with_fitted_scales
from tools.matcher.check import targets_of
from tools.matcher.examples import Example


@dataclass(frozen=True)
class Chosen:
    """Settings that were chosen on the dev pairs and on the tuning half of the unseen domains.

    A fit to the dev pairs alone trusts the check far more than other domains bear out.
    """

    scales: dict[str, float | tuple[float, float]]
    odds_bound: float
    search_threshold: float


CHOSEN = {
    "fast": Chosen(
        {
            "duplicate": (26, 0),
            "duplicate_check": 0.55,
            "veto": 0.28,
            "duplicate_output": (0.7, -0.4),
            "conflict": (2, -4.2),
        },
        odds_bound=4.0,
        search_threshold=0.982,
    ),
    "accurate": Chosen(
        {
            "duplicate": (38, -1.9),
            "duplicate_check": 0.43,
            "veto": 0.15,
            "duplicate_output": (0.7, -1.37),
            "conflict": (1.55, -3.85),
        },
        odds_bound=2.6,
        search_threshold=0.965,
    ),
}
# The weight of each set in the fit of similarity.
_GRADED = {"stsb": 1.0, "written": 0.2}


def with_scales(parts: Bundle, chosen: Chosen, dev: dict[str, list[Example]]) -> Bundle:
    """Similarity's are fitted, on pairs that neither stage trained on."""
    engine, pairs = TwoStageEngine(parts), [pair for name in _GRADED for pair in dev[name]]
    stages = engine.stages([(engine.words(pair.a), engine.words(pair.b)) for pair in pairs])
    weights = np.array([[_GRADED[pair.source] / len(dev[pair.source])] for pair in pairs], np.float32)
    targets = {"similarity": targets_of(pairs).pair["similarity"] * weights}
    model = with_fitted_scales(engine.model, ("similarity", "similarity_check"), *stages, targets)
    model.scales.assign(chosen.scales)
    model.config = replace(model.config, odds_bound=chosen.odds_bound)
    return replace(parts, model=model, calibration=Calibration(search_threshold=chosen.search_threshold))
