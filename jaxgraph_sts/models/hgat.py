"""HGAT-CP: one network, whose meta-paths decide which variant it is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import jraph
from flax import nnx
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.features.records import Records, parse_of
from jaxgraph_sts.features.tags import EDGE_TAGS, tag_vectors
from jaxgraph_sts.graphs.batches import PairBatch
from jaxgraph_sts.graphs.blocks import Blocks, Layout
from jaxgraph_sts.graphs.constituency import PhraseNodes, constituency_blocks
from jaxgraph_sts.graphs.schema import CP, NPVP, PADDING, WS, Edges, EdgeType, MetaPaths
from jaxgraph_sts.io.weights import Weights
from jaxgraph_sts.models.attention import PropagationStep
from jaxgraph_sts.models.head import PairHead, PhraseComparison, WordComparison
from jaxgraph_sts.models.variant import Option, Outputs, StepAttention, Variant
from jaxgraph_sts.nn.functional import dropout, embed_ids, split_key
from jaxgraph_sts.nn.layers import Projection
from jaxgraph_sts.tasks import NLI, Task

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
"""The steps that `feedback` adds. Two go against their edges, and two bring the changes back to the sentence."""
_AGAINST_EDGES = ("sentence_to_phrase", "sentence_to_word")
_SENTENCE_STEP = "sentence_to_sentence"
"""The last step, which a model has only if that meta-path is chosen."""
ALL_STEPS = STEPS | FEEDBACK_STEPS | {_SENTENCE_STEP: (EdgeType.SENTENCE_SENTENCE,)}
_PATH_NAMES = {kind.name.lower().replace("_", "-"): kind for kind in EdgeType}
_States = Float[Array, "pairs _ width"]
_Mask = Bool[Array, "pairs receivers"]


@dataclass(frozen=True)
class HgatConfig:
    """The task, sizes and options of an `Hgat` network."""

    tasks: tuple[Task, ...]
    """The model's one task, as a tuple."""
    encoder_width: int
    width: int
    heads: int
    phrase_layers: int
    dropout: float
    extended_head: bool
    compare_phrases: bool
    prune_phrases: int = 0
    feedback: bool = False
    compare_words: bool = False
    meta_paths: str = ""
    """Their names, between commas. By default they are the variant's."""
    edge_types: bool = True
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
    """The HGAT-CP network. With `dense` off, it passes its messages over edges, which is slower and gives the same."""

    def __init__(self, config: HgatConfig, paths: MetaPaths, *, rngs: nnx.Rngs) -> None:
        paths = _named_paths(config.meta_paths) or paths
        self.projection = Projection(config.encoder_width, config.width)
        # Drawn either way, so that an ablation starts from the same other weights.
        edge_types = jax.random.normal(rngs.params(), (len(EdgeType), config.edge_width))
        self.edge_types = nnx.Param(edge_types) if config.edge_types else None
        self.edge_tags = nnx.Param(jax.random.normal(rngs.params(), (len(EDGE_TAGS), config.edge_width)))
        sizes = config.width, config.heads, config.edge_width, config.feed_forward_width, config.dropout
        self.steps = nnx.Dict({name: PropagationStep(*sizes, rngs=rngs) for name in STEPS})
        self.comparison = PhraseComparison(config.width, rngs=rngs) if config.compare_phrases else None
        (task,) = config.tasks
        self.head = PairHead(config.width, config.head_width, task, extended=config.extended_head, rngs=rngs)
        self.phrase_head = PairHead(config.width, config.head_width, NLI, extended=False, rngs=rngs)
        for name in FEEDBACK_STEPS if config.feedback else ():
            self.steps[name] = PropagationStep(*sizes, rngs=rngs)
        self.word_comparison = WordComparison(config.width, rngs=rngs) if config.compare_words else None
        if EdgeType.SENTENCE_SENTENCE in paths:
            self.steps[_SENTENCE_STEP] = PropagationStep(*sizes, rngs=rngs)
        self.config, self.paths, self.dense = config, paths, True

    def __call__(self, batch: PairBatch, key: PRNGKeyArray | None = None) -> Outputs:
        """The outputs for a batch. Dropout is on when there is a key."""
        return self.propagate(self.blocks(batch), batch.layout, key)

    def encode(self, batch: PairBatch) -> Float[Array, "pairs 2 width"]:
        return self.propagate(self.blocks(batch).on_paths(CP), batch.layout, alone=True).sentences

    def blocks(self, batch: PairBatch) -> Blocks:
        """The batch's graphs, with the edges of the model's meta-paths."""
        with jax.named_scope("graphs"):
            blocks = constituency_blocks(batch.parses, batch.vectors, batch.layout, self.config.phrase_nodes)
            return blocks.on_paths(self.paths)

    def propagate(
        self, blocks: Blocks, layout: Layout, key: PRNGKeyArray | None = None, *, alone: bool = False
    ) -> Outputs:
        """The outputs for `blocks`. With `alone`, no word looks at the other sentence."""
        edges, depths, alignment = blocks.dense_edges(), jnp.asarray(blocks.nodes.depths), None
        keys, attention = iter(split_key(key, self.config.phrase_layers + len(self.steps))), dict[str, StepAttention]()
        h = dropout(self.projection(blocks.nodes.vectors), self.config.dropout, next(keys), shared_axis=1)
        sentences, phrases, words = h[:, layout.sentences], h[:, layout.phrases], h[:, layout.words]

        if self.word_comparison is not None and not alone:
            words, links = self.word_comparison(words, blocks.nodes.types[:, layout.words] != PADDING)
            alignment = jnp.stack([links[:, 0::2, 1::2], links[:, 1::2, 0::2]], axis=1)

        def step(
            name: str, receivers: slice, h_i: Array, senders: slice, h_j: Array, depth: int | None = None
        ) -> Array:
            if self.paths.isdisjoint(ALL_STEPS[name]):
                return h_i  # The mask has left this step no edge, so it need not be compiled.
            receives = jnp.ones(h_i.shape[:2], bool) if depth is None else depths[:, receivers] == depth
            with jax.named_scope(name):
                if not self.dense:
                    messages, has_edge = self._edge_messages(name, blocks, receivers, h_i, senders, h_j, receives)
                    return self.steps[name](h_i, messages, has_edge, next(keys))
                alpha, has_edge = self._block_weights(name, edges, receivers, h_i, senders, h_j, receives)
                earlier = attention[name].weights if name in attention else 0
                attention[name] = StepAttention(earlier + alpha, jnp.array([receivers.start, senders.start]))
                messages = self.steps[name].attention.dense_messages(alpha, h_j)
                return self.steps[name](h_i, messages, has_edge, next(keys))

        phrases = step("word_to_phrase", layout.phrases, phrases, layout.words, words)
        for depth in range(self.config.phrase_layers - 1, 0, -1):
            phrases = step("phrase_to_phrase", layout.phrases, phrases, layout.phrases, phrases, depth)
        counterparts = jnp.arange(4) ^ 1
        is_linked = edges.types[:, layout.np_and_vp, layout.np_and_vp][:, jnp.arange(4), counterparts] != PADDING
        np_and_vp = senders = phrases[:, :4]
        if self.comparison is not None and not self.paths.isdisjoint(STEPS["across_pair"]):
            np_and_vp += is_linked[..., None] * self.comparison(senders, senders[:, counterparts])
        np_and_vp = step("across_pair", layout.np_and_vp, np_and_vp, layout.np_and_vp, senders)
        phrases = jnp.concatenate([np_and_vp, phrases[:, 4:]], axis=1)
        sentences = step("phrase_to_sentence", layout.sentences, sentences, layout.phrases, phrases)
        sentences = step("word_to_sentence", layout.sentences, sentences, layout.words, words)
        if self.config.feedback:
            phrases = step("sentence_to_phrase", layout.phrases, phrases, layout.sentences, sentences)
            words = step("sentence_to_word", layout.words, words, layout.sentences, sentences)
            sentences = step("phrase_to_sentence_again", layout.sentences, sentences, layout.phrases, phrases)
            sentences = step("word_to_sentence_again", layout.sentences, sentences, layout.words, words)
        sentences = step(_SENTENCE_STEP, layout.sentences, sentences, layout.sentences, sentences)
        return Outputs(
            logits={self.config.tasks[0].name: self.head(sentences[:, 0], sentences[:, 1])},
            sentences=sentences,
            phrase_logits=self.phrase_head(np_and_vp[:, 0::2], np_and_vp[:, 1::2]),
            phrase_links=is_linked[:, ::2],
            alignment=alignment,
            attention=attention,
        )

    def _edge_vectors(self, types: Int[Array, "*edges"], tags: Int[Array, "*edges"]) -> Float[Array, "*edges width"]:
        """E_ij: the embedding of the sender's tag, plus that of the edge's type."""
        return embed_ids(self.edge_tags, tags) + (0 if self.edge_types is None else embed_ids(self.edge_types, types))

    def _edge_messages(
        self, name: str, blocks: Blocks, receivers: slice, h_i: _States, senders: slice, h_j: _States, receives: _Mask
    ) -> tuple[_States, _Mask]:
        """A step's message to each of a pair's nodes in the slice `receivers`, and whether it has any edge."""
        (types, tags), sender, receiver = jax.tree.map(jnp.ravel, blocks.edges), blocks.senders, blocks.receivers
        if name in _AGAINST_EDGES:
            sender, receiver, tags = receiver, sender, jnp.full_like(tags, PADDING)  # A sentence has no tag to send.
        pairs = jnp.arange(len(h_i))[:, None]
        sender = (pairs * h_j.shape[1] + sender - senders.start).ravel()
        receiver = (pairs * h_i.shape[1] + receiver - receivers.start).ravel()
        used = jnp.isin(types, jnp.array(ALL_STEPS[name])) & receives.ravel()[receiver]
        receiver = jnp.where(used, receiver, receives.size)
        flat_i, flat_j = (x.reshape(-1, x.shape[2]) for x in (h_i, h_j))
        messages = self.steps[name].attention(flat_i, flat_j, self._edge_vectors(types, tags), sender, receiver)
        has_edge = jraph.segment_sum(used.astype(int), receiver, receives.size) > 0
        return messages.reshape(h_i.shape), has_edge.reshape(receives.shape)

    def _block_weights(
        self, name: str, edges: Edges, receivers: slice, h_i: _States, senders: slice, h_j: _States, receives: _Mask
    ) -> tuple[Float[Array, "pairs heads receivers senders"], _Mask]:
        """A step's attention weights, from `dense_edges`, and whether each receiver has any edge."""
        types, tags = jax.tree.map(lambda x: x[:, receivers, senders], edges)
        if name in _AGAINST_EDGES:
            types = edges.types[:, senders, receivers].swapaxes(1, 2)
        linked = jnp.isin(types, jnp.array(ALL_STEPS[name])) & receives[:, :, None]
        e_ij = self._edge_vectors(*(jnp.where(linked, x, PADDING).max(1) for x in (types, tags)))
        return self.steps[name].attention.dense_weights(h_i, h_j, e_ij, linked), linked.any(2)


