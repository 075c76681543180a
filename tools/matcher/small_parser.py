"""The graph check's parser: a small network that learns the bundled parser's tags and arcs on the check's own texts."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array, Float, Int

from jaxgraph_sts.io.weights import Weights
from jaxgraph_sts.nn.backend import Params
from jaxgraph_sts.nn.functional import MASKED_LOGIT, dense, embed_pieces
from jaxgraph_sts.nn.layers import Dense, FeedForward
from jaxgraph_sts.runtime.weights import weights_of
from jaxgraph_sts.syntax.modules import ParserNetwork
from jaxgraph_sts.syntax.network import (
    ParserConfig,
    ParserInputs,
    in_context,
    label_scores,
    link_scores,
    same_sentence,
    word_states,
    word_vectors,
)
from jaxgraph_sts.text.tokenized import TokenizedTexts
from jaxgraph_sts.text.word_table import PARSER_INPUTS
from jaxgraph_sts.training.loop import Objective, Step, fit
from jaxgraph_sts.training.optimizers import muon

ROW = 64
SIZES = {"width": 64, "hidden": 128, "layers": 4, "heads": 2, "link_width": 48, "dropout": 0.0}
_DECAY = 0.03


class _Student(nnx.Module):
    """Its piece table is a function of the teacher's, so that pieces which it never meets parse like their kin."""

    def __init__(self, config: ParserConfig, source_width: int, *, rngs: nnx.Rngs) -> None:
        self.network = ParserNetwork(replace(config, pieces=1), rngs=rngs)
        self.mix = FeedForward(source_width, 2 * source_width, jax.nn.gelu, rngs=rngs)
        self.project = Dense(source_width, config.width, rngs=rngs)

    def embed(self, source: Float[Array, "*pieces source_width"]) -> Float[Array, "*pieces width"]:
        return self.project(source + self.mix(source))


def _loss(student: _Student, teacher: Params, inputs: Int[Array, "rows words 4"]) -> Float[Array, ""]:
    """The KL divergence from the teacher's Penn tags, heads, and relations to its own best heads."""
    words = ParserInputs(*jnp.moveaxis(inputs, -1, 0))
    first, last = (student.embed(embed_pieces(teacher.pieces, ids)) for ids in (words.first_pieces, words.last_pieces))
    states = word_states(teacher, words), in_context(student.network, word_vectors(student.network, first, last), words)
    both = list(zip((teacher, student.network), states, strict=True))
    arcs = [jnp.where(same_sentence(words.sentence_ids), link_scores(net.arcs, x), MASKED_LOGIT) for net, x in both]
    heads = arcs[0].argmax(-1)
    positions = jnp.broadcast_to(jnp.arange(heads.shape[1]), heads.shape)
    relations = [label_scores(net.arcs, x, positions, heads) for net, x in both]
    tags = [dense(net.penn_tags, x) for net, x in both]

    def divergence(theirs: Array, ours: Array) -> Array:
        return optax.kl_divergence(jax.nn.log_softmax(ours), jax.nn.softmax(theirs))

    return ((divergence(*arcs) + divergence(*relations) + 0.5 * divergence(*tags)) * (words.sentence_ids > 0)).mean()


def packed_rows(texts: TokenizedTexts) -> Int[np.ndarray, "rows words 4"]:
    """The parser's inputs for sentences of up to `ROW` words, several to a row."""
    rows, filled = [], ROW
    for number, sentence in enumerate(np.split(texts.rows[:, PARSER_INPUTS], texts.sentence_starts[1:]), 1):
        if filled + len(sentence) > ROW:
            rows.append(np.zeros((ROW, 4), np.int32))
            filled = 0
        rows[-1][filled : (filled := filled + len(sentence))] = sentence * [1, 1, 1, number]
    return np.stack(rows)


def fit_parser(
    teacher: Params,
    rows: Int[np.ndarray, "rows words 4"],
    sizes: dict = SIZES,
    *,
    steps: int = 10_000,
    batch_rows: int = 32,
    peak: float = 5e-3,
) -> Weights:
    """The small parser's weights. Each of `rows` packs several sentences."""
    teacher = Params(teacher.config, jax.device_put(teacher.arrays))
    config = ParserConfig(chains=(), pieces=teacher.config.pieces, **sizes)
    student, rng = _Student(config, teacher.config.width, rngs=nnx.Rngs(0)), np.random.default_rng(0)
    batches = (Step(rows[rng.integers(len(rows), size=batch_rows)]) for _ in range(steps))
    objective = Objective(lambda model, inputs, key: _loss(model, teacher, inputs), lambda *_: batches, steps)
    student, _ = fit(student, objective, muon(steps, peak, _DECAY))
    table = np.asarray(student.embed(embed_pieces(teacher.pieces, jnp.arange(config.pieces))))
    return weights_of(student.network) | {"pieces.embedding": table}
