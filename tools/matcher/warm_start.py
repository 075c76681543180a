"""The weights that `accurate` starts from: those of `fast`, with MiniLM's word vectors turned to fit its table."""

import numpy as np
from scipy.linalg import orthogonal_procrustes

from jaxgraph_sts.matching.stored import load_parts
from jaxgraph_sts.models.align import AlignConfig, sum_of_pieces
from jaxgraph_sts.nn.layers import unit_length
from jaxgraph_sts.nn.weights import Weights, weights_of
from jaxgraph_sts.training.loop import TrainingData
from jaxgraph_sts.training.start import fitted_weights

_PAIRS = 3000


def weights_from_fast(config: AlignConfig, data: TrainingData) -> Weights:
    weights = weights_of(load_parts("fast").model) | fitted_weights(config, data)
    words = np.concatenate([text for row in data.splits["train"][:_PAIRS] for text in data.buckets.pairs[row]])
    static = np.asarray(sum_of_pieces(weights.pop("meanings.embedding"), words["pieces"]))
    projected = (words["vectors"] - weights["projection.mean"]) @ weights["projection.axes"]
    rotation, _ = orthogonal_procrustes(projected, unit_length(static))
    scale = np.linalg.norm(static, axis=1).mean() / np.linalg.norm(projected, axis=1).mean() * config.meaning_width**0.5
    return weights | {"projection.axes": scale * weights["projection.axes"] @ rotation}
