"""The first stage's recipe: the vocabulary, MiniLM's adapter, and the text encoder that is distilled from those."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array, Bool, Float, Int
from scipy import sparse
from tokenizers import Tokenizer

from jaxgraph_sts.features.encoder import Encoder
from jaxgraph_sts.features.spec import MINILM, EncoderSpec
from jaxgraph_sts.models import two_stage
from jaxgraph_sts.models.modules import Adapter, TextEncoder
from jaxgraph_sts.nn.functional import MASKED_LOGIT
from jaxgraph_sts.text.lexicon import lexicon
from jaxgraph_sts.training.encoder_steps import Drawn, EncoderWithRows, encoder_optimizer, trained_adapter
from jaxgraph_sts.training.loop import fit
from jaxgraph_sts.training.losses import GROUP_TEMPERATURE, group_loss
from jaxgraph_sts.training.optimizers import muon, warmup_linear_decay

WHOLE_WORDS = 13_000
# A piece with this share of all pieces weighs half as much as a rare one (Arora et al. 2017).
_HALF_WEIGHT_AT = 4e-3
_FITTED_TEXTS = 150_000
Groups = Iterator[tuple[Int[np.ndarray, " texts"], Int[np.ndarray, " texts"]]]
LONGEST = 48
_TEXTS, _ROWS, _ROW_LENGTH = 512, 104, 64
_CLUSTERS, _FROM_A_CLUSTER = 3000, 4
_ADAPTER_STEPS, _ADAPTER_RATE = 1200, 1e-3
# The weight of staying where MiniLM has a text, beside the loss on the groups.
_ANCHOR_WEIGHT = 10.0
_ENCODER_STEPS, _ENCODER_RATE, _TABLE_RATE = 9000, 2e-3, 0.3
_RANKING_WEIGHT, _GROUPING_WEIGHT = 0.3, 0.1


def with_whole_words(tokenizer: Tokenizer, texts: Iterable[Sequence[str]]) -> Tokenizer:
    """BERT's vocabulary, and the commonest real words that it splits, whose pieces would mean something else."""
    stored = json.loads(tokenizer.to_str())
    vocabulary = stored["model"]["vocab"]
    known = lexicon().levels
    counts = Counter(word.lower() for words in texts for word in words if word.isalpha() and word.isascii())
    split = [word for word, _ in counts.most_common() if word not in vocabulary and len(word) > 3 and word in known]
    vocabulary |= {word: piece for piece, word in enumerate(split[:WHOLE_WORDS], len(vocabulary))}
    return Tokenizer.from_str(json.dumps(stored))


def piece_spellings(tokenizer: Tokenizer) -> list[str]:
    return [tokenizer.id_to_token(piece).removeprefix("##") for piece in range(tokenizer.get_vocab_size())]


def _unit(x: Float[np.ndarray, "rows width"]) -> Float[np.ndarray, "rows width"]:
    return x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-9)


def first_table(
    tokenizer: Tokenizer,
    alone: Float[np.ndarray, "pieces teacher_width"],
    texts: Sequence[Int[np.ndarray, "_ pieces"]],
    targets: Float[np.ndarray, "texts width"],
) -> Float[np.ndarray, "pieces width"]:
    """Piece vectors whose sum over a text points at its target, by ridge regression.

    Each is one linear map of MiniLM's input vector and of its output for the piece `alone`, so a piece that no text
    has still gets a meaning.
    """
    encoder = Encoder(EncoderSpec(MINILM, layers=0))
    inputs = np.asarray(encoder.bert.pieces.embedding[...])
    added = encoder.tokenizer.encode_batch(piece_spellings(tokenizer)[len(inputs) :], add_special_tokens=False)
    inputs = np.concatenate([inputs, [inputs[word.ids].sum(0) for word in added]])
    source = np.concatenate([_unit(x - x.mean(0)) for x in (_unit(inputs), alone)], axis=1, dtype=np.float32)

    chosen = np.random.default_rng(0).permutation(len(texts))[:_FITTED_TEXTS]
    pieces = np.concatenate([texts[row].ravel() for row in chosen])
    rows = np.repeat(np.arange(len(chosen)), [texts[row].size for row in chosen])[pieces > 0]
    counts = sparse.csr_array((np.ones(len(rows), np.float32), (rows, pieces[pieces > 0])), (len(chosen), len(source)))
    source *= (_HALF_WEIGHT_AT / (_HALF_WEIGHT_AT + counts.sum(0) / counts.sum()))[:, None] ** 0.6
    sums = _unit(counts @ source)
    table = source @ np.linalg.solve(sums.T @ sums + 10 * np.eye(sums.shape[1], dtype="f"), sums.T @ targets[chosen])
    table[0] = 0
    return table / np.median(np.linalg.norm(table, axis=1))