def _named_paths(names: str) -> MetaPaths:
    chosen = names.lower().replace("_", "-").replace(",", " ").split()
    if unknown := [name for name in chosen if name not in _PATH_NAMES]:
        raise InputError(f"--meta-paths has no path {unknown[0]!r}: choose among {', '.join(_PATH_NAMES)}")
    if names and not chosen:
        raise InputError("--meta-paths names no path")
    return frozenset(_PATH_NAMES[name] for name in chosen)


def _check(settings: Mapping[str, Any]) -> None:
    _named_paths(settings["meta_paths"])
    if settings["width"] % settings["heads"]:
        raise InputError(f"--width {settings['width']} must be a multiple of --heads {settings['heads']}")


def _tag_weights(config: HgatConfig, sentences: Sequence[Records]) -> Weights:
    return {"edge_tags": tag_vectors(map(parse_of, sentences), config.edge_width)}


_OPTIONS = {
    "heads": Option(10, "attention heads", 1),
    "meta_paths": Option("", f"in place of the variant's own, between commas: {', '.join(_PATH_NAMES)}"),
    "edge_types": Option(True, "give attention an embedding of each edge's type"),
    "phrase_layers": Option(2, "layers of the tree that become phrase nodes", 1, 17),
    "compare_phrases": Option(True, "tell each NP and VP how it differs from its counterpart across the pair"),
    "compare_words": Option(False, "tell each word how it differs from the words that it attends to across the pair"),
    "prune_phrases": Option(0, "leave out phrases of up to this many words, but for the top NPs and VPs", 0),
    "feedback": Option(False, "send messages back from the sentence to its phrases and words, and up again"),
}
_PAPER = {"width": 300, "heads": 10, "learning_rate": 3e-4, "batch_size": 32, "learning_rate_decay": 0.9}
_PAPER |= {"dropout": 0.5, "averaging": 0.0, "l2": 1e-4, "extended_head": False, "compare_phrases": False}
VARIANTS = {
    name: Variant(partial(Hgat, paths=paths), HgatConfig, {}, _OPTIONS, _PAPER, check=_check, fit_weights=_tag_weights)
    for name, paths in (("ws", WS), ("cp", CP), ("npvp", NPVP))
}
