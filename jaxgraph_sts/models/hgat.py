"""HGAT-CP: one network, whose meta-paths decide which variant it is."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import jraph
from flax import nnx
from jaxtyping import Array, Float, PRNGKeyArray

from jaxgraph_sts.data.pairs import NLI, Task
from jaxgraph_sts.features.tags import EDGE_TAGS
from jaxgraph_sts.graphs.batches import PairBatch
from jaxgraph_sts.graphs.constituency import PhraseNodes, constituency_graphs
from jaxgraph_sts.graphs.schema import CP, PADDING, EdgeType, Layout, MetaPaths, dense_edges, keep_paths
from jaxgraph_sts.models.attention import PropagationStep
from jaxgraph_sts.models.head import Comparison, PairHead
from jaxgraph_sts.models.outputs import Outputs
from jaxgraph_sts.nn.layers import Projection, dropout, look_up, split_key

STEPS = {
    "word_to_phrase": (EdgeType.WORD_PHRASE,),
    "phrase_to_phrase": (EdgeType.PHRASE_PHRASE,),
    "across_pair": (EdgeType.NP_NP, EdgeType.VP_VP),
    "phrase_to_sentence": (EdgeType.PHRASE_SENTENCE,),
    "word_to_sentence": (EdgeType.WORD_SENTENCE,),
}
FEEDBACK_STEPS = {
    "sentence_to_phrase": (EdgeType.PHRASE_SENTENCE,),
    "sentence_to_word": (EdgeType.WORD_SENTENCE,),
    "phrase_to_sentence_again": (EdgeType.PHRASE_SENTENCE,),
    "word_to_sentence_again": (EdgeType.WORD_SENTENCE,),
}
"""The first two go against their edges, and the others bring what they changed back to the sentence."""
_EDGES = STEPS | FEEDBACK_STEPS


@dataclass(frozen=True)
class HgatConfig:
    tasks: tuple[Task, ...]
    """It has one."""
    encoder_width: int
    width: int
    heads: int
    phrase_layers: int
    dropout: float
    extended_head: bool
    compare_phrases: bool
    prune_phrases: int = 0
    feedback: bool = False
    edge_width: int = 32
    feed_forward_width: int = 300
    head_width: int = 150

    @property
    def phrase_nodes(self) -> PhraseNodes:
        return PhraseNodes(self.phrase_layers, self.prune_phrases)

    @property
    def sentence_width(self) -> int:
        return self.width


class Hgat(nnx.Module):
    def __init__(self, config: HgatConfig, paths: MetaPaths, *, rngs: nnx.Rngs) -> None:
        self.projection = Projection(config.encoder_width, config.width)
        self.edge_types = nnx.Param(jax.random.normal(rngs.params(), (len(EdgeType), config.edge_width)))
        self.edge_tags = nnx.Param(jax.random.normal(rngs.params(), (len(EDGE_TAGS), config.edge_width)))
        sizes = config.width, config.heads, config.edge_width, config.feed_forward_width, config.dropout
        self.steps = nnx.Dict({name: PropagationStep(*sizes, rngs=rngs) for name in STEPS})
        self.comparison = Comparison(config.width, rngs=rngs) if config.compare_phrases else None
        (task,) = config.tasks
        self.head = PairHead(config.width, config.head_width, task, extended=config.extended_head, rngs=rngs)
        self.phrase_head = PairHead(config.width, config.head_width, NLI, extended=False, rngs=rngs)
        for name in FEEDBACK_STEPS if config.feedback else ():
            self.steps[name] = PropagationStep(*sizes, rngs=rngs)
        self.config = config
        self.paths = paths

    def __call__(self, batch: PairBatch, key: PRNGKeyArray | None = None) -> Outputs:
        """Dropout is on when there is a key."""
        return self.propagate(self._graphs(batch), key)

    def encode(self, batch: PairBatch) -> Float[Array, "pairs 2 width"]:
        return self.propagate(keep_paths(self._graphs(batch), CP)).sentences

    def _graphs(self, batch: PairBatch) -> jraph.GraphsTuple:
        with jax.named_scope("graphs"):
            return constituency_graphs(batch.parses, batch.vectors, batch.layout, self.config.phrase_nodes)

    def propagate(self, graphs: jraph.GraphsTuple, key: PRNGKeyArray | None = None) -> Outputs:
        layout: Layout = graphs.globals
        edges = dense_edges(keep_paths(graphs, self.paths))
        depths = graphs.nodes.depths.reshape(-1, layout.size)
        keys = iter(split_key(key, self.config.phrase_layers + len(self.steps)))
        h = self.projection(graphs.nodes.vectors).reshape(*depths.shape, -1)
        h = dropout(h, self.config.dropout, next(keys), shared_axis=1)
        sentences, phrases, words = h[:, layout.sentences], h[:, layout.phrases], h[:, layout.words]

        def step(
            name: str, receivers: slice, h_i: Array, senders: slice, h_j: Array, depth: int | None = None
        ) -> Array:
            if self.paths.isdisjoint(_EDGES[name]):
                return h_i  # The mask has left this step no edge, so it need not be compiled.
            types, tags = edges.types[:, receivers, senders], edges.tags[:, receivers, senders]
            if name.startswith("sentence_to"):
                types = edges.types[:, senders, receivers].swapaxes(1, 2)  # A sentence has no tag to send.
            linked = jnp.isin(types, jnp.array(_EDGES[name]))
            if depth is not None:
                linked &= (depths[:, receivers] == depth)[:, :, None]
            e_ij = look_up(self.edge_types, jnp.where(linked, types, PADDING).max(1))
            e_ij += look_up(self.edge_tags, jnp.where(linked, tags, PADDING).max(1))
            with jax.named_scope(name):
                return self.steps[name](h_i, h_j, e_ij, linked, next(keys))

        phrases = step("word_to_phrase", layout.phrases, phrases, layout.words, words)
        for depth in range(self.config.phrase_layers - 1, 0, -1):
            phrases = step("phrase_to_phrase", layout.phrases, phrases, layout.phrases, phrases, depth)
        twins = jnp.arange(4) ^ 1
        has_twin = edges.types[:, layout.np_and_vp, layout.np_and_vp][:, jnp.arange(4), twins] != PADDING
        np_and_vp = senders = phrases[:, :4]
        if self.comparison is not None and not self.paths.isdisjoint(STEPS["across_pair"]):
            np_and_vp += has_twin[..., None] * self.comparison(senders, senders[:, twins])
        np_and_vp = step("across_pair", layout.np_and_vp, np_and_vp, layout.np_and_vp, senders)
        phrases = jnp.concatenate([np_and_vp, phrases[:, 4:]], axis=1)
        sentences = step("phrase_to_sentence", layout.sentences, sentences, layout.phrases, phrases)
        sentences = step("word_to_sentence", layout.sentences, sentences, layout.words, words)
        if self.config.feedback:
            phrases = step("sentence_to_phrase", layout.phrases, phrases, layout.sentences, sentences)
            words = step("sentence_to_word", layout.words, words, layout.sentences, sentences)
            sentences = step("phrase_to_sentence_again", layout.sentences, sentences, layout.phrases, phrases)
            sentences = step("word_to_sentence_again", layout.sentences, sentences, layout.words, words)
        return Outputs(
            logits={self.config.tasks[0].name: self.head(sentences[:, 0], sentences[:, 1])},
            sentences=sentences,
            phrase_logits=self.phrase_head(np_and_vp[:, 0::2], np_and_vp[:, 1::2]),
            phrase_links=has_twin[:, ::2],
        )
