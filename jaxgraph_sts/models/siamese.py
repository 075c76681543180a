"""The models that read each text alone and then compare two vectors: the baselines, GCN, R-GCN and GMN."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, PRNGKeyArray

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.graphs.batches import PairBatch, by_pair, by_text
from jaxgraph_sts.graphs.constituency import NO_PHRASES, PhraseNodes
from jaxgraph_sts.graphs.dependency import WordEdges, dependency_blocks, stop_word_identities
from jaxgraph_sts.graphs.edges import PADDING
from jaxgraph_sts.models.convolution import GraphConvolution, RelationalConvolution
from jaxgraph_sts.models.head import CosineHead, MatchingHead, PairHead
from jaxgraph_sts.models.outputs import Outputs
from jaxgraph_sts.models.readers import GraphReader, LstmReader, MeanReader
from jaxgraph_sts.models.variant import Option, Range, Variant
from jaxgraph_sts.nn.functional import l2_normalize, pair_dropout, split_key
from jaxgraph_sts.nn.layers import Projection
from jaxgraph_sts.tasks import Task

HEADS = ("auto", "cosine", "pair", "matching")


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

    @property
    def phrase_nodes(self) -> PhraseNodes:
        return NO_PHRASES

    @property
    def sentence_width(self) -> int:
        return self.width

    @property
    def graph_widths(self) -> tuple[int, ...]:
        return self.width, self.first_hidden, self.second_hidden, self.width


Reader = Callable[[SiameseConfig, nnx.Rngs], nnx.Module]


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
    "mean": replace(siamese_variant(mean_reader), paper=_PAPER),
    "weighted": replace(siamese_variant(partial(mean_reader, weighted=True)), paper=_PAPER),
    "lstm": siamese_variant(lstm_reader),
    "bilstm": replace(siamese_variant(partial(lstm_reader, directions=2)), check=_check_even_width),
    "bert": siamese_variant(mean_reader, features="bert"),
}
