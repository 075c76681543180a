"""The models that read each text alone and then compare two vectors: the baselines, GCN, R-GCN and GMN."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, PRNGKeyArray

from jaxgraph_sts.data.pairs import Task
from jaxgraph_sts.graphs.batches import PairBatch, by_pair, by_text
from jaxgraph_sts.graphs.constituency import NO_PHRASES, PhraseNodes
from jaxgraph_sts.graphs.schema import PADDING
from jaxgraph_sts.graphs.word_edges import STOP_WORD_SLOTS, word_edges
from jaxgraph_sts.models.convolution import GraphConvolution, RelationalConvolution
from jaxgraph_sts.models.head import CosineHead, MatchingHead, PairHead
from jaxgraph_sts.models.outputs import Outputs
from jaxgraph_sts.models.readers import GraphReader, LstmReader, MeanReader
from jaxgraph_sts.nn.layers import Projection, pair_dropout, split_key, unit_length

HEADS = ("auto", "cosine", "pair", "matching")


@dataclass(frozen=True)
class SiameseConfig:
    tasks: tuple[Task, ...]
    """It has one."""
    encoder_width: int
    width: int
    dropout: float
    head: str
    extended_head: bool
    drop_stop_words: bool
    bases: int
    temperature: float
    first_hidden: int
    second_hidden: int
    head_width: int = 150

    @property
    def phrase_nodes(self) -> PhraseNodes:
        return NO_PHRASES

    @property
    def sentence_width(self) -> int:
        return self.width

    @property
    def graph_widths(self) -> tuple[int, ...]:
        return self.width, self.first_hidden, self.second_hidden, self.width


def mean_reader(config: SiameseConfig, rngs: nnx.Rngs, *, weighted: bool = False) -> nnx.Module:
    return MeanReader(weighted=weighted)


def lstm_reader(config: SiameseConfig, rngs: nnx.Rngs, *, directions: int = 1) -> nnx.Module:
    return LstmReader(config.width, directions=directions, rngs=rngs)


def gcn_reader(config: SiameseConfig, rngs: nnx.Rngs) -> nnx.Module:
    return GraphReader(config.graph_widths, partial(GraphConvolution, rngs=rngs), config.dropout)


def rgcn_reader(config: SiameseConfig, rngs: nnx.Rngs) -> nnx.Module:
    layer = partial(RelationalConvolution, bases=config.bases, temperature=config.temperature, rngs=rngs)
    return GraphReader(config.graph_widths, layer, config.dropout)


def _head(config: SiameseConfig, rngs: nnx.Rngs) -> nnx.Module:
    (task,) = config.tasks
    if config.head == "matching":
        return MatchingHead(config.width, task, config.dropout, rngs=rngs)
    if config.head == "cosine" or (config.head == "auto" and task.name == "duplicate"):
        return CosineHead(task)
    return PairHead(config.width, config.head_width, task, extended=config.extended_head, rngs=rngs)


class Siamese(nnx.Module):
    def __init__(
        self, config: SiameseConfig, reader: Callable[[SiameseConfig, nnx.Rngs], nnx.Module], *, rngs: nnx.Rngs
    ) -> None:
        self.projection = Projection(config.encoder_width, config.width)
        self.stop_words = nnx.Variable(jnp.full(STOP_WORD_SLOTS, PADDING)) if config.drop_stop_words else None
        self.reader = reader(config, rngs)
        self.head = _head(config, rngs)
        self.config = config

    def __call__(self, batch: PairBatch, key: PRNGKeyArray | None = None) -> Outputs:
        """Dropout is on when there is a key."""
        reading_key, head_key = split_key(key, 2)
        sentences = self.encode(batch, reading_key)
        arguments = (head_key,) if isinstance(self.head, MatchingHead) else ()
        logits = self.head(sentences[:, 0], sentences[:, 1], *arguments)
        return Outputs({self.config.tasks[0].name: logits}, sentences)

    def encode(self, batch: PairBatch, key: PRNGKeyArray | None = None) -> Float[Array, "pairs 2 width"]:
        """Of one length, since equation 2's mean shrinks the states with every layer."""
        parses, identities, vectors = jax.tree.map(by_text, (batch.parses, batch.lexemes.identities, batch.vectors))
        dropped = jnp.isin(identities, self.stop_words[...] if self.stop_words is not None else jnp.array([PADDING]))
        input_key, reader_key = split_key(key, 2)
        # A word that word2vec lacks has a vector of zeros, and keeps it.
        x = self.projection(vectors.astype(jnp.float32)) * vectors.any(2, keepdims=True)
        x = pair_dropout(x, self.config.dropout, input_key)
        sentences = self.reader(x, jax.vmap(word_edges)(parses, dropped), reader_key)
        return by_pair(unit_length(sentences) * self.config.width**0.5)
