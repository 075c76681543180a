"""Training on texts, not pairs: of the text encoder and its table in packed batches, and of the adapter."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxgraph_sts.models.modules import Adapter, TextEncoder
from jaxgraph_sts.models.two_stage import adapter, text_encoder
from jaxgraph_sts.nn.backend import Params
from jaxgraph_sts.nn.functional import sum_of_pieces
from jaxgraph_sts.parallel import prefetch
from jaxgraph_sts.text.lexemes import PIECES
from jaxgraph_sts.training.loop import Objective, Step, fit
from jaxgraph_sts.training.losses import anchored_group_loss
from jaxgraph_sts.training.optimizers import by_attribute, row_adagrad

_TEXTS_A_ROW = 12
Pieces = Int[np.ndarray, "_ pieces"]
Drawn = tuple[Int[np.ndarray, " texts"], Any]
"""A batch's texts, by number, and its targets."""


class PackedTexts(NamedTuple):
    pieces: Int[np.ndarray, "rows words pieces"]
    text_ids: Int[np.ndarray, "rows words"]
    slots: Int[np.ndarray, " texts"]
    """Where each text's vector is among the rows' slots, or -1 for a text that found no room."""


def pack_texts(texts: Sequence[Pieces], rows: int, length: int) -> PackedTexts:
    """The texts' pieces in rows. Each text goes to the emptiest row, so the last ones may be left out."""
    pieces, text_ids = np.zeros((rows, length, PIECES), np.int32), np.zeros((rows, length), np.int32)
    filled, counts, slots = np.zeros(rows, int), [0] * rows, np.full(len(texts), -1, np.int32)
    for number, text in enumerate(texts):
        row = int(filled.argmin())
        if (end := filled[row] + len(text)) <= length:
            slots[number] = row * _TEXTS_A_ROW + counts[row]
            counts[row] += 1
            pieces[row, filled[row] : end], text_ids[row, filled[row] : end] = text, counts[row]
            filled[row] = end if counts[row] < _TEXTS_A_ROW else length + 1
    return PackedTexts(pieces, text_ids, slots)


class EncoderWithRows(nnx.Module):
    """A text encoder with the rows of its table that some texts read. Each step updates only those."""

    def __init__(self, encoder: TextEncoder, table: Float[np.ndarray, "pieces width"], texts: Sequence[Pieces]) -> None:
        used = np.union1d(np.concatenate(texts), 0)
        self.encoder, self.rows, self.used = encoder, nnx.Param(jnp.asarray(table[used])), nnx.Variable(used)

    def __call__(self, batch: PackedTexts) -> Float[Array, "texts width"]:
        meanings = sum_of_pieces(Params(None, {"embedding": self.rows[...]}), batch.pieces)
        vectors = text_encoder(self.encoder, meanings, batch.text_ids, _TEXTS_A_ROW)
        return vectors.reshape(-1, vectors.shape[2])[batch.slots]

    def objective(
        self,
        loss: Callable[[Array, Array, Any], Array],
        texts: Sequence[Pieces],
        drawn: Callable[[int, int], Iterable[Drawn]],
        steps_per_epoch: int,
        shape: tuple[int, int],
    ) -> Objective:
        """What `fit` takes. `drawn` is as its `steps`. `loss` gets the vectors, which found room, and the targets."""
        used = np.asarray(self.used[...])

        def batch_loss(model: EncoderWithRows, batch: tuple[PackedTexts, Any], key: PRNGKeyArray) -> Float[Array, ""]:
            return loss(model(batch[0]), jnp.asarray(batch[0].slots) >= 0, batch[1])

        def step_of(batch: Drawn) -> Step:
            packed = pack_texts([texts[row] for row in batch[0]], *shape)
            return Step((packed._replace(pieces=used.searchsorted(packed.pieces)), batch[1]), len(batch[0]))

        def steps(epoch: int, done: int) -> Iterator[Step]:
            return prefetch(step_of, drawn(epoch, done))

        return Objective(batch_loss, steps, steps_per_epoch, unit="texts")

    def in_table(self, table: Float[np.ndarray, "pieces width"]) -> Float[np.ndarray, "pieces width"]:
        """A copy of the table with these rows."""
        table = table.copy()
        table[np.asarray(self.used[...])] = self.rows[...]
        return table


def encoder_optimizer(layers: optax.GradientTransformation, table_rate: optax.Schedule) -> optax.GradientTransformation:
    """The optimiser of an `EncoderWithRows`."""
    return by_attribute(encoder=layers, rows=row_adagrad(table_rate))


def trained_adapter(
    start: Adapter,
    batches: Iterable[tuple[Float[np.ndarray, "texts inputs"], Int[np.ndarray, " grouped"]]],
    steps: int,
    rate: optax.Schedule,
    anchor: float,
) -> Adapter:
    """The adapter after training. A batch's first texts are in groups, and `anchor` holds all of them in place."""

    def loss(trained: Adapter, batch: tuple[Array, Array], key: PRNGKeyArray) -> Float[Array, ""]:
        inputs, groups = batch
        return anchored_group_loss(adapter(trained, inputs), groups, adapter(start, inputs), anchor)

    return fit(start, Objective(loss, lambda *_: map(Step, batches), steps), optax.adam(rate))[0]
