"""The last stage of the recipe: the output layer, which turns a cosine and the check's logits into scores."""

from dataclasses import dataclass, replace

import numpy as np

from jaxgraph_sts.features.spec import DEBERTA
from jaxgraph_sts.inference.bundle import Bundle
from jaxgraph_sts.inference.two_stage import TwoStageEngine
from jaxgraph_sts.io.weights import Weights
from jaxgraph_sts.models.coverage import CoverageConfig
from jaxgraph_sts.tasks import Calibration
from jaxgraph_sts.training.output_layer import with_fitted_output, with_output_weights
from tools.matcher.check import targets_of
from tools.matcher.corpus import Example


@dataclass(frozen=True)
class Chosen:
    """Settings that were chosen on the dev pairs and on the tuning half of the unseen domains.

    A fit to the dev pairs alone trusts the check far more than other domains bear out.
    """

    weights: dict[str, float | tuple[float, float]]
    odds_bound: float
    search_thresholds: dict[str, float]
    equivalent: tuple[float, float, float]
    """The weights of the cosine, the constant and the cost. They were chosen on replayed questions."""
    cross_encoder: str = ""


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
        search_thresholds={"duplicate": 0.982, "equivalent": 0.85},
        equivalent=(18, 1.3, 1),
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
        search_thresholds={"duplicate": 0.965, "equivalent": 0.85},
        cross_encoder=DEBERTA,
        equivalent=(16, 1.9, 1),
    ),
}
# Enough to bring any pair under the threshold.
_CONTRADICTION_VETO = 0.55
# The weight of each set in the fit of similarity.
_GRADED = {"stsb": 1.0, "written": 0.2}


def with_output_layer(parts: Bundle, chosen: Chosen, dev: dict[str, list[Example]]) -> Bundle:
    """Similarity's weights are fitted, on pairs that neither stage trained on."""
    engine, pairs = TwoStageEngine(parts), [pair for name in _GRADED for pair in dev[name]]
    stages = engine.cosines_and_logits([(engine.words(pair.a), engine.words(pair.b)) for pair in pairs])
    weights = np.array([[_GRADED[pair.source] / len(dev[pair.source])] for pair in pairs], np.float32)
    targets = {"similarity": targets_of(pairs).pair["similarity"] * weights}
    fitted = with_fitted_output(parts, ("similarity", "similarity_check"), *stages, targets)
    config = replace(parts.config, odds_bound=chosen.odds_bound)
    return replace(with_output_weights(fitted, chosen.weights), config=config)


def with_coverage(bundle: Bundle, coverage: Weights, chosen: Chosen) -> Bundle:
    """The bundle with coverage layers, and so with the task "equivalent" as its default."""
    config = replace(bundle.config, coverage=CoverageConfig())
    calibration = Calibration(
        task="equivalent",
        search_thresholds=chosen.search_thresholds,
        contradiction_veto=_CONTRADICTION_VETO,
        cross_encoder=chosen.cross_encoder,
    )
    others = {name: x for name, x in bundle.weights.items() if not name.startswith("coverage.")}
    bundle = replace(bundle, config=config, weights=others | coverage, calibration=calibration)
    return with_output_weights(bundle, {"equivalent": chosen.equivalent})
