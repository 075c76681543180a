"""DeBERTa-v3 (He et al. 2021) with an NLI head, as a pure function of its weights, in NumPy or JAX."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cache, cached_property
from typing import Any

import numpy as np
from jaxtyping import Float, Int
from tokenizers import Tokenizer

from jaxgraph_sts.features.bert_weights import with_our_names
from jaxgraph_sts.features.encoder import model_folder
from jaxgraph_sts.io.weights import load_weights
from jaxgraph_sts.nn.backend import Array, Params, namespace
from jaxgraph_sts.nn.functional import MASKED_LOGIT, dense, feed_forward, split_heads
from jaxgraph_sts.runtime.batching import Batch, pad_rows
from jaxgraph_sts.runtime.runner import Runner
from jaxgraph_sts.tasks import NLI_CLASSES
from jaxgraph_sts.text.lexemes import load_tokenizer


@dataclass(frozen=True)
class DebertaConfig:
    """The sizes that the weights' shapes do not give, named as in the hub's `config.json`."""

    num_attention_heads: int
    position_buckets: int
    max_position_embeddings: int
    layer_norm_eps: float


def nli_logits(params: Any, ids: Int[Array, "batch pieces"]) -> Float[Array, "batch 3"]:
    """The logits of each row, which holds a premise and a hypothesis. Padding is 0."""
    xp, config = namespace(ids), params.config
    x = _layer_norm(params.input_norm, params.pieces.embedding[ids], config)
    bias = (MASKED_LOGIT * (ids == 0).astype(x.dtype))[:, None, None, :]
    for layer in params.layers:
        x = _layer_norm(layer.attention_norm, x + disentangled_attention(layer.attention, x, bias, config), config)
        x = _layer_norm(layer.output_norm, x + feed_forward(layer.feed_forward, x, xp.gelu), config)
    return dense(params.classifier, xp.gelu(dense(params.pooler.dense, x[:, 0])))


def disentangled_attention(
    params: Any, x: Float[Array, "batch pieces width"], bias: Float[Array, "batch 1 1 pieces"], config: DebertaConfig
) -> Float[Array, "batch pieces width"]:
    """Attention whose score for pieces i and j is (q_i k_j + q_i K[i - j] + Q[i - j] k_j) / sqrt(3 d)."""
    length, heads = x.shape[1], config.num_attention_heads
    rows = _position_rows(length, config)
    query, key, value = (split_heads(dense(layer, x), heads) for layer in (params.query, params.key, params.value))
    position_query = split_heads(params.position_queries[rows][None], heads)
    position_key = split_heads(params.position_keys[rows][None], heads)
    i, j = np.ogrid[:length, :length]
    scores = query @ key.swapaxes(2, 3) + (query @ position_key.swapaxes(2, 3))[:, :, i, i - j + length - 1]
    scores += (key @ position_query.swapaxes(2, 3))[:, :, j, i - j + length - 1]
    weights = namespace(x).softmax(scores * (3 * query.shape[3]) ** -0.5 + bias)
    return dense(params.output, (weights @ value).swapaxes(1, 2).reshape(x.shape))


def _position_rows(length: int, config: DebertaConfig) -> Int[np.ndarray, " distances"]:
    """The row of the position table for each distance from 1 - length up. Far ones share rows on a log scale."""
    distances, near = np.arange(1 - length, length), config.position_buckets // 2
    far = np.log(np.maximum(abs(distances), near) / near) / np.log((config.max_position_embeddings - 1) / near)
    buckets = np.where(abs(distances) <= near, distances, np.sign(distances) * (np.ceil(far * (near - 1)) + near))
    return (buckets.astype(int) + config.position_buckets).clip(0, 2 * config.position_buckets - 1)


def _layer_norm(params: Any, x: Float[Array, "a b width"], config: DebertaConfig) -> Float[Array, "a b width"]:
    xp, x = namespace(x), x - x.mean(2, keepdims=True)
    x *= xp.rsqrt(xp.row_dot(x, x) / x.shape[2] + config.layer_norm_eps)[..., None]
    return x * params.scale[None, None] + params.bias[None, None]


class CrossEncoder:
    """A DeBERTa-v3 NLI model on the hub or in a folder. It is downloaded and read on first use."""

    def __init__(self, model: str) -> None:
        self.model = model

    def __call__(self, pairs: Sequence[tuple[str, str]]) -> Float[np.ndarray, "pairs 3"]:
        """The logits of contradiction, entailment and neutral for each premise and hypothesis."""
        rows = [np.array(x.ids, np.int32) for x in self._tokenizer.encode_batch(list(pairs))]
        logits = np.zeros((len(rows), len(NLI_CLASSES)), np.float32)

        def batch_of(batch: Batch) -> np.ndarray:
            return pad_rows([rows[member] for member in batch.members] or [rows[0][:0]], batch.shape)

        for members, found in self._runner.map(nli_logits, np.array([*map(len, rows)], int), batch_of):
            logits[members] = found[: len(members)]
        return logits

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        tokenizer = load_tokenizer(model_folder(self.model) / "tokenizer.json")
        tokenizer.no_padding()
        tokenizer.no_truncation()
        return tokenizer

    @cached_property
    def _runner(self) -> Runner:
        folder = model_folder(self.model)
        stored = json.loads((folder / "config.json").read_bytes())
        config = DebertaConfig(**{x.name: stored[x.name] for x in fields(DebertaConfig)})
        hub = load_weights(folder / "model.safetensors")
        hub = {re.sub(r"^deberta\.|_proj", "", name): x for name, x in hub.items()}
        positions, weights = hub.pop("encoder.rel_embeddings.weight"), with_our_names(hub)
        params = Params(config, weights)
        # The positions' queries and keys are the same for every text.
        positions = _layer_norm(params.encoder.LayerNorm, positions[None], config)[0]
        for number, layer in enumerate(params.layers):
            weights[f"layers.{number}.attention.position_queries"] = dense(layer.attention.query, positions)
            weights[f"layers.{number}.attention.position_keys"] = dense(layer.attention.key, positions)
        return Runner(Params(config, weights), "float32")


@cache
def cross_encoder(model: str) -> CrossEncoder:
    """The one `CrossEncoder` of that name, so that matchers share its gigabyte."""
    return CrossEncoder(model)
