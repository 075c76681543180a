"""The graph network that compares two parsed texts, as pure functions. The check and `align` are both made of it.

Texts come in twos: 2k and 2k + 1 are a pair. A matrix has a text's words as rows and the other text's as columns.
"""

from typing import Any, NamedTuple

from jaxtyping import Float, Int, Shaped

from jaxgraph_sts.graphs.word_graph import Graphs, WordNodes
from jaxgraph_sts.nn.backend import Array, Key, namespace
from jaxgraph_sts.nn.functional import (
    MASKED_LOGIT,
    dense,
    dropout,
    embed_ids,
    pair_dropout,
    rms_norm,
    sum_of_pieces,
    weighted_mean,
)
from jaxgraph_sts.tasks import COSINE_GAIN, COSINE_MIDDLE, Task

Matrix = Float[Array, "texts words words"]
States = Float[Array, "texts words width"]
PLACES = ("governor and role", "governor", "left neighbour", "right neighbour", "marker", "role")
"""The kinds of position that two words can have in common, so that each stands in the other's place."""
FEATURES = (
    *(f"partner's {x}" for x in ("meaning", "polarity", "identity", "role", "relation", "tag", "other marker")),
    *(f"best {x}" for x in ("meaning", "synonym", "antonym", "inverted dependency")),
    *("attention given", "attention received", "crossed links", "has a marker"),
    *(f"{x} with its {place}" for place in PLACES for x in ("partner", "other linked word", "unlinked word")),
)
"""The columns of `agreement_features`. A word's partner is the one that it attends to."""
OVERALL_FEATURES = ("cosine of the texts", "mean best meaning", "share of shared words", "log length")
# These bring each input to about the size of the others.
_MEANING_GAIN, _POLARITY_GAIN, _LEARNED_GAIN, _OVERALL_GAIN = 16, 6, 4, 4
_COMPARISON_GAIN, _AGREEMENT_GAIN = 0.5, 2
# Adam moves every weight at about one pace, which would be too slow for the few that scale whole scores.
_ATTENTION_GAIN = 5.0


class WordInputs(NamedTuple):
    """What is known of each word out of context."""

    pieces: Int[Array, "texts words pieces"]
    meanings: Float[Array, "texts words meaning_width"]
    """At unit length, as `polarities` are."""
    norms: Float[Array, "texts words"]
    """The length of each meaning before that. Common words have short ones."""
    polarities: Float[Array, "texts words polarity_width"]


class Similarities(NamedTuple):
    """How alike each word is to each word of the other text, out of context."""

    meaning: Matrix
    polarity: Matrix
    """A cosine that is near 1 for synonyms, and near -1 for antonyms."""
    identity: Matrix


class Comparison(NamedTuple):
    """What the network has worked out about each word, before any task's head."""

    words: WordInputs
    similarities: Similarities
    links: Matrix
    features: Float[Array, "texts words features"]
    read: States
    """Its state within its own text."""
    states: States
    """Its state after the comparison."""
    sums: Float[Array, "texts meaning_width"]
    """The direction of the sum of each text's meanings, which `align` weights by their context."""


def word_inputs(params: Any, words: WordInputs) -> Float[Array, "texts words _"]:
    """Each word's meaning, polarity, learned vector and rarity, side by side."""
    xp = namespace(words.meanings)
    rarity = xp.stack([xp.log(words.norms), xp.abs(xp.row_sum((words.pieces > 0).astype("float32")) - 1)], axis=2)
    learned = _LEARNED_GAIN * sum_of_pieces(params.learned, words.pieces)
    return xp.concatenate([_MEANING_GAIN * words.meanings, _POLARITY_GAIN * words.polarities, learned, rarity], 2)


