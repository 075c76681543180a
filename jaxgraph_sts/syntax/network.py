"""The parser's network as pure functions: from words to states, and from states to tags, arcs and brackets."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from jaxtyping import Bool, Float, Int, Shaped

from jaxgraph_sts.nn.backend import Array, Key, namespace
from jaxgraph_sts.nn.functional import (
    MASKED_LOGIT,
    dense,
    depthwise_convolution,
    dropout,
    embed_pieces,
    feed_forward,
    neighbour_masks,
    rms_norm,
    self_attention,
    split_key,
)
from jaxgraph_sts.syntax.arrays import ParseArrays, chain_ids
from jaxgraph_sts.syntax.decoding import decode_brackets, decode_heads, greedy_heads
from jaxgraph_sts.syntax.labels import RELATIONS

REACH = 24
"""Words further apart than this share one position bias."""
_ROOT = RELATIONS.index("root")


@dataclass(frozen=True)
class ParserConfig:
    """The sizes and bracket labels of a parser."""

    chains: tuple[str, ...]
    """What a bracket can be labelled: one phrase label, or several over the same words, as in "S+VP".

    The graph check's small parser has none."""
    pieces: int
    width: int = 128
    hidden: int = 384
    layers: int = 5
    heads: int = 4
    link_width: int = 96
    dropout: float = 0.1


class ParserInputs(NamedTuple):
    """The parser's input. A row may pack several sentences; sentence id 0 is padding."""

    first_pieces: Int[Array, "batch words"]
    last_pieces: Int[Array, "batch words"]
    shapes: Int[Array, "batch words"]
    sentence_ids: Int[Array, "batch words"]


class Positions(NamedTuple):
    """Where the words of a row stand to each other, which is the same in every block."""

    offset_ids: Int[Array, "words words"]
    masked_logits: Float[Array, "batch 1 words words"]
    """`MASKED_LOGIT` between two sentences, and 0 inside one."""
    neighbours: Float[Array, "neighbours batch words 1"]


def parse_arrays(params: Any, inputs: Int[Array, "batch words 4"]) -> ParseArrays:
    """Tags and both trees for a padded batch of `ParserInputs`, with one sentence a row."""
    words = ParserInputs(*inputs.transpose(2, 0, 1))
    return decode(params, word_states(params, words), (words.sentence_ids > 0).sum(1))


def parse_dependencies(params: Any, inputs: Int[Array, "batch words 4"]) -> Int[Array, "batch words 3"]:
    """Each word's Penn tag, head and relation, which is all that the graph check reads of a parse."""
    words = ParserInputs(*inputs.transpose(2, 0, 1))
    x = word_states(params, words)
    return namespace(x).stack([dense(params.penn_tags, x).argmax(-1), *_arcs(params, x, words.sentence_ids)], axis=2)


def word_states(params: Any, words: ParserInputs) -> Float[Array, "batch words width"]:
    """Each word's state in its sentence."""
    first, last = (embed_pieces(params.pieces, ids) for ids in (words.first_pieces, words.last_pieces))
    return in_context(params, word_vectors(params, first, last), words)


def word_vectors(
    params: Any, first: Float[Array, "batch words width"], last: Float[Array, "batch words width"]
) -> Float[Array, "batch words width"]:
    """A word's vector from those of its first and last piece, which are the same in a word of one piece."""
    return first + dense(params.last_piece, last - first)


def in_context(
    params: Any, vectors: Float[Array, "batch words width"], words: ParserInputs, key: Key = None
) -> Float[Array, "batch words width"]:
    """The states of a small transformer over the word vectors. Training enters here, with vectors of its own."""
    x, config = vectors + embed_pieces(params.shapes, words.shapes), params.config
    positions = positions_of(words.sentence_ids)
    for layer, layer_key in zip(params.blocks, split_key(key, config.layers), strict=True):
        x = block(layer, x, positions, config.dropout, layer_key)
    return rms_norm(params.output_norm, x)


def positions_of(sentence_ids: Int[Array, "batch words"]) -> Positions:
    apart = (~same_sentence(sentence_ids)).astype("float32")[:, None]
    return Positions(_offset_ids(sentence_ids), MASKED_LOGIT * apart, neighbour_masks(sentence_ids))