def fit_adapter(teacher: Float[np.ndarray, "texts inputs"], groups: Groups, width: int) -> Adapter:
    """It starts as the projection on the teacher's leading axes."""
    sample = teacher[::5].astype(np.float32)
    axes = jnp.asarray(np.linalg.eigh(sample.T @ sample)[1][:, ::-1][:, :width])
    adapter = Adapter(teacher.shape[1], width, rngs=nnx.Rngs(0))
    # At this scale a step of the optimiser is small beside the weights.
    adapter.project.kernel[...] = 2 * axes
    rng = np.random.default_rng(0)
    batches = (
        (teacher[np.append(rows, rng.integers(len(teacher), size=len(rows) // 2))].astype(np.float32), labels)
        for rows, labels in islice(groups, _ADAPTER_STEPS)
    )
    rate = warmup_linear_decay(_ADAPTER_STEPS, _ADAPTER_RATE)
    return trained_adapter(adapter, batches, _ADAPTER_STEPS, rate, _ANCHOR_WEIGHT)


def adapted(adapter: Adapter, teacher: Float[np.ndarray, "texts inputs"]) -> Float[np.ndarray, "texts width"]:
    blocks = np.array_split(teacher, len(teacher) // 20_000 + 1)
    return np.concatenate([np.asarray(two_stage.adapter(adapter, jnp.asarray(block, jnp.float32))) for block in blocks])


def _neighbourhoods(targets: Float[np.ndarray, "texts width"], count: int) -> Iterator[Int[np.ndarray, " count"]]:
    """Without end, every text in turn, in runs that share their nearest of some random centres."""
    rng = np.random.default_rng(0)
    centres = targets[rng.choice(len(targets), min(_CLUSTERS, len(targets)), replace=False)]
    clusters = np.concatenate([(block @ centres.T).argmax(1) for block in np.array_split(targets, 100)])
    while True:
        order = np.lexsort((rng.random(len(targets)), clusters))
        runs = rng.permutation(np.resize(order, (-(-len(order) // _FROM_A_CLUSTER), _FROM_A_CLUSTER))).ravel()
        yield from np.resize(runs, (-(-len(runs) // count), count))


def distillation_loss(
    vectors: Float[Array, "texts width"], targets: Float[Array, "texts width"], present: Bool[Array, " texts"]
) -> tuple[Float[Array, ""], Float[Array, ""]]:
    """The cosine distance from the teacher's vectors, and the divergence from its ranking of the batch's texts."""
    others = present[None, :] & ~jnp.eye(len(present), dtype=bool)
    found, wanted = (jnp.where(others, x @ x.T / GROUP_TEMPERATURE, MASKED_LOGIT) for x in (vectors, targets))
    ranking = optax.kl_divergence(jax.nn.log_softmax(found), jax.nn.softmax(wanted))
    return jnp.mean(1 - (vectors * targets).sum(1), where=present), jnp.mean(ranking, where=present)


def fit_encoder(
    encoder: TextEncoder,
    table: Float[np.ndarray, "pieces width"],
    texts: Sequence[Int[np.ndarray, "_ pieces"]],
    targets: Float[np.ndarray, "texts width"],
    groups: Groups,
) -> tuple[TextEncoder, Float[np.ndarray, "pieces width"]]:
    def loss(vectors: Array, present: Array, wanted: tuple[Array, Array]) -> Array:
        (distance, ranking), labels = distillation_loss(vectors, wanted[0], present), wanted[1]
        grouping = group_loss(vectors[: len(labels)], jnp.where(present[: len(labels)], labels, -1), GROUP_TEMPERATURE)
        return distance + _RANKING_WEIGHT * ranking + _GROUPING_WEIGHT * grouping

    def drawn(*_: int) -> Iterator[Drawn]:
        for (grouped, labels), others in islice(zip(groups, neighbourhoods, strict=True), _ENCODER_STEPS):
            rows = np.concatenate([grouped, others])
            yield rows, (targets[rows], labels)

    model = EncoderWithRows(encoder, table, texts)
    neighbourhoods = _neighbourhoods(targets, _TEXTS - len(next(groups)[0]))
    layers, table_rate = muon(_ENCODER_STEPS, _ENCODER_RATE, 0.02), warmup_linear_decay(_ENCODER_STEPS, _TABLE_RATE)
    objective = model.objective(loss, texts, drawn, _ENCODER_STEPS, (_ROWS, _ROW_LENGTH))
    model, _ = fit(model, objective, encoder_optimizer(layers, table_rate))
    return model.encoder, model.in_table(table)
