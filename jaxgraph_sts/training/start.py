"""The model that a run starts from: a new one fitted to its features, or another run's."""

import logging
from pathlib import Path

import numpy as np
from flax import nnx
from jaxtyping import UInt64

from jaxgraph_sts.data.datasets import Dataset
from jaxgraph_sts.data.splits import pair_hashes
from jaxgraph_sts.errors import InputError
from jaxgraph_sts.features.cache import parse_of
from jaxgraph_sts.features.projection import principal_projection
from jaxgraph_sts.features.tags import tag_vectors
from jaxgraph_sts.models.hgat import Hgat
from jaxgraph_sts.models.variants import VARIANTS
from jaxgraph_sts.nn.weights import Weights, load_weights, weights_of, with_weights
from jaxgraph_sts.training.loop import TrainingData
from jaxgraph_sts.training.run import SEEN, Description, load_model

logger = logging.getLogger(__name__)

_PAIRS_TO_FIT = 3000


def inherited_weights(description: Description) -> Weights:
    """All the weights of the run named by --init-from, less its head if its task was another."""
    folder = Path(description.settings.init_from)
    source, model = load_model(folder)
    if source.encoder_fingerprint != description.encoder_fingerprint:
        raise InputError(f"{folder} was trained on other word vectors (--features {source.settings.features})")
    if (source.model.width, source.model.heads) != (description.model.width, description.model.heads):
        raise InputError(f"{folder} has another shape: --width {source.model.width} --heads {source.model.heads}")
    same_task = source.model.task == description.model.task
    logger.info("starting from %s%s", folder, "" if same_task else ", with a new head for the new task")
    return {name: value for name, value in weights_of(model).items() if same_task or not name.startswith("head.")}


def seen_pairs(dataset: Dataset, init_from: str) -> UInt64[np.ndarray, " pairs"]:
    """The hashes of all the pairs that the model trains on, here or in the runs before. Warns of a leak from those."""
    inherited = load_weights(Path(init_from) / SEEN)["hashes"] if init_from else pair_hashes([])
    for split in ("dev", "test"):
        if leaked := np.isin(pair_hashes(dataset.splits[split]), inherited).sum():
            logger.warning(
                "warning: %s has trained on %d of these %s pairs, which flatters it", init_from, leaked, split
            )
    return np.union1d(inherited, pair_hashes(dataset.splits["train"]))


def fitted_weights(description: Description, data: TrainingData) -> Weights:
    """The projection and the tag vectors, from training pairs spread evenly over the split."""
    train = data.splits["train"]
    sentences = [
        records for index in train[:: 1 + len(train) // _PAIRS_TO_FIT] for records in data.buckets.pairs[index]
    ]
    vectors = np.concatenate([records["vectors"] for records in sentences], dtype=np.float32)
    mean, axes = principal_projection(vectors, description.model.width)
    tags = tag_vectors(map(parse_of, sentences), description.model.edge_width)
    return {"projection.mean": mean, "projection.axes": axes, "edge_tags": tags}


def starting_model(description: Description, given: Weights) -> Hgat:
    def build(seed: int = 0) -> Hgat:
        return VARIANTS[description.settings.variant](description.model, rngs=nnx.Rngs(seed))

    return with_weights(build, weights_of(build(description.settings.seed)) | given)
