"""The model that a run starts from: a new one fitted to its features, or another run's."""

import logging
from pathlib import Path

import numpy as np
from flax import nnx
from jaxtyping import UInt64

from jaxgraph_sts.datasets.catalog import Dataset
from jaxgraph_sts.datasets.splits import pair_hashes
from jaxgraph_sts.errors import InputError
from jaxgraph_sts.features.encoder import Encoder
from jaxgraph_sts.inference.bundle import load_network, load_tuned_encoder
from jaxgraph_sts.io.weights import Weights, load_weights
from jaxgraph_sts.models.tuned_encoder import WithEncoder
from jaxgraph_sts.models.variant import flag
from jaxgraph_sts.models.variants import Model, ModelConfig, variant_named
from jaxgraph_sts.nn.layers import principal_projection
from jaxgraph_sts.runtime.weights import weights_of
from jaxgraph_sts.training.pairs import TrainingData
from jaxgraph_sts.training.run import SEEN, RunDescription
from jaxgraph_sts.training.settings import Settings

logger = logging.getLogger(__name__)

_PAIRS_TO_FIT = 3000
_ENCODER = "tuned_encoder."


def inherited_weights(description: RunDescription) -> Weights:
    """All the weights of the run named by --init-from, less its head if its task was another."""
    folder = Path(description.settings.init_from)
    source, model = RunDescription.read(folder), load_network(folder)
    if source.encoder_fingerprint != description.encoder_fingerprint:
        raise InputError(f"{folder} was trained on other word vectors (--features {source.settings.features.features})")
    weights, strict = weights_of(model), variant_named(description.settings.variant).strict_prefixes
    ours = weights_of(starting_model(description.model, description.settings, {})) if strict else {}
    if type(source.model) is not type(description.model) or any(x.startswith(strict) for x in weights.keys() - ours):
        raise InputError(f"{folder} holds another kind of model: --variant {source.settings.variant}")
    shape = {name: value for name, value in source.settings.model.items() if name in ("width", "heads")}
    if not shape.items() <= description.settings.model.items():
        raise InputError(f"{folder} has another shape: {' '.join(f'{flag(name)} {x}' for name, x in shape.items())}")
    if (tuned := load_tuned_encoder(folder)) and not description.settings.optimizer.tune_encoder:
        raise InputError(f"{folder} has an encoder of its own: go on from it with --tune-encoder")
    weights |= {_ENCODER + name: x for name, x in tuned.items()}
    same_task = source.model.tasks == description.model.tasks
    logger.info("starting from %s%s", folder, "" if same_task else ", with a new head for the new task")
    return {name: value for name, value in weights.items() if same_task or not name.startswith(("head.", "heads."))}


def seen_pairs(dataset: Dataset, init_from: str) -> UInt64[np.ndarray, " pairs"]:
    """The hashes of all the pairs that the model trains on, here or in the runs before. Warns of a leak from those."""
    inherited = load_weights(Path(init_from) / SEEN)["hashes"] if init_from else pair_hashes([])
    for split in ("dev", "test"):
        if leaked := np.isin(pair_hashes(dataset.splits[split]), inherited).sum():
            message = "warning: %s has trained on %d of these %s pairs, which flatters it"
            logger.warning(message, init_from, leaked, split)
    return np.union1d(inherited, pair_hashes(dataset.splits["train"]))


def fitted_weights(description: RunDescription, data: TrainingData) -> Weights:
    """The projection and what else the variant fits, from training pairs spread evenly over the split."""
    train, config = data.splits["train"], description.model
    sentences = [text for index in train[:: 1 + len(train) // _PAIRS_TO_FIT] for text in data.buckets.pairs[index]]
    vectors = np.concatenate([records["vectors"] for records in sentences], dtype=np.float32)
    if not vectors.any():
        raise InputError("the word vectors have none of the training words")
    mean, axes = principal_projection(vectors[vectors.any(1)], config.sentence_width)
    fit_weights = variant_named(description.settings.variant).fit_weights
    return {"projection.mean": mean, "projection.axes": axes} | (fit_weights(config, sentences) if fit_weights else {})


def starting_model(config: ModelConfig, settings: Settings, given: Weights) -> Model | WithEncoder:
    """A new model with the `given` weights, and random ones for the rest. It holds the encoder if that is trained."""
    variant = variant_named(settings.variant)
    network = variant.restore(config, weights_of(variant.build(config, rngs=nnx.Rngs(settings.seed))) | given)
    if not settings.optimizer.tune_encoder:
        return network
    tuned = {name.removeprefix(_ENCODER): x for name, x in given.items() if name.startswith(_ENCODER)}
    return WithEncoder(network, Encoder(settings.features.encoder_spec, tuned=tuned).bert)
