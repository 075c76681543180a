"""The bundled matchers' network, as pure functions of its parameters and a batch, in NumPy or JAX.

    encode              each text's vector, whose cosine says how related two texts are
    parse_dependencies  each sentence's tree (in `syntax.network`)
    compare             the check: each word's state after comparing two trees
    head_logits         logits from those states
    word_costs          for "equivalent", what each word costs if the other text lacks it (in `coverage`)
    score               a pair's score from all of that
    upper_bound         the most that the check can make of a cosine

`modules.TwoStage` holds the parameters while they train.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from jaxtyping import Float, Int

from jaxgraph_sts.graphs.word_graph import Graphs, WordNodes
from jaxgraph_sts.models.comparison import (
    Comparison,
    Matrix,
    Similarities,
    WordInputs,
    agreement_features,
    best_match,
    compared_states,
    contextual_states,
    cross_attention,
    equal,
    other_text,
    pooled_logits,
    products,
    word_norms,
)
from jaxgraph_sts.models.coverage import CoverageConfig
from jaxgraph_sts.nn.backend import Array, Key, namespace
from jaxgraph_sts.nn.functional import (
    dense,
    depthwise_convolution,
    embed_ids,
    feed_forward,
    l2_normalize,
    neighbour_masks,
    rms_norm,
    split_key,
    sum_of_pieces,
)
from jaxgraph_sts.tasks import (
    CONFLICT,
    COSINE_GAIN,
    COSINE_MIDDLE,
    DUPLICATE,
    EQUIVALENT,
    HIGHEST,
    NLI,
    NLI_CLASSES,
    ZERO_TO_FIVE,
    Calibration,
    Task,
    task_scores,
)
from jaxgraph_sts.text.lexemes import Lexemes
from jaxgraph_sts.text.tokenized import PairFeatures
from jaxgraph_sts.text.word_table import KINDS

NAME = "two_stage"
TASKS = (ZERO_TO_FIVE, DUPLICATE, NLI, CONFLICT)
"""The tasks of the check's pooled heads."""
SUBSTITUTE_FEATURES = ("in the other text", "substitute of its kind", "closest substitute", "partner of its kind")
Logits = Mapping[str, Float[Array, "pairs _"]]
_LONGEST_TRAINED = 56
# The similarity of two texts that share nearly everything, and whose remainders are unrelated.
_SHARED_SIMILARITY = 0.35
# A pair that cannot be a duplicate scores at most this share of the threshold. Under it, the network still ranks.
_CAP = 0.2
# Texts with one answer are closer than texts with one intent. A pair that is not checked has this cost.
_EQUIVALENT_DELAY, _UNCHECKED_COST = 0.1, 30.0
# A higher cosine says only that the texts are long and share most words, as they do when one word decides.
_CLOSE_ENOUGH = 0.9
# The probabilities between which a contradiction begins to count against a duplicate, and counts fully.
_CONTRADICTION = 0.85, 0.95
_CERTAIN, _TINY = 1e4, 1e-30


@dataclass(frozen=True)
class CheckConfig:
    """The sizes of the check."""

    width: int = 96
    hidden: int = 128
    polarity_width: int = 64
    learned_width: int = 24
    layers_before: int = 1
    layers_after: int = 2
    head_width: int = 128
    dropout: float = 0.05


@dataclass(frozen=True)
class TwoStageConfig:
    """The sizes of the network, and the cosines at which its check applies."""

    pieces: int
    encoder_width: int = 0
    """The width of the frozen transformer's sentence vectors, or 0 without one."""
    encoder_share: float = 0.0
    """The transformer's share of a text's vector, beside the text encoder's."""
    sentence_width: int = 256
    context_width: int = 128
    context_layers: int = 2
    check_from: float = 0.35
    """The cosine up to which the check changes no score but NLI's, and so is skipped."""
    check_fully_from: float = 0.5
    similarity_delay: float = 0.35
    """How much higher the cosine must be for the check to change similarity than to change the other scores."""
    odds_bound: float = 4.0
    """The bound on the check's log-odds of a duplicate. From it follows the highest score that a cosine allows."""
    check: CheckConfig = field(default_factory=CheckConfig)
    coverage: CoverageConfig | None = None
    """Without these layers, the model has no task "equivalent"."""

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "TwoStageConfig":
        coverage = CoverageConfig(**stored["coverage"]) if stored.get("coverage") else None
        return replace(cls(**stored), check=CheckConfig(**stored["check"]), coverage=coverage)

    @property
    def tasks(self) -> tuple[Task, ...]:
        return (*TASKS, EQUIVALENT) if self.coverage else TASKS

    def gate(self, task: Task, cosines: Float[Array, " pairs"]) -> Float[Array, " pairs"]:
        """The check's weight in a task's score, which rises from 0 to 1 with the cosine."""
        start = self.check_from + task.graded * self.similarity_delay + (task == EQUIVALENT) * _EQUIVALENT_DELAY
        return ((cosines - start) / (self.check_fully_from - self.check_from)).clip(0, 1)