def block(
    params: Any, x: Float[Array, "batch words width"], positions: Positions, rate: float = 0, key: Key = None
) -> Float[Array, "batch words width"]:
    """Attention with a relative-position bias, then a depthwise convolution into a feed-forward layer."""
    xp, keys = namespace(x), split_key(key, 2)
    bias = params.position_bias[...].take(positions.offset_ids, 1)[None] + positions.masked_logits
    attended = self_attention(params.attention, rms_norm(params.attention_norm, x), bias, bias.shape[1])
    x = x + dropout(attended, rate, keys[0], shared_axis=1)
    mixed = depthwise_convolution(params.neighbour_weights, rms_norm(params.feed_forward_norm, x), positions.neighbours)
    return x + dropout(feed_forward(params.feed_forward, mixed, xp.relu), rate, keys[1], shared_axis=1)


def link_scores(params: Any, x: Float[Array, "batch words width"]) -> Float[Array, "batch words words"]:
    """A score for every ordered pair of words. The diagonal scores a word as the root, or as a phrase by itself."""
    xp, sources = namespace(x), dense(params.source, x)
    pairs = (sources * sources.shape[2] ** -0.5) @ dense(params.target, x).swapaxes(1, 2)
    pairs += params.offset_bias[...][_offset_ids(x)][None]
    return xp.where(xp.eye(x.shape[1], dtype=bool)[None], dense(params.alone, x), pairs)


def label_scores(
    params: Any,
    x: Float[Array, "batch words width"],
    sources: Int[Array, "batch links"],
    targets: Int[Array, "batch links"],
) -> Float[Array, "batch links labels"]:
    """The labels' scores for chosen pairs of words: dependent and head, or first and last word."""
    xp = namespace(x)
    ends = xp.gather(dense(params.label_source, x), sources) + xp.gather(dense(params.label_target, x), targets)
    return dense(params.label, xp.relu(ends))


def decode(params: Any, x: Float[Array, "batch words width"], length: Int[Array, " batch"]) -> ParseArrays:
    """Tags and both trees from the word states, with one sentence a row."""
    xp = namespace(x)
    heads, relations = _arcs(params, x, (xp.arange(x.shape[1])[None, :] < length[:, None]).astype(int))
    firsts, lasts, is_phrase = xp.vmap(decode_brackets)(link_scores(params.brackets, x), length)
    chains = xp.array([chain_ids(name.split("+")) for name in params.config.chains])
    labels = chains[label_scores(params.brackets, x, firsts, lasts).argmax(-1)] * is_phrase[..., None]
    tags, penn_tags = (dense(head, x).argmax(-1) for head in (params.tags, params.penn_tags))
    return ParseArrays(length, tags, penn_tags, heads, relations, firsts, lasts + 1, labels)


def same_sentence(sentence_ids: Int[Array, "batch words"]) -> Bool[Array, "batch words words"]:
    """The mask of the pairs of words that have the same sentence id."""
    return sentence_ids[:, :, None] == sentence_ids[:, None, :]


def _arcs(
    params: Any, x: Float[Array, "batch words width"], sentence_ids: Int[Array, "batch words"]
) -> tuple[Int[Array, "batch words"], Int[Array, "batch words"]]:
    """Heads and relations. A network that knows no phrases was made for the check, and its arcs need be no tree."""
    xp = namespace(x)
    positions = xp.broadcast_to(xp.arange(x.shape[1]), x.shape[:2])
    heads = (xp.vmap(decode_heads) if params.config.chains else greedy_heads)(link_scores(params.arcs, x), sentence_ids)
    fits = (heads == positions)[..., None] == (xp.arange(len(RELATIONS)) == _ROOT)[None, None]
    return heads, xp.where(fits, label_scores(params.arcs, x, positions, heads), MASKED_LOGIT).argmax(-1)


def _offset_ids(x: Shaped[Array, "batch words ..."]) -> Int[Array, "words words"]:
    xp = namespace(x)
    positions = xp.arange(x.shape[1])
    return xp.maximum(xp.minimum(positions[None, :] - positions[:, None], REACH), -REACH) + REACH