def contextual_states(
    params: Any, words: WordInputs, graphs: Graphs, rate: float, key: Key, extra: States | float = 0.0
) -> States:
    """Each word's state after messages inside its text. `extra` is added to its input."""
    nodes, x = graphs.nodes, dense(params.word, pair_dropout(word_inputs(params, words), rate, key))
    x += embed_ids(params.tags, nodes.tags) + embed_ids(params.relations, nodes.relations) + extra
    for layer in params.before:
        x = relational_layer(layer, x, graphs)
    return rms_norm(params.reading_norm, x)


def compared_states(
    params: Any,
    x: States,
    links: Matrix,
    features: Float[Array, "texts words _"],
    graphs: Graphs,
    rate: float,
    keys: list,
) -> States:
    """Each word's state after it has been compared with its partner, and has passed messages about what differs."""
    partners = links @ other_text(x)
    h = _COMPARISON_GAIN * dense(params.compare, namespace(x).concatenate([x, x - partners, x * partners], axis=2))
    h += dense(params.agreement, features) * _AGREEMENT_GAIN
    for layer, key in zip(params.after, keys, strict=True):
        h = relational_layer(layer, h, graphs, rate, key)
    return rms_norm(params.output_norm, h)


def pooled_logits(
    heads: Any,
    tasks: tuple[Task, ...],
    compared: Comparison,
    importance: Float[Array, "texts words"],
    nodes: WordNodes,
    longest: int,
    rate: float,
    key: Key,
) -> dict[str, Float[Array, "pairs _"]]:
    """Each task's logits. A head sees the order of the texts only for NLI, and starts from how close they are."""
    xp, h = namespace(compared.states), compared.states
    overall = _overall_features(compared, importance, nodes, longest)
    # The maximum lets one word's difference decide, however long the text is.
    worst = (h * nodes.is_word.astype(h.dtype)[..., None]).max(1, initial=0)
    pooled = xp.concatenate([_OVERALL_GAIN * (overall - COSINE_MIDDLE), weighted_mean(h, importance), worst - 1], 1)
    pooled = dropout(pooled.reshape(len(h) // 2, 2, -1), rate, key, shared_axis=1)
    a, b, closeness = pooled[:, 0], pooled[:, 1], overall[:, :2].reshape(-1, 4).mean(1, keepdims=True)
    directed, symmetric = pooled.reshape(len(a), -1), xp.concatenate([(a + b) / 2, xp.abs(a - b)], axis=1)

    def logits(head: Any, both: Array) -> Array:
        prior = COSINE_GAIN * (closeness - COSINE_MIDDLE) * head.w_closeness[...][None]
        return dense(head.output, xp.relu(dense(head.hidden, both))) + prior

    return {task.name: logits(heads[task.name], directed if task.name == "nli" else symmetric) for task in tasks}


def relational_layer(params: Any, h: States, graphs: Graphs, rate: float = 0, key: Key = None) -> States:
    """An R-GCN layer whose relations each have a diagonal matrix, before one matrix for each direction.

    h_i += W_2 ReLU(W_1 [x_i + l x_{i-1} + r x_{i+1};  d_rel(i) x_head(i) + p_label(i) phrase_i;  sum_c u_rel(c) x_c])

    where x is h after RMSNorm, c runs over the dependents of i, and a phrase node is the mean of its words.
    """
    xp, nodes, types, heads = namespace(h), graphs.nodes, graphs.edges.types, graphs.receivers
    x = rms_norm(params.norm, h)
    x *= nodes.is_word.astype(x.dtype)[..., None]
    padded = xp.pad(x, [(0, 0), (2, 2), (0, 0)])  # XLA vectorises the slices of a margin of two, and not of one.
    beside = x + params.neighbours[0][None, None] * padded[:, 1:-3] + params.neighbours[1][None, None] * padded[:, 3:-1]
    # Word k sends edge k, so nothing has to be gathered or summed by sender.
    above = embed_ids(params.down, types) * xp.gather(x, xp.minimum(heads, h.shape[1] - 1))
    below = xp.segment_sum(embed_ids(params.up, types) * x, heads)
    if params.phrases is not None:
        others = xp.arange(h.shape[1])[None, None, :]
        members = ((nodes.phrase_starts[..., None] <= others) & (others < nodes.phrase_ends[..., None])).astype(x.dtype)
        phrase_nodes = (members / xp.maximum(members.sum(2, keepdims=True), 1)) @ x
        above += embed_ids(params.phrases, nodes.phrase_labels) * phrase_nodes
    hidden = xp.relu(dense(params.expand, xp.concatenate([beside, above, below], axis=2)))
    return h + dense(params.contract, dropout(hidden, rate, key, shared_axis=1))


def cross_attention(params: Any, x: States, similarities: Similarities, nodes: WordNodes) -> Matrix:
    """Attention from each word to the other text's words, or to nothing. Neighbours settle ties between repeats."""
    xp, (meaning, polarity, identity) = namespace(x), similarities
    real = (nodes.is_word[:, :, None] & other_text(nodes.is_word)[:, None, :]).astype(x.dtype)
    likeness = _ATTENTION_GAIN * params.likeness_weights[...]
    place_weights = _ATTENTION_GAIN * params.place_weights[...]
    context = dense(params.context, x)
    scores = products(context) * (2 / context.shape[2]) - _ATTENTION_GAIN * params.nothing[...]
    for k, term in enumerate((meaning, identity, xp.abs(polarity), polarity)):
        scores += likeness[k] * term
    first_guess = xp.stop_gradient(xp.sigmoid(scores - 1)) * real
    for k, place in enumerate((*_neighbourhoods(first_guess, nodes), equal(nodes.roles))):
        scores += place_weights[k] * place
    return soft_links(scores, real)


def soft_links(scores: Matrix, real: Matrix) -> Matrix:
    """The softmax of each row over the `real` links, and over no link at all, whose score is 0."""
    xp, scores = namespace(scores), scores + MASKED_LOGIT * (1 - real)
    top = xp.stop_gradient(xp.maximum(xp.row_max(scores), 0))
    weights = xp.exp(scores - top[..., None])
    return weights / (xp.row_sum(weights) + xp.exp(-top))[..., None]


def agreement_features(
    links: Matrix, similarities: Similarities, nodes: WordNodes
) -> Float[Array, "texts words features"]:
    """For each word: how like its partner it is, whether they stand in the same place, and what else stands there."""
    xp = namespace(links)
    fixed, same_role = xp.stop_gradient(links), equal(nodes.roles)
    unlinked, (governors, left, right) = 1 - fixed, _neighbourhoods(fixed, nodes)
    has_marker = (nodes.markers != xp.arange(links.shape[1])[None]).astype(links.dtype)
    both_marked = has_marker[:, :, None] * other_text(has_marker)[:, None, :]
    same_marker = both_marked * _at(xp.stop_gradient(similarities.identity), nodes.markers)
    # The word's governor has become its partner's dependent.
    inverted = xp.gather(fixed, nodes.governors) * unlinked * _at_columns(fixed, nodes.governors)

    partner = *similarities, same_role, equal(nodes.relations), equal(nodes.tags), both_marked - same_marker
    features = [xp.row_dot(links, quality) for quality in partner]
    best = similarities.meaning, similarities.polarity, -similarities.polarity, inverted
    features += [best_match(quality, nodes) for quality in best]
    features += [xp.row_sum(links), xp.minimum(other_text(links.sum(1)), 2), _crossings(fixed), has_marker]

    # In the word's place there is its partner, a word with another partner, or a word without any.
    taken = other_text(xp.row_sum(fixed))
    occupants = [unlinked * x[:, None, :] for x in (taken, other_text(nodes.is_word) * (1 - taken))]
    for place in (governors * same_role, governors, left, right, same_marker, same_role):
        features += [xp.row_dot(links, place), *(xp.maximum(xp.row_max(place * x), 0) for x in occupants)]
    return xp.stack(features, axis=2)


def word_norms(meanings: Float[Array, "texts words width"]) -> Float[Array, "texts words"]:
    """The length of each word's vector, and at least 0.1."""
    xp = namespace(meanings)
    return xp.sqrt(xp.row_dot(meanings, meanings) + 0.01)


def other_text(x: Shaped[Array, "texts ..."]) -> Shaped[Array, "texts ..."]:
    """`x` with the two texts of each pair swapped."""
    return x.reshape(len(x) // 2, 2, *x.shape[1:])[:, ::-1].reshape(x.shape)


def products(x: States) -> Matrix:
    """The dot product of each word's vector with that of each word of the other text."""
    pairs = x.reshape(len(x) // 2, 2, *x.shape[1:])
    one_way = pairs[:, 0] @ pairs[:, 1].swapaxes(1, 2)
    return namespace(x).stack([one_way, one_way.swapaxes(1, 2)], axis=1).reshape(len(x), *one_way.shape[1:])


def equal(labels: Int[Array, "texts words"]) -> Matrix:
    """A matrix that is 1 where a word has the same label as a word of the other text, and else 0."""
    return (labels[:, :, None] == other_text(labels)[:, None, :]).astype("float32")


def best_match(similarities: Matrix, nodes: WordNodes) -> Float[Array, "texts words"]:
    """Each word's highest similarity to a word of the other text, and at least 0."""
    xp = namespace(similarities)
    return xp.maximum(xp.row_max(similarities * other_text(nodes.is_word).astype("float32")[:, None, :]), 0)


def _overall_features(
    compared: Comparison, importance: Float[Array, "texts words"], nodes: WordNodes, longest: int
) -> Float[Array, "texts 4"]:
    """The `OVERALL_FEATURES`. Past the `longest` texts of training, a text counts as no longer than they are."""
    xp, similarities = namespace(compared.sums), compared.similarities
    matches = xp.stack([best_match(similarities.meaning, nodes), best_match(similarities.identity, nodes)], axis=2)
    length = xp.log1p(xp.minimum(nodes.is_word.sum(1, keepdims=True), longest).astype("float32")) / 3
    cosines = xp.row_dot(compared.sums, other_text(compared.sums))[:, None]
    return xp.concatenate([cosines, weighted_mean(matches, importance), length], axis=1)


def _at_columns(matrix: Matrix, places: Int[Array, "texts words"]) -> Matrix:
    """The matrix with each column in the place of the word that points at it."""
    return namespace(matrix).gather(matrix.swapaxes(1, 2), other_text(places)).swapaxes(1, 2)


def _at(matrix: Matrix, places: Int[Array, "texts words"]) -> Matrix:
    """For each two words, the entry for the two that they point at."""
    return namespace(matrix).gather(_at_columns(matrix, places), places)


def _neighbourhoods(links: Matrix, nodes: WordNodes) -> tuple[Matrix, Matrix, Matrix]:
    """For each two words, how strongly their governors, their left neighbours and their right ones are linked."""
    xp = namespace(links)
    first = (xp.arange(links.shape[1]) == 0).astype(links.dtype)
    left = xp.pad(links[:, :-1, :-1], [(0, 0), (1, 0), (1, 0)]) + first[None, :, None] * first[None, None, :]
    return _at(links, nodes.governors), left, xp.pad(links[:, 1:, 1:], [(0, 0), (0, 1), (0, 1)])


def _crossings(links: Matrix) -> Float[Array, "texts words"]:
    """On a log scale, how many other links a word's link crosses."""
    xp = namespace(links)
    words, strength = xp.arange(links.shape[1], dtype=links.dtype), xp.row_sum(links)
    ends = xp.row_dot(links, words[None, None, :]) / (strength + 1e-3)
    order = xp.sign(words[None, :, None] - words[None, None, :])
    crossed = (order * (ends[:, None, :] - ends[:, :, None])).clip(0, 1)
    return 0.5 * strength * xp.log1p(xp.row_dot(crossed, strength[:, None, :]))