class TextBatch(NamedTuple):
    """Rows of words. A row may pack several texts, numbered from 1 in `text_ids`. Padding is 0."""

    pieces: Int[Array, "rows words pieces"]
    text_ids: Int[Array, "rows words"]
    frozen: Float[Array, "rows texts encoder_width"]
    """Each text's vector from the frozen transformer, which has no width if there is none."""


def encode(params: Any, batch: TextBatch) -> Float[Array, "rows texts width"]:
    """Each text's unit vector, rounded to 16 bits, so that a score is the same whether an index kept it or not."""
    meanings = sum_of_pieces(params.meanings, batch.pieces)
    vectors = text_encoder(params.encoder, meanings, batch.text_ids, batch.frozen.shape[1])
    if params.adapter is not None:
        share = params.config.encoder_share
        vectors = l2_normalize((1 - share) * vectors + share * adapter(params.adapter, batch.frozen))
    return namespace(vectors).round_to_half(vectors)


def text_encoder(
    params: Any, meanings: Float[Array, "rows words width"], text_ids: Int[Array, "rows words"], texts: int
) -> Float[Array, "rows texts width"]:
    """A weighted sum of word vectors. The context sets the weights, and adds what no single word says."""
    xp, scale = namespace(meanings), meanings.shape[2] ** 0.5
    members = (text_ids[:, None, :] == xp.arange(1, texts + 1)[None, :, None]).astype(meanings.dtype)
    # Common words have short vectors, and would go unheard in the context at their own length.
    h = dense(params.word, meanings * (scale / word_norms(meanings))[..., None])
    masks = neighbour_masks(text_ids)
    for layer in params.layers:
        h = context_layer(layer, h, masks, members)
    h = rms_norm(params.norm, h)
    weights = xp.sigmoid(dense(params.weights, h))
    words = l2_normalize((members * weights[:, None, :, 0]) @ meanings)
    context = dense(params.context, _means(members * weights[:, None, :, 1], h))
    return _residual_mlp(params.output, l2_normalize(words + context / scale))


def context_layer(
    params: Any,
    h: Float[Array, "rows words width"],
    masks: Float[Array, "neighbours rows words 1"],
    members: Float[Array, "rows texts words"],
) -> Float[Array, "rows words width"]:
    """h_i += W_2 ReLU(W_1 (x_i + sum_k c_k x_{i+k}) + W_g mean(x)), where x is h after RMSNorm."""
    x = rms_norm(params.norm, h)
    hidden = dense(params.expand, depthwise_convolution(params.neighbours, x, masks))
    whole = dense(params.whole, _means(members, x))
    hidden += whole if members.shape[1] == 1 else members.swapaxes(1, 2) @ whole
    return h + dense(params.contract, namespace(h).relu(hidden))


def adapter(params: Any, frozen: Float[Array, "*texts inputs"]) -> Float[Array, "*texts width"]:
    """A frozen transformer's sentence vectors, carried into the text encoder's space."""
    return _residual_mlp(params.output, l2_normalize(dense(params.project, frozen)))


