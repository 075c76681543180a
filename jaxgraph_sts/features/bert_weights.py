"""A BERT model as the hub stores it: its sizes, and the names of its weights."""

import re
from dataclasses import dataclass

from jaxgraph_sts.io.weights import Weights


@dataclass(frozen=True)
class BertConfig:
    """A BERT model's sizes, named as in the hub's `config.json`."""

    vocab_size: int
    hidden_size: int
    num_hidden_layers: int
    num_attention_heads: int
    intermediate_size: int
    max_position_embeddings: int
    type_vocab_size: int
    layer_norm_eps: float


_HUB_NAMES = (
    (r"^bert\.", ""),
    (r"LayerNorm\.(weight|gamma)$", "LayerNorm.scale"),
    (r"LayerNorm\.beta$", "LayerNorm.bias"),
    (r"^embeddings\.word_embeddings\.weight", "pieces.embedding"),
    (r"^embeddings\.position_embeddings\.weight", "positions.embedding"),
    (r"^embeddings\.token_type_embeddings\.weight", "token_types.embedding"),
    (r"^embeddings\.LayerNorm", "input_norm"),
    (r"^encoder\.layer", "layers"),
    (r"attention\.self", "attention"),
    (r"attention\.output\.dense", "attention.output"),
    (r"attention\.output\.LayerNorm", "attention_norm"),
    (r"intermediate\.dense", "feed_forward.expand"),
    (r"output\.dense", "feed_forward.contract"),
    (r"output\.LayerNorm", "output_norm"),
    (r"\.weight$", ".kernel"),
)


def with_our_names(hub_weights: Weights) -> Weights:
    """The hub's weights under the names, and in the layout, of a `Bert`'s."""
    weights = {}
    for name, value in hub_weights.items():
        for theirs, ours in _HUB_NAMES:
            name = re.sub(theirs, ours, name)
        weights[name] = value.T if name.endswith(".kernel") else value
    return weights
