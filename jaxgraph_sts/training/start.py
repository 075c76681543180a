"""The model that a run starts from: a new one fitted to its features, or another run's."""

import logging
from pathlib import Path

import numpy as np
from flax import nnx
from jaxtyping import Float, UInt64

from jaxgraph_sts.data.datasets import Dataset
from jaxgraph_sts.data.splits import pair_hashes
from jaxgraph_sts.errors import InputError
from jaxgraph_sts.features.projection import principal_projection
from jaxgraph_sts.features.records import parse_of
from jaxgraph_sts.features.tags import tag_vectors
from jaxgraph_sts.graphs.word_edges import stop_word_identities
from jaxgraph_sts.models.hgat import HgatConfig
from jaxgraph_sts.models.siamese import Siamese
from jaxgraph_sts.models.variants import VARIANTS, Model, ModelConfig
from jaxgraph_sts.nn.weights import Weights, load_weights, weights_of
from jaxgraph_sts.training.loop import TrainingData
from jaxgraph_sts.training.run import SEEN, Description, load_model
from jaxgraph_sts.training.settings import Settings

logger = logging.getLogger(__name__)

_PAIRS_TO_FIT = 3000


def inherited_weights(description: Description) -> Weights:
    """All the weights of the run named by --init-from, less its head if its task was another."""
    folder = Path(description.settings.init_from)
    source, model = load_model(folder)
    if source.encoder_fingerprint != description.encoder_fingerprint:
        raise InputError(f"{folder} was trained on other word vectors (--features {source.settings.features})")
    heads = ("head.", "heads.")
    ours = weights_of(starting_model(description.model, description.settings, {})) if isinstance(model, Siamese) else {}
    body = {name for name in weights_of(model) if not name.startswith((*heads, "projection.", "stop_words"))}
    if type(source.model) is not type(description.model) or (isinstance(model, Siamese) and not body <= set(ours)):
        raise InputError(f"{folder} holds another kind of model: --variant {source.settings.variant}")
    if (source.settings.width, source.settings.heads) != (description.settings.width, description.settings.heads):
        raise InputError(f"{folder} has another shape: --width {source.settings.width} --heads {source.settings.heads}")
    same_task = source.model.tasks == description.model.tasks
    logger.info("starting from %s%s", folder, "" if same_task else ", with a new head for the new task")
    return {name: value for name, value in weights_of(model).items() if same_task or not name.startswith(heads)}


def seen_pairs(dataset: Dataset, init_from: str) -> UInt64[np.ndarray, " pairs"]:
    """The hashes of all the pairs that the model trains on, here or in the runs before. Warns of a leak from those."""
    inherited = load_weights(Path(init_from) / SEEN)["hashes"] if init_from else pair_hashes([])
    for split in ("dev", "test"):
        if leaked := np.isin(pair_hashes(dataset.splits[split]), inherited).sum():
            logger.warning(
                "warning: %s has trained on %d of these %s pairs, which flatters it", init_from, leaked, split
            )
    return np.union1d(inherited, pair_hashes(dataset.splits["train"]))


def first_weights(description: Description, data: TrainingData) -> Weights:
    return inherited_weights(description) if description.settings.init_from else fitted_weights(description.model, data)


def fitted_weights(config: ModelConfig, data: TrainingData) -> Weights:
    """The projection and the tag vectors, from training pairs spread evenly over the split."""
    train = data.splits["train"]
    sentences = [
        records for index in train[:: 1 + len(train) // _PAIRS_TO_FIT] for records in data.buckets.pairs[index]
    ]
    vectors = np.concatenate([records["vectors"] for records in sentences], dtype=np.float32)
    if not vectors.any():
        raise InputError("the word vectors have none of the training words")
    weights = _projection(vectors[vectors.any(1)], config.sentence_width)
    if isinstance(config, HgatConfig):
        weights["edge_tags"] = tag_vectors(map(parse_of, sentences), config.edge_width)
    return weights


def _projection(vectors: Float[np.ndarray, "words inputs"], width: int) -> Weights:
    return dict(zip(("projection.mean", "projection.axes"), principal_projection(vectors, width), strict=True))


def starting_model(config: ModelConfig, settings: Settings, given: Weights) -> Model:
    variant = VARIANTS[settings.variant]
    weights = weights_of(variant.build(config, rngs=nnx.Rngs(settings.seed)))
    if "stop_words" in weights:
        weights["stop_words"] = stop_word_identities()
    return variant.restore(config, weights | given)
