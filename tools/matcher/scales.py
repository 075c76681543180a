"""The last stage of the recipe: the scores' scales, fitted on pairs that neither stage trained on."""

import random
from collections import Counter
from dataclasses import replace

import numpy as np

from jaxgraph_sts.matching.stored import Parts
from jaxgraph_sts.matching.two_stage import TwoStageEngine
from jaxgraph_sts.training.scales import with_fitted_scales
from tools.matcher import mined
from tools.matcher.check import targets_of
from tools.matcher.examples import Example
from tools.matcher.groups import written_intents
from tools.matcher.mixture import with_implied_labels
from tools.matcher.teachers import MiniLmVectors

# For each task, the weight of each set. Within a set, both answers weigh the same.
WEIGHTS = {
    "duplicate": {"written": 1.0, "intents": 1.0, "paws": 0.5},
    "conflict": {"written": 1.0, "intents": 1.0, "paws": 0.5},
    "similarity": {"stsb": 1.0, "written": 0.2},
}
_INTENT_PAIRS = 1500


def scale_pairs(dev: dict[str, list[Example]], minilm: MiniLmVectors) -> list[Example]:
    topics, rng = written_intents(held_out=True), random.Random(0)
    intents = mined.by_intent(topics, "intents", _INTENT_PAIRS, minilm, rng, exact=True)
    intents += mined.within_groups(topics, "intents", _INTENT_PAIRS // 2, rng)
    return intents + [with_implied_labels(pair) for name in ("written", "paws", "stsb") for pair in dev[name]]


def with_scales(parts: Parts, pairs: list[Example]) -> Parts:
    engine, targets = TwoStageEngine(parts), targets_of(pairs).pair
    stages = engine.stages([(engine.words(pair.a), engine.words(pair.b)) for pair in pairs])
    weighted = {}
    for task, weights in WEIGHTS.items():
        cells = [(x.source, task == "similarity" or getattr(x, task)) for x in pairs]
        counts = Counter(cells)
        weighted[task] = targets[task] * np.array([[weights.get(x[0], 0) / counts[x]] for x in cells], np.float32)
    return replace(parts, model=with_fitted_scales(engine.model, engine.model.scales.weights(), *stages, weighted))
