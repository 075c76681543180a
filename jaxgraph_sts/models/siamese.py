"""The models that read each text alone and then compare two vectors: the baselines, GCN, R-GCN and GMN.

A reader turns one text's word vectors into one vector. A text's words are those whose tag is not `PADDING`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import jraph
from flax import nnx
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.graphs.batches import PairBatch, by_pair, by_text
from jaxgraph_sts.graphs.blocks import graph_of_each_node
from jaxgraph_sts.graphs.constituency import NO_PHRASES
from jaxgraph_sts.graphs.dependency import WordEdges, dependency_blocks, stop_word_identities
from jaxgraph_sts.graphs.schema import PADDING
from jaxgraph_sts.models.convolution import GraphConvolution, RelationalConvolution
from jaxgraph_sts.models.head import CosineHead, MatchingHead, PairHead
from jaxgraph_sts.models.variant import Option, Outputs, Range, Variant
from jaxgraph_sts.nn.functional import embed_ids, l2_normalize, pair_dropout, split_key, weighted_mean
from jaxgraph_sts.nn.layers import Dense, Projection
from jaxgraph_sts.syntax.labels import UNIVERSAL_TAGS
from jaxgraph_sts.tasks import Task

HEADS = ("auto", "cosine", "pair", "matching")
WordStates = Float[Array, "texts words inputs"]
TextVectors = Float[Array, "texts width"]
# Adam moves every weight at about one pace, which would be too slow for so few.
TAG_GAIN = 10.0


@dataclass(frozen=True)
class SiameseConfig:
    """The task, sizes and options of a `Siamese` network."""

    tasks: tuple[Task, ...]
    """The model's one task, as a tuple."""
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
    phrase_nodes = NO_PHRASES

    @property
    def sentence_width(self) -> int:
        return self.width


Reader = Callable[[SiameseConfig, nnx.Rngs], nnx.Module]


class MeanReader(nnx.Module):
    """The mean of a text's word vectors. With `weighted`, each part of speech has its own weight in it."""

    def __init__(self, config: SiameseConfig, rngs: nnx.Rngs, *, weighted: bool = False) -> None:
        self.log_weights = nnx.Param(jnp.zeros((len(UNIVERSAL_TAGS), 1))) if weighted else None

    def __call__(self, x: WordStates, edges: WordEdges, key: PRNGKeyArray | None) -> TextVectors:
        weights = ((edges.tags != PADDING) & x.any(2)).astype(x.dtype)
        if self.log_weights is not None:
            weights *= jnp.exp(TAG_GAIN * embed_ids(self.log_weights, edges.tags)[..., 0])
        return weighted_mean(x, weights)


class Lstm(nnx.Module):
    """One direction of an LSTM, which passes over padding."""

    def __init__(self, inputs: int, width: int, *, rngs: nnx.Rngs) -> None:
        self.from_input = Dense(inputs, 4 * width, rngs=rngs)
        self.from_state = Dense(width, 4 * width, use_bias=False, kernel_init=nnx.initializers.orthogonal(), rngs=rngs)

    def __call__(self, x: WordStates, is_word: Bool[Array, "texts words"], *, reverse: bool) -> TextVectors:
        """The state after the last word read."""

        def step(state: tuple[Array, Array], word: tuple[Array, Array]) -> tuple[tuple[Array, Array], None]:
            (h, c), (inputs, real) = state, word
            i, f, g, o = jnp.split(inputs + self.from_state(h), 4, axis=1)
            cell = jax.nn.sigmoid(f + 1) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
            return (jnp.where(real, jax.nn.sigmoid(o) * jnp.tanh(cell), h), jnp.where(real, cell, c)), None

        zeros = jnp.zeros((len(x), self.from_state.in_features))
        words = self.from_input(x.swapaxes(0, 1)), is_word.T[..., None]
        return jax.lax.scan(step, (zeros, zeros), words, reverse=reverse)[0][0]