def compare(params: Any, lexemes: Lexemes, graphs: Graphs, key: Key = None) -> Comparison:
    """The check up to its heads. Texts 2k and 2k + 1 are a pair.

    Messages pass inside each tree, attention crosses the pair, and more messages tell what differs.
    """
    layers, config, nodes = params.check, params.config.check, graphs.nodes
    input_key, *layer_keys = split_key(key, 1 + config.layers_after)
    meanings = sum_of_pieces(params.meanings, lexemes.pieces)
    xp = namespace(meanings)
    identities, kinds = xp.divmod(lexemes.identities, KINDS)
    with xp.named_scope("read"):
        polarities = l2_normalize(sum_of_pieces(layers.polarities, lexemes.pieces))
        words = WordInputs(lexemes.pieces, l2_normalize(meanings), word_norms(meanings), polarities)
        x = contextual_states(layers, words, graphs, config.dropout, input_key, embed_ids(layers.kinds, kinds))
    with xp.named_scope("align"):
        # An unknown word is like itself and nothing else.
        identity = equal(identities)
        meaning, polarity = (xp.where(identity > 0, 1, products(x)) for x in (words.meanings, polarities))
        similarities = Similarities(meaning, polarity, identity)
        links = cross_attention(layers.across, x, similarities, nodes)
        agreement = agreement_features(links, similarities, nodes)
        features = xp.concatenate([agreement, _substitutes(links, similarities, kinds, nodes)], axis=2)
    with xp.named_scope("compare"):
        h = compared_states(layers, x, links, features, graphs, config.dropout, layer_keys)
    sums = l2_normalize((nodes.is_word.astype(x.dtype)[:, None, :] @ meanings)[:, 0])
    return Comparison(words, similarities, links, features, x, h, sums)


def head_logits(params: Any, compared: Comparison, nodes: WordNodes, key: Key = None) -> Logits:
    """The check's logits for each of the `TASKS`."""
    xp, layers, rate = namespace(compared.links), params.check, params.config.check.dropout
    importance = xp.sigmoid(dense(layers.importance, compared.read))[..., 0]
    importance = importance * nodes.is_word.astype(importance.dtype) * compared.words.norms
    return pooled_logits(layers.heads, TASKS, compared, importance, nodes, _LONGEST_TRAINED, rate, key)


def task_logits(params: Any, task: Task, cosines: Float[Array, " pairs"], checked: Logits) -> Float[Array, "pairs _"]:
    """A task's logits from the cosine r and the check's logits. With g the gate:

    P(conflict)  = g sigmoid(a c + b), where c is the check's log-odds of a conflict
    p            = sigmoid(a r + b + g w d) (1 - P(conflict))^v, where d is its bounded log-odds of a duplicate
    P(duplicate) = sigmoid(a logit(p) + b)
    similarity   = a_k r + b_k + g w s_k for each grade k, where s is its logits
    P(equivalent) = sigmoid(a min(r, 0.9) + b - w C), where C is the cost of the words that the texts do not cover
    """

    def weights(name: str) -> Array:
        # Adam moves every weight at about one pace, which without the gain would be too slow for these.
        return COSINE_GAIN * getattr(params.output, name)[...]

    def odds(name: str) -> Array:
        return checked[name][:, 1] - checked[name][:, 0]

    xp, config = namespace(cosines), params.config
    gate, centred = config.gate(task, cosines), cosines - COSINE_MIDDLE
    if task == NLI:
        return checked["nli"]
    if task.graded:
        grades = centred[:, None] * weights("similarity")[:1] + weights("similarity")[1:]
        return grades + gate[:, None] * weights("similarity_check") * checked["similarity"]
    if task == EQUIVALENT:
        cost = gate * checked["equivalent"][:, 0] + (1 - gate) * _UNCHECKED_COST
        closeness = xp.minimum(cosines, _CLOSE_ENOUGH) - COSINE_MIDDLE
        same = weights("equivalent")[0] * closeness + weights("equivalent")[1] - xp.abs(weights("equivalent")[2]) * cost
        return xp.stack([-same / 2, same / 2], axis=1)
    # Each side is worked out by itself, since 1 - sigmoid(x) rounds to zero early.
    conflict = weights("conflict")[0] * odds("conflict") + weights("conflict")[1]
    log_clear = xp.log(1 - gate + gate * xp.exp(-xp.logaddexp(0, conflict)) + _TINY)
    if task == CONFLICT:
        return xp.stack([log_clear, xp.log(gate * xp.exp(-xp.logaddexp(0, -conflict)) + _TINY)], axis=1)
    related = weights("duplicate")[0] * centred + weights("duplicate")[1]
    related += gate * weights("duplicate_check") * odds("duplicate").clip(-config.odds_bound, config.odds_bound)
    log_same = xp.abs(weights("veto")) * log_clear - xp.logaddexp(0, -related)
    slope, shift = weights("duplicate_output")[0], weights("duplicate_output")[1]
    duplicate = slope * (log_same - xp.log(_TINY - xp.expm1(xp.minimum(log_same, 0)))) + shift
    return xp.stack([-duplicate / 2, duplicate / 2], axis=1)


