"""The Flax modules that hold the parameters of `two_stage` and `comparison` while they train."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, PRNGKeyArray

from jaxgraph_sts.graphs.batches import PairBatch, by_pair, by_text
from jaxgraph_sts.graphs.word_graph import word_graphs
from jaxgraph_sts.models import two_stage
from jaxgraph_sts.models.comparison import FEATURES, OVERALL_FEATURES
from jaxgraph_sts.models.coverage import COVERAGE_FEATURES, LINK_TERMS, CoverageConfig, pair_costs, word_costs
from jaxgraph_sts.models.two_stage import SUBSTITUTE_FEATURES, TASKS, CheckConfig, TextBatch, TwoStageConfig
from jaxgraph_sts.models.variant import Outputs
from jaxgraph_sts.nn.functional import NEIGHBOURS, split_key
from jaxgraph_sts.nn.layers import Dense, FixedTable
from jaxgraph_sts.syntax.labels import PENN_TAGS, PHRASE_LABELS, RELATIONS
from jaxgraph_sts.tasks import COSINE_GAIN, ZERO_TO_FIVE, Task
from jaxgraph_sts.text.word_table import KINDS

_zeros = nnx.initializers.zeros


def random_table(rows: int, width: int, rngs: nnx.Rngs, mean: float = 0.0, spread: float = 0.3) -> nnx.Param:
    """A parameter with normally distributed rows."""
    return nnx.Param(mean + spread * jax.random.normal(rngs.params(), (rows, width)))


class ContextLayer(nnx.Module):
    """The parameters of `context_layer`."""

    def __init__(self, width: int, hidden: int, *, rngs: nnx.Rngs) -> None:
        self.norm = nnx.RMSNorm(width, rngs=rngs)
        self.neighbours = random_table(len(NEIGHBOURS), width, rngs, spread=0.4)
        self.expand = Dense(width, hidden, rngs=rngs)
        self.whole = Dense(width, hidden, use_bias=False, rngs=rngs)
        self.contract = Dense(hidden, width, kernel_init=_zeros, rngs=rngs)


class ResidualMlp(nnx.Module):
    """The parameters of a residual MLP that starts as the identity."""

    def __init__(self, width: int, *, rngs: nnx.Rngs) -> None:
        self.expand = Dense(width, 2 * width, rngs=rngs)
        self.contract = Dense(2 * width, width, use_bias=False, kernel_init=_zeros, rngs=rngs)


class TextEncoder(nnx.Module):
    """The parameters of `text_encoder`."""

    def __init__(self, meaning_width: int, width: int, layers: int, *, rngs: nnx.Rngs) -> None:
        self.word = Dense(meaning_width, width, rngs=rngs)
        self.layers = nnx.List([ContextLayer(width, 2 * width, rngs=rngs) for _ in range(layers)])
        self.norm = nnx.RMSNorm(width, rngs=rngs)
        self.weights = Dense(width, 2, kernel_init=_zeros, rngs=rngs)
        self.context = Dense(width, meaning_width, use_bias=False, kernel_init=_zeros, rngs=rngs)
        self.output = ResidualMlp(meaning_width, rngs=rngs)


class Adapter(nnx.Module):
    """The parameters of `adapter`."""

    def __init__(self, inputs: int, width: int, *, rngs: nnx.Rngs) -> None:
        self.project = Dense(inputs, width, rngs=rngs)
        self.output = ResidualMlp(width, rngs=rngs)


class RelationalLayer(nnx.Module):
    """The parameters of `relational_layer`."""

    def __init__(self, width: int, hidden: int, *, phrases: bool = True, rngs: nnx.Rngs) -> None:
        self.norm = nnx.RMSNorm(width, rngs=rngs)
        self.neighbours = random_table(2, width, rngs, spread=0.4)
        self.down, self.up = (random_table(len(RELATIONS), width, rngs, mean, 0.4) for mean in (0.5, 0.4))
        self.phrases = random_table(len(PHRASE_LABELS), width, rngs, spread=0.4) if phrases else None
        self.expand = Dense(3 * width, hidden, rngs=rngs)
        self.contract = Dense(hidden, width, rngs=rngs)


class CrossAttention(nnx.Module):
    """The parameters of `cross_attention`."""

    def __init__(self, width: int, *, rngs: nnx.Rngs) -> None:
        self.context = Dense(width, width // 2, use_bias=False, rngs=rngs)
        self.likeness_weights = nnx.Param(jnp.array([2.0, 0.3, 0.3, 0.0]))
        self.place_weights = nnx.Param(jnp.array([0.3, 0.3, 0.3, 0.1]))
        self.nothing = nnx.Param(jnp.array(0.8))


class PooledHead(nnx.Module):
    """The parameters of one task in `pooled_logits`."""

    def __init__(self, width: int, hidden: int, task: Task, *, rngs: nnx.Rngs) -> None:
        self.hidden = Dense(2 * width, hidden, rngs=rngs)
        self.output = Dense(hidden, len(task.values), kernel_init=nnx.initializers.normal(0.02), rngs=rngs)
        self.w_closeness = nnx.Param(jnp.linspace(-1, 1, len(task.values)) * (task.name != "nli"))


class GraphComparison(nnx.Module):
    """The parameters that the check and `align` have in common. `config` has the fields of a `CheckConfig`."""

    def __init__(
        self,
        config: Any,
        tasks: tuple[Task, ...],
        pieces: int,
        meaning_width: int,
        features: int,
        *,
        phrases: bool,
        rngs: nnx.Rngs,
    ) -> None:
        width = config.width

        def layers(count: int) -> nnx.List:
            return nnx.List([RelationalLayer(width, config.hidden, phrases=phrases, rngs=rngs) for _ in range(count)])

        self.polarities = FixedTable(pieces, config.polarity_width) if config.polarity_width else None
        self.learned = nnx.Embed(pieces, config.learned_width, embedding_init=_zeros, rngs=rngs)
        self.word = Dense(meaning_width + config.polarity_width + config.learned_width + 2, width, rngs=rngs)
        self.tags, self.relations = random_table(len(PENN_TAGS), width, rngs), random_table(len(RELATIONS), width, rngs)
        self.before = layers(config.layers_before)
        self.reading_norm = nnx.RMSNorm(width, rngs=rngs)
        self.across = CrossAttention(width, rngs=rngs)
        self.compare = Dense(3 * width, width, rngs=rngs)
        self.agreement = Dense(features, width, rngs=rngs)
        self.after = layers(config.layers_after)
        self.output_norm = nnx.RMSNorm(width, rngs=rngs)
        pooled = 2 * width + len(OVERALL_FEATURES)
        self.heads = nnx.Dict({task.name: PooledHead(pooled, config.head_width, task, rngs=rngs) for task in tasks})


class Check(GraphComparison):
    """The parameters of `compare` and `head_logits`."""

    def __init__(self, config: CheckConfig, pieces: int, meaning_width: int, *, rngs: nnx.Rngs) -> None:
        features = len(FEATURES + SUBSTITUTE_FEATURES)
        super().__init__(config, TASKS, pieces, meaning_width, features, phrases=False, rngs=rngs)
        self.kinds = random_table(KINDS, config.width, rngs)
        self.importance = Dense(config.width, 1, kernel_init=_zeros, rngs=rngs)


class AlignmentLayer(nnx.Module):
    """The parameters of `alignment_layer`."""

    def __init__(self, width: int, hidden: int, *, rngs: nnx.Rngs) -> None:
        self.norm = nnx.RMSNorm(width, rngs=rngs)
        self.context = Dense(width, width // 2, use_bias=False, rngs=rngs)
        self.term_weights = nnx.Param(jnp.array([1.2, 0.2, 0.3, 0.6, 0.1, 0.9]))
        self.compare = Dense(3 * width, hidden, rngs=rngs)
        self.terms = Dense(1 + len(LINK_TERMS), hidden, use_bias=False, rngs=rngs)
        self.rests = Dense(2 * width, hidden, use_bias=False, kernel_init=_zeros, rngs=rngs)
        self.contract = Dense(hidden, width, rngs=rngs)


class Coverage(nnx.Module):
    """The parameters of `word_costs`."""

    def __init__(self, whole: TwoStageConfig, config: CoverageConfig, *, rngs: nnx.Rngs) -> None:
        width, layers = config.width, range(config.layers)
        inputs = whole.sentence_width + whole.check.polarity_width + config.learned_width + 2 + 2 * whole.check.width
        self.learned = nnx.Embed(whole.pieces, config.learned_width, embedding_init=_zeros, rngs=rngs)
        self.word = Dense(inputs, width, rngs=rngs)
        self.agreement = Dense(len(FEATURES + SUBSTITUTE_FEATURES + COVERAGE_FEATURES), width, rngs=rngs)
        self.across = nnx.List([AlignmentLayer(width, config.hidden, rngs=rngs) for _ in layers])
        self.along = nnx.List([RelationalLayer(width, config.hidden, phrases=False, rngs=rngs) for _ in layers])
        self.norm = nnx.RMSNorm(width, rngs=rngs)
        self.cost = Dense(width, 1, kernel_init=_zeros, bias_init=nnx.initializers.constant(-0.5), rngs=rngs)


class OutputLayer(nnx.Module):
    """The few parameters of `task_logits`, each divided by `COSINE_GAIN`."""

    def __init__(self, config: TwoStageConfig) -> None:
        grades = len(ZERO_TO_FIVE.values)
        self.duplicate = nnx.Param(jnp.array([1.5, -0.2]))
        self.duplicate_check = nnx.Param(jnp.array(0.05))
        self.veto = nnx.Param(jnp.array(0.05))
        self.duplicate_output = nnx.Param(jnp.array([1 / COSINE_GAIN, 0]))
        self.conflict = nnx.Param(jnp.array([1 / COSINE_GAIN, 0]))
        self.similarity = nnx.Param(jnp.stack([jnp.linspace(-1, 1, grades), jnp.zeros(grades)]))
        self.similarity_check = nnx.Param(jnp.array(0.05))
        self.equivalent = nnx.Param(jnp.array([1.0, 0.5, 1 / COSINE_GAIN])) if config.coverage else None


class TwoStage(nnx.Module):
    """All of a two-stage network's parameters, as a model that the training loop can call."""

    def __init__(self, config: TwoStageConfig, *, rngs: nnx.Rngs) -> None:
        width = config.sentence_width
        self.meanings = FixedTable(config.pieces, width)
        self.encoder = TextEncoder(width, config.context_width, config.context_layers, rngs=rngs)
        self.adapter = Adapter(config.encoder_width, width, rngs=rngs) if config.encoder_width else None
        self.check = Check(config.check, config.pieces, width, rngs=rngs)
        self.coverage = Coverage(config, config.coverage, rngs=rngs) if config.coverage else None
        self.output = OutputLayer(config)
        self.config = config

    def __call__(self, batch: PairBatch, key: PRNGKeyArray | None = None) -> Outputs:
        """The outputs after both stages for every pair."""
        vectors, checked = self.encode(batch), _checked(self, batch, key)
        cosines = two_stage.cosine(vectors[:, 0], vectors[:, 1])
        logits: dict[str, Array] = {
            task.name: two_stage.task_logits(self, task, cosines, checked.logits) for task in self.config.tasks
        }
        return checked._replace(logits=logits, sentences=vectors)

    def encode(self, batch: PairBatch) -> Float[Array, "pairs 2 width"]:
        """Each text's vector. With a transformer, each word of the batch carries its text's frozen one."""
        frozen = by_text(batch.vectors)[:, :1].astype(jnp.float32)
        texts = TextBatch(by_text(batch.lexemes.pieces), _is_word(batch).astype(jnp.int32), frozen)
        return by_pair(two_stage.encode(self, texts)[:, 0])