class LstmReader(nnx.Module):
    """The last states of an LSTM in one or two directions, side by side. The directions share the width."""

    def __init__(self, config: SiameseConfig, rngs: nnx.Rngs, *, directions: int = 1) -> None:
        width = config.width
        self.directions = nnx.List([Lstm(width, width // directions, rngs=rngs) for _ in range(directions)])

    def __call__(self, x: WordStates, edges: WordEdges, key: PRNGKeyArray | None) -> TextVectors:
        states = [lstm(x, edges.tags != PADDING, reverse=number > 0) for number, lstm in enumerate(self.directions)]
        return jnp.concatenate(states, axis=1)


class GraphReader(nnx.Module):
    """Graph layers with Leaky ReLU between them, then the mean of the words. It takes `dependency_graphs`."""

    def __init__(self, config: SiameseConfig, layer: Callable[[int, int], nnx.Module]) -> None:
        widths = config.width, config.first_hidden, config.second_hidden, config.width
        self.layers = nnx.List([layer(*sizes) for sizes in pairwise(widths)])
        self.dropout = config.dropout

    def __call__(self, graphs: jraph.GraphsTuple, key: PRNGKeyArray | None) -> Float[Array, "graphs width"]:
        owners, (first, *rest) = graph_of_each_node(graphs), self.layers
        h = first(graphs)
        for layer, layer_key in zip(rest, split_key(key, len(rest)), strict=True):
            masks = pair_dropout(jnp.ones((len(graphs.n_node) - 1, 1, h.shape[1])), self.dropout, layer_key)[:, 0]
            h = jax.nn.leaky_relu(h) * masks.at[owners].get(mode="clip")
            h = layer(graphs._replace(nodes=graphs.nodes._replace(vectors=h)))
        return jraph.segment_mean(h, owners, len(graphs.n_node), indices_are_sorted=True)


def gcn_reader(config: SiameseConfig, rngs: nnx.Rngs) -> nnx.Module:
    return GraphReader(config, partial(GraphConvolution, rngs=rngs))


def rgcn_reader(config: SiameseConfig, rngs: nnx.Rngs) -> nnx.Module:
    layer = partial(RelationalConvolution, bases=config.bases, temperature=config.temperature, rngs=rngs)
    return GraphReader(config, layer)


def _head(config: SiameseConfig, rngs: nnx.Rngs) -> nnx.Module:
    (task,) = config.tasks
    if config.head == "matching":
        return MatchingHead(config.width, task, config.dropout, rngs=rngs)
    if config.head == "cosine" or (config.head == "auto" and task.name == "duplicate"):
        return CosineHead(task)
    return PairHead(config.width, config.head_width, task, extended=config.extended_head, rngs=rngs)


class Siamese(nnx.Module):
    """A network that reads each text alone into one vector, and compares the two vectors with a head."""

    def __init__(self, config: SiameseConfig, reader: Reader, *, reads_graphs: bool = False, rngs: nnx.Rngs) -> None:
        self.projection = Projection(config.encoder_width, config.width)
        self.stop_words = nnx.Variable(jnp.asarray(stop_word_identities())) if config.drop_stop_words else None
        self.reader = reader(config, rngs)
        self.head = _head(config, rngs)
        self.config, self.reads_graphs = config, reads_graphs

    def __call__(self, batch: PairBatch, key: PRNGKeyArray | None = None) -> Outputs:
        """The outputs for a batch. Dropout is on when there is a key."""
        reading_key, head_key = split_key(key, 2)
        sentences = self.encode(batch, reading_key)
        arguments = (head_key,) if isinstance(self.head, MatchingHead) else ()
        logits = self.head(sentences[:, 0], sentences[:, 1], *arguments)
        return Outputs({self.config.tasks[0].name: logits}, sentences)

    def encode(self, batch: PairBatch, key: PRNGKeyArray | None = None) -> Float[Array, "pairs 2 width"]:
        """The texts' vectors, scaled to one length, since equation 2's mean shrinks the states with every layer."""
        stop_words = self.stop_words[...] if self.stop_words is not None else jnp.array([PADDING])
        vectors, dropped = by_text(batch.vectors), jnp.isin(batch.lexemes.identities, stop_words)
        input_key, reader_key = split_key(key, 2)
        # A word that word2vec lacks has a vector of zeros, and keeps it.
        x = self.projection(vectors.astype(jnp.float32)) * vectors.any(2, keepdims=True)
        x = pair_dropout(x, self.config.dropout, input_key)
        blocks = dependency_blocks(batch.parses, by_pair(x), dropped)
        if self.reads_graphs:  # What the reader makes of a padding graph need not even be finite.
            is_text = by_text(batch.parses.length)[:, None] > 0
            sentences = jnp.where(is_text, self.reader(blocks.graphs_tuple(), reader_key)[: len(x)], 0)
        else:
            sentences = self.reader(x, WordEdges(blocks.nodes.types, blocks.dense_edges().types), reader_key)
        return by_pair(l2_normalize(sentences) * self.config.width**0.5)


_OPTIONS = {
    "head": Option("auto", "of a baseline or GCN; 'auto' is cosine for duplicates and else HGAT's pair", choices=HEADS),
    "drop_stop_words": Option(False, "as the second paper does, with 'not', 'to' and 'from' among them"),
    "first_hidden": Option(384, "width after the first layer of a GCN", 1),
    "second_hidden": Option(192, "width after its second", 1),
    "bases": Option(0, "R-GCN's matrices are mixed from this many; 0 gives each part of speech its own", 0),
    "temperature": Option(1.0, "of R-GCN's attention", 0.001),
}


def siamese_variant(reader: Reader, *, reads_graphs: bool = False, **settings: Any) -> Variant:
    """A variant that reads each text alone into one vector, and compares the two with a built-in head.

    Args:
        reader: Makes the module that reads, as `reader(config, rngs)`. The module is called as
            `module(x, edges, key)`, with word vectors of shape [texts, words, width], and returns [texts, width].
            `edges.tags` is `PADDING` where there is no word.
        reads_graphs: Call the module as `module(graphs, key)` instead, with the `jraph.GraphsTuple` of
            `dependency_graphs`. It returns one vector for each graph, padding included.
        **settings: The defaults in which the variant departs from the usual ones.

    Returns:
        The `Variant`, to pass to `register_variant`.
    """
    build = partial(Siamese, reader=reader, reads_graphs=reads_graphs)
    return Variant(build, SiameseConfig, settings, _OPTIONS, needs_phrases=False, strict_prefixes=("reader.",))


def _check_even_width(settings: Mapping[str, Any]) -> None:
    if settings["width"] % 2:
        raise InputError(f"--width {settings['width']} must be even, since two directions share it")


_PAPER = {"features": "word2vec", "parser": "spacy", "drop_stop_words": True, "split": "random"}
_graph_variant = partial(siamese_variant, reads_graphs=True, batch_size=64, l2=0.0, dropout=0.1)
_GCN_SEARCH = {"first_hidden": Range(128, 512, step=64), "second_hidden": Range(64, 384, step=64)}
_RGCN_SEARCH = _GCN_SEARCH | {"temperature": Range(0.1, 10, log=True)}
VARIANTS = {
    "gcn": replace(_graph_variant(gcn_reader), paper=_PAPER, search=_GCN_SEARCH),
    "rgcn": replace(_graph_variant(rgcn_reader), paper=_PAPER, search=_RGCN_SEARCH),
    "gmn": replace(_graph_variant(rgcn_reader, head="matching"), paper=_PAPER, search=_RGCN_SEARCH),
    "mean": replace(siamese_variant(MeanReader), paper=_PAPER),
    "weighted": replace(siamese_variant(partial(MeanReader, weighted=True)), paper=_PAPER),
    "lstm": siamese_variant(LstmReader),
    "bilstm": replace(siamese_variant(partial(LstmReader, directions=2)), check=_check_even_width),
    "bert": siamese_variant(MeanReader, features="bert"),
}