def score(
    params: Any,
    calibration: Calibration,
    task: Task,
    cosines: Float[Array, " pairs"],
    checked: Logits,
    pair: PairFeatures,
) -> Float[Array, " pairs"]:
    """Each pair's similarity, or its probability of a duplicate or a conflict. Only identical texts score 1."""
    xp, logits = namespace(cosines), calibration.applied(task, task_logits(params, task, cosines, checked))
    # Scaled to stay under 1. Cutting them there would make ties among the surest pairs.
    scores = HIGHEST * task_scores(xp.softmax(logits), task)
    if task == DUPLICATE:
        doubtful, sure = _CONTRADICTION
        contradiction = xp.softmax(checked["nli"])[:, NLI_CLASSES.index("contradiction")]
        scores *= 1 - calibration.contradiction_veto * ((contradiction - doubtful) / (sure - doubtful)).clip(0, 1)
        # Unknown words that share pieces have close vectors, and nothing else could tell them apart.
        scores = xp.where(pair.gibberish, 0, scores)
        capped = xp.minimum(scores, _CAP * calibration.threshold_of(task.name))
        scores = xp.where(pair.other_values | pair.unlike, capped, scores)
    elif task == CONFLICT:
        scores = xp.where(pair.other_values, HIGHEST * params.config.gate(task, cosines), scores)
    scores = xp.where(pair.identical, task != CONFLICT, xp.where(pair.unreadable, 0, scores))
    if task.graded:
        return scores + _SHARED_SIMILARITY * pair.shared * (1 - scores)
    if task == CONFLICT:
        # To an embedding the whole texts look alike, so any difference between the remainders must count.
        return xp.where(pair.shared > 0, 1 - score(params, calibration, DUPLICATE, cosines, checked, pair), scores)
    return scores


def upper_bound(
    params: Any, calibration: Calibration, cosines: Float[Array, " pairs"], pair: PairFeatures
) -> Float[Array, " pairs"]:
    """The duplicate score that the check's most favourable logits would give."""
    xp = namespace(cosines)
    certain = xp.zeros_like(cosines)[:, None] + xp.array([[0, _CERTAIN]], cosines.dtype)
    best = {"duplicate": certain * xp.sign(params.output.duplicate_check[...]), "conflict": -certain}
    best["nli"] = xp.zeros((len(cosines), len(NLI_CLASSES)), cosines.dtype)
    return score(params, calibration, DUPLICATE, cosines, best, pair)


def cosine(a: Float[Array, "pairs width"], b: Float[Array, "pairs width"]) -> Float[Array, " pairs"]:
    xp = namespace(a)
    return xp.row_dot(a, b) * xp.rsqrt((xp.row_dot(a, a) + 1e-9) * (xp.row_dot(b, b) + 1e-9))


def _substitutes(
    links: Matrix, similarities: Similarities, kinds: Int[Array, "texts words"], nodes: WordNodes
) -> Float[Array, "texts words features"]:
    """For each word: whether the other text has it, and if not, what it has in its stead, wherever that stands.

    A substitute is a word that only the other text has, and that is of the same kind or alike in meaning.
    """
    xp, found = namespace(links), best_match(similarities.identity, nodes)
    unmatched = (1 - found)[:, :, None] * other_text(1 - found)[:, None, :]
    same_kind = equal(kinds) * (kinds > 0)[..., None]
    features = [best_match(unmatched * quality, nodes) for quality in (same_kind, similarities.meaning)]
    return xp.stack([found, *features, xp.row_dot(links, same_kind)], axis=2)


def _residual_mlp(params: Any, x: Float[Array, "*texts width"]) -> Float[Array, "*texts width"]:
    """A residual MLP whose output has unit length. On unit vectors, it starts as the identity."""
    scale = x.shape[-1] ** 0.5
    return l2_normalize(x + feed_forward(params, scale * x, namespace(x).gelu) / scale)


def _means(
    weights: Float[Array, "rows texts words"], x: Float[Array, "rows words width"]
) -> Float[Array, "rows texts width"]:
    return (weights @ x) / (weights.sum(2, keepdims=True) + 1e-6)
