"""The graph check's parser: a small network that learns the bundled parser's tags and arcs on the check's own texts."""

from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array, Float, Int

from jaxgraph_sts.nn.layers import MASKED_LOGIT, Dense, FeedForward
from jaxgraph_sts.runtime.packing import Packing, Shape
from jaxgraph_sts.runtime.weights import weights_of, with_weights
from jaxgraph_sts.syntax.network import ParserConfig, ParserInputs, ParserNetwork, same_sentence
from jaxgraph_sts.text.tokenized import TokenizedTexts
from jaxgraph_sts.text.word_table import PARSER_INPUTS, SENTENCE
from jaxgraph_sts.training.loop import Objective, Step, fit
from jaxgraph_sts.training.optimizers import muon

ROW = 64
SIZES = {"width": 64, "hidden": 128, "layers": 4, "heads": 2, "link_width": 48, "dropout": 0.0}


@dataclass(frozen=True)
class ParserRecipe:
    steps: int = 10_000
    rows: int = 32
    peak: float = 5e-3
    decay: float = 0.03


class _Student(nnx.Module):
    """Its piece table is a function of the teacher's, so that pieces which it never meets parse like their kin."""

    def __init__(self, config: ParserConfig, source_width: int, *, rngs: nnx.Rngs) -> None:
        self.network = ParserNetwork(replace(config, pieces=1), rngs=rngs)
        self.mix = FeedForward(source_width, 2 * source_width, jax.nn.gelu, rngs=rngs)
        self.project = Dense(source_width, config.width, rngs=rngs)

    def embed(self, source: Float[Array, "*pieces source_width"]) -> Float[Array, "*pieces width"]:
        return self.project(source + self.mix(source))


def _loss(student: _Student, teacher: ParserNetwork, inputs: Int[Array, "rows words 4"]) -> Float[Array, ""]:
    """The KL divergence from the teacher's Penn tags, heads, and relations to its own best heads."""
    words = ParserInputs(*jnp.moveaxis(inputs, -1, 0))
    first, last = (student.embed(teacher.pieces(ids)) for ids in (words.first_pieces, words.last_pieces))
    states = teacher(words), student.network.read(student.network.spell(first, last), words)
    both = list(zip((teacher, student.network), states, strict=True))
    arcs = [jnp.where(same_sentence(words.sentence_ids), own.arcs.scores(x), MASKED_LOGIT) for own, x in both]
    heads = arcs[0].argmax(-1)
    positions = jnp.broadcast_to(jnp.arange(heads.shape[1]), heads.shape)
    relations = [own.arcs.label_scores(x, positions, heads) for own, x in both]
    tags = [own.penn_tags(x) for own, x in both]

    def divergence(theirs: Array, ours: Array) -> Array:
        return optax.kl_divergence(jax.nn.log_softmax(ours), jax.nn.softmax(theirs))

    return ((divergence(*arcs) + divergence(*relations) + 0.5 * divergence(*tags)) * (words.sentence_ids > 0)).mean()


def packed_rows(texts: TokenizedTexts) -> Int[np.ndarray, "rows words 4"]:
    """The parser's inputs for texts of up to `ROW` words, several to a row."""
    shape, rows = Shape(1024, ROW, ROW), []
    for batch in Packing(shape, (shape,)).batches(np.arange(len(texts.lengths)), texts.lengths):
        inputs, text_ids = batch.arrays(texts.rows[:, PARSER_INPUTS], texts.starts, texts.lengths)
        inputs[..., SENTENCE] += ROW * text_ids
        rows.append(inputs[text_ids.any(1)])
    return np.concatenate(rows)


def fit_parser(
    teacher: ParserNetwork, rows: Int[np.ndarray, "rows words 4"], recipe: ParserRecipe, sizes: dict = SIZES
) -> ParserNetwork:
    """Each of `rows` packs several sentences."""
    config = ParserConfig(chains=(), pieces=teacher.config.pieces, **sizes)
    student, rng = _Student(config, teacher.config.width, rngs=nnx.Rngs(0)), np.random.default_rng(0)
    steps = (Step(rows[rng.integers(len(rows), size=recipe.rows)]) for _ in range(recipe.steps))
    objective = Objective(lambda own, inputs, key: _loss(own, teacher, inputs), lambda *_: steps, recipe.steps)
    student, _ = fit(student, objective, muon(recipe.steps, recipe.peak, recipe.decay))
    table = np.asarray(student.embed(teacher.pieces.embedding[...]))
    weights = weights_of(student.network) | {"pieces.embedding": table}
    return with_weights(lambda: ParserNetwork(config, rngs=nnx.Rngs(0)), weights)