class CheckAlone(nnx.Module):
    """A two-stage network's check as a model by itself, so that it can train without the encoder."""

    def __init__(self, model: TwoStage) -> None:
        self.meanings, self.check, self.config = model.meanings, model.check, replace(model.config, coverage=None)

    def __call__(self, batch: PairBatch, key: PRNGKeyArray | None = None) -> Outputs:
        return _checked(self, batch, key)


def _checked(model: TwoStage | CheckAlone, batch: PairBatch, key: PRNGKeyArray | None) -> Outputs:
    parses, lexemes = jax.tree.map(by_text, (batch.parses, batch.lexemes))
    graphs = word_graphs(_is_word(batch), parses.penn_tags, parses.heads, parses.relations)
    compare_key, head_key, coverage_key = split_key(key, 3)
    compared = two_stage.compare(model, lexemes, graphs, compare_key)
    logits = dict(two_stage.head_logits(model, compared, graphs.nodes, head_key))
    if isinstance(model, TwoStage) and (sizes := model.config.coverage):
        logits["equivalent"] = pair_costs(word_costs(model.coverage, sizes, compared, graphs, coverage_key))[:, None]
    return Outputs(logits, jnp.zeros((len(batch.vectors), 2, 0)), alignment=by_pair(compared.links))


def _is_word(batch: PairBatch) -> Array:
    return jnp.arange(batch.lexemes.pieces.shape[2])[None, :] < by_text(batch.parses.length)[:, None]
