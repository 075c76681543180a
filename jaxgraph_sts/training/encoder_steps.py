"""Training of the text encoder and its table on texts, not pairs: packed batches, and sparse updates of the table."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array, Float, Int

from jaxgraph_sts.models.modules import TextEncoder
from jaxgraph_sts.models.two_stage import text_encoder
from jaxgraph_sts.nn.backend import Params
from jaxgraph_sts.nn.functional import sum_of_pieces
from jaxgraph_sts.text.lexemes import PIECES

_TEXTS_A_ROW = 12
# Adagrad's first step on a row would otherwise be a whole one, however small its gradient.
_FIRST_SQUARES = 1e-6


class PackedTexts(NamedTuple):
    pieces: Int[np.ndarray, "rows words pieces"]
    """Places in `used`."""
    text_ids: Int[np.ndarray, "rows words"]
    slots: Int[np.ndarray, " texts"]
    """Where each text's vector is among the rows' slots, or -1 for a text that found no room."""
    used: Int[np.ndarray, " used"]
    """The table's rows that the batch reads. The first, and the padding, are 0."""


def pack_texts(texts: Sequence[Int[np.ndarray, "_ pieces"]], rows: int, length: int) -> PackedTexts:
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
    used, places = np.unique(np.append(pieces, 0), return_inverse=True)
    room = 1 << int(len(used) - 1).bit_length()
    return PackedTexts(places[:-1].reshape(pieces.shape), text_ids, slots, np.pad(used, (0, room - len(used))))


class EncoderState(NamedTuple):
    params: nnx.State
    moments: optax.OptState
    table: Float[Array, "pieces width"]
    squares: Float[Array, " pieces"]


class EncoderTrainer:
    """Trains the text encoder: `updater` for its layers, and Adagrad for the rows of the table that a batch reads.

    It is apart from `fit`, whose updates would touch the whole table at every step. `loss(vectors, present, targets)`
    gives a batch's loss, where `present` marks the texts that found room.
    """

    def __init__(
        self,
        encoder: TextEncoder,
        table: Float[Array | np.ndarray, "pieces width"],
        loss: Callable[[Array, Array, Any], Array],
        updater: optax.GradientTransformation,
        table_rate: optax.Schedule,
    ) -> None:
        self._graph, params = nnx.split(encoder)
        params = jax.tree.map(jnp.array, params)
        self.state = EncoderState(params, updater.init(params), jnp.array(table), jnp.full(len(table), _FIRST_SQUARES))

        def batch_loss(params: nnx.State, rows: Array, batch: Any, targets: Any) -> Array:
            meanings = sum_of_pieces(Params(None, {"embedding": rows}), batch.pieces)
            vectors = text_encoder(nnx.merge(self._graph, params), meanings, batch.text_ids, _TEXTS_A_ROW)
            return loss(vectors.reshape(-1, vectors.shape[2])[batch.slots], batch.slots >= 0, targets)

        @jax.jit
        def gradients_of(state: EncoderState, batch: PackedTexts, targets: Any) -> tuple[Array, tuple[Any, Array]]:
            return jax.value_and_grad(batch_loss, (0, 1))(state.params, state.table[batch.used], batch, targets)

        # Apart from the gradients, so that the table is changed in place and never copied.
        @jax.jit(donate_argnums=0)
        def updated(state: EncoderState, gradients: tuple[Any, Array], used: Array, step: int) -> EncoderState:
            updates, moments = updater.update(gradients[0], state.moments, state.params)
            squares = state.squares.at[used].add((gradients[1] ** 2).sum(1))
            table = state.table.at[used].add(-table_rate(step) * gradients[1] * jax.lax.rsqrt(squares[used])[:, None])
            return EncoderState(optax.apply_updates(state.params, updates), moments, table, squares)

        self._gradients_of, self._updated = gradients_of, updated

    def step(self, number: int, batch: PackedTexts, targets: Any) -> float:
        value, gradients = self._gradients_of(self.state, batch, targets)
        self.state = self._updated(self.state, gradients, batch.used, number)
        return float(value)

    @property
    def encoder(self) -> TextEncoder:
        return nnx.merge(self._graph, self.state.params)
