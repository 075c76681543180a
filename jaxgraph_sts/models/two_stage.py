"""The bundled matchers' network: relatedness for every pair, corrected by a graph check where that can matter."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxgraph_sts.graphs.batches import PairBatch, by_pair, by_text
from jaxgraph_sts.graphs.constituency import NO_PHRASES, PhraseNodes
from jaxgraph_sts.models.align import FixedTable, sum_of_pieces
from jaxgraph_sts.models.check import Check, CheckConfig
from jaxgraph_sts.models.head import COSINE_GAIN, COSINE_MIDDLE
from jaxgraph_sts.models.outputs import Outputs
from jaxgraph_sts.models.relatedness import Adapter, TextEncoder
from jaxgraph_sts.nn.layers import l2_normalize
from jaxgraph_sts.tasks import CONFLICT, DUPLICATE, NLI, ZERO_TO_FIVE, Task

NAME = "two_stage"
TASKS = (ZERO_TO_FIVE, DUPLICATE, NLI, CONFLICT)
Values = Array | np.ndarray
_TINY = 1e-30


@dataclass(frozen=True)
class TwoStageConfig:
    """The sizes of a `TwoStage` network, and the cosines at which its check applies."""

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

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "TwoStageConfig":
        return replace(cls(**stored), check=CheckConfig(**stored["check"]))

    @property
    def tasks(self) -> tuple[Task, ...]:
        return TASKS

    @property
    def phrase_nodes(self) -> PhraseNodes:
        return NO_PHRASES


class Scales(nnx.Module):
    """The few weights that turn a cosine and the check's logits into each task's logits."""

    def __init__(self) -> None:
        grades = len(ZERO_TO_FIVE.values)
        self.duplicate = nnx.Param(jnp.array([1.5, -0.2]))
        self.duplicate_check = nnx.Param(jnp.array(0.05))
        self.veto = nnx.Param(jnp.array(0.05))
        self.duplicate_output = nnx.Param(jnp.array([1 / COSINE_GAIN, 0]))
        self.conflict = nnx.Param(jnp.array([1 / COSINE_GAIN, 0]))
        self.similarity = nnx.Param(jnp.stack([jnp.linspace(-1, 1, grades), jnp.zeros(grades)]))
        self.similarity_check = nnx.Param(jnp.array(0.05))

    def assign(self, weights: Mapping[str, Any]) -> None:
        """Sets the weights from values as `weights` gives them."""
        for name, value in weights.items():
            setattr(self, name, nnx.Param(jnp.asarray(value, jnp.float32) / COSINE_GAIN))

    def weights(self, xp: ModuleType = jnp) -> dict[str, Values]:
        """The weights by name, times `COSINE_GAIN`.

        Adam moves every weight at about one pace, which without the gain would be too slow for these.
        """
        return {name: COSINE_GAIN * xp.asarray(x[...]) for name, x in vars(self).items() if isinstance(x, nnx.Param)}


def corrected_logits(
    config: TwoStageConfig,
    scales: Mapping[str, Values],
    cosines: Float[Values, " pairs"],
    checked: Mapping[str, Float[Values, "pairs _"]],
    xp: ModuleType = jnp,
) -> dict[str, Float[Values, "pairs _"]]:
    """Each task's logits, with NumPy or JAX as `xp`. With r the cosine, and g rising from 0 to 1 with it:

    P(conflict)  = g sigmoid(a c + b), where c is the check's log-odds of a conflict
    p            = sigmoid(a r + b + g w d) (1 - P(conflict))^v, where d is its bounded log-odds of a duplicate
    P(duplicate) = sigmoid(a logit(p) + b)
    similarity   = a_k r + b_k + g w s_k for each grade k, where s is its logits
    """

    def odds(name: str) -> Values:
        return checked[name][:, 1] - checked[name][:, 0]

    def sigmoids(x: Values) -> tuple[Values, Values]:
        """sigmoid(-x) and sigmoid(x), each by itself, since 1 - sigmoid(x) rounds to zero early."""
        return xp.exp(-xp.logaddexp(0, x)), xp.exp(-xp.logaddexp(0, -x))

    def logits(no: Values, yes: Values) -> Values:
        return xp.log(xp.stack([no, yes], axis=1) + _TINY)

    def gate_of(x: Values) -> Values:
        return xp.clip((x - config.check_from) / (config.check_fully_from - config.check_from), 0, 1)

    gate, graded_gate = gate_of(cosines), gate_of(cosines - config.similarity_delay)
    centred = cosines - COSINE_MIDDLE
    clear, conflict = sigmoids(scales["conflict"][0] * odds("conflict") + scales["conflict"][1])
    clear, conflict = 1 - gate + gate * clear, gate * conflict
    related = scales["duplicate"][0] * centred + scales["duplicate"][1]
    related += gate * scales["duplicate_check"] * xp.clip(odds("duplicate"), -config.odds_bound, config.odds_bound)
    log_same = xp.abs(scales["veto"]) * xp.log(clear + _TINY) - xp.logaddexp(0, -related)
    slope, shift = scales["duplicate_output"][0], scales["duplicate_output"][1]
    duplicate = slope * (log_same - xp.log(_TINY - xp.expm1(xp.minimum(log_same, 0)))) + shift
    grades = centred[:, None] * scales["similarity"][:1] + scales["similarity"][1:]
    return {
        "similarity": grades + graded_gate[:, None] * scales["similarity_check"] * checked["similarity"],
        "duplicate": xp.stack([-duplicate / 2, duplicate / 2], axis=1),
        "nli": checked["nli"],
        "conflict": logits(clear, conflict),
    }


class TwoStage(nnx.Module):
    """A text encoder whose cosine scores a pair, and the check that corrects that score."""

    def __init__(self, config: TwoStageConfig, *, rngs: nnx.Rngs) -> None:
        width = config.sentence_width
        self.meanings = FixedTable(config.pieces, width)
        self.encoder = TextEncoder(width, config.context_width, config.context_layers, rngs=rngs)
        self.adapter = Adapter(config.encoder_width, width, rngs=rngs) if config.encoder_width else None
        self.check = Check(config.check, TASKS, config.pieces, width, rngs=rngs)
        self.scales = Scales()
        self.config = config

    def __call__(self, batch: PairBatch, key: PRNGKeyArray | None = None) -> Outputs:
        """The outputs after both stages for every pair. With a transformer, each word carries its text's vector."""
        sentences = self.encode(batch)
        # Vectors are kept in 16 bits, and a pair's score must be the same whether they were kept or not.
        kept = l2_normalize(sentences + jax.lax.stop_gradient(jax.lax.reduce_precision(sentences, 5, 10) - sentences))
        checked, _, _, _, alignment = CheckAlone(self)(batch, key)
        logits = corrected_logits(self.config, self.scales.weights(), (kept[:, 0] * kept[:, 1]).sum(1), checked)
        return Outputs(jax.tree.map(jnp.asarray, logits), sentences, alignment=alignment)

    def encode(self, batch: PairBatch) -> Float[Array, "pairs 2 width"]:
        pieces, lengths = by_text(batch.lexemes.pieces), by_text(batch.parses.length)
        is_word = (jnp.arange(pieces.shape[1])[None, :] < lengths[:, None]).astype(jnp.int32)
        return by_pair(self.vectors(pieces, is_word, by_text(batch.vectors)[:, :1])[:, 0])

    def vectors(
        self,
        pieces: Int[Values, "rows words pieces"],
        text_ids: Int[Values, "rows words"],
        given: Float[Values, "rows texts encoder_width"],
    ) -> Float[Array, "rows texts width"]:
        """Each text's unit vector.

        A row packs texts that are numbered from 1. `given` is the frozen transformer's vector of each.
        """
        meanings = sum_of_pieces(self.meanings.embedding[...], jnp.asarray(pieces))
        own = self.encoder(meanings, jnp.asarray(text_ids), given.shape[1])
        if self.adapter is None:
            return own
        share = self.config.encoder_share
        return l2_normalize((1 - share) * own + share * self.adapter(jnp.asarray(given, jnp.float32)))

    def without_check(self) -> "TwoStage":
        """A copy that serves only `vectors`, since each weight that a program is handed slows its calls."""
        alone = nnx.merge(*nnx.split(self))
        del alone.check, alone.scales
        return alone


class CheckAlone(nnx.Module):
    """A two-stage network's check, with its own logits. They depend on no text's vector."""

    def __init__(self, model: TwoStage) -> None:
        self.meanings, self.check = model.meanings, model.check
        self.config = replace(model.config, encoder_width=0, encoder_share=0.0)

    def __call__(self, batch: PairBatch, key: PRNGKeyArray | None = None) -> Outputs:
        meanings = sum_of_pieces(self.meanings.embedding[...], by_text(batch.lexemes.pieces))
        logits, alignment = self.check(batch, meanings, key)
        return Outputs(logits, self.encode(batch), alignment=alignment)

    def encode(self, batch: PairBatch) -> Float[Array, "pairs 2 0"]:
        return jnp.zeros((len(batch.vectors), 2, 0))
