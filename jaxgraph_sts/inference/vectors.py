"""A two-stage model's first stage at work: the vectors of texts, with no parse."""

from collections.abc import Sequence

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from jaxgraph_sts.features.encoder import Encoder
from jaxgraph_sts.inference.engine import PIECES_A_WORD
from jaxgraph_sts.models.two_stage import TwoStage, Values
from jaxgraph_sts.runtime.compiled import Compiled
from jaxgraph_sts.runtime.hardware import Precision
from jaxgraph_sts.runtime.packing import Packed, Packing, Shape
from jaxgraph_sts.text.lexemes import PIECES
from jaxgraph_sts.text.tokenized import TokenizedTexts
from jaxgraph_sts.text.tokenizer import Words
from jaxgraph_sts.text.word_table import MEANING_PIECES, spelling_of
from jaxgraph_sts.text.words import MAX_TEXT_WORDS

PACKING = Packing(Shape(1, 40, 2), (Shape(8, 128, 14), Shape(1, 1024, 6), Shape(1, MAX_TEXT_WORDS, 2)))
_Batch = tuple[Int[Values, "rows words pieces"], Int[Values, "rows words"], Float[Values, "rows texts _"]]


def first_stage(model: TwoStage, batch: _Batch) -> Float[Array, "rows texts width"]:
    """The texts' vectors, rounded to 16 bits as an index keeps them."""
    return jax.lax.reduce_precision(model.vectors(*batch), 5, 10)


class FirstStage:
    """Runs the text encoder, and any frozen transformer, on tokenized texts."""

    def __init__(self, model: TwoStage, encoder: Encoder | None, precision: Precision) -> None:
        self._config, self._encoder = model.config, encoder
        self._compiled = Compiled(model.without_check(), precision)

    def __call__(self, texts: TokenizedTexts, chosen: Int[np.ndarray, " chosen"]) -> Float[np.ndarray, "texts width"]:
        """The vectors of the chosen texts, and zeros for the others."""
        given = np.zeros((len(texts.lengths), self._config.encoder_width), np.float32)
        given[chosen] = self.given_of(texts, chosen)

        def arrays(batch: Packed) -> _Batch:
            own = np.zeros((batch.shape.rows, batch.shape.texts, given.shape[1]), np.float32)
            own[batch.rows, batch.numbers] = given[batch.members]
            return *batch.arrays(texts.rows[:, MEANING_PIECES], texts.starts, texts.lengths), own

        batches = PACKING.batches(chosen, texts.lengths)
        vectors = np.zeros((len(texts.lengths), self._config.sentence_width), np.float32)
        for batch, found in zip(batches, self._compiled.map(first_stage, map(arrays, batches)), strict=True):
            vectors[batch.members] = found[batch.rows, batch.numbers]
        return vectors

    def given(self, texts: Sequence[Words]) -> Float[np.ndarray, "texts encoder_width"]:
        """The frozen transformer's vectors, which have no width if there is none."""
        if self._encoder is None or not texts:
            return np.zeros((len(texts), self._config.encoder_width), np.float32)
        return self._encoder.text_vectors([[*map(spelling_of, words)] for words in texts])

    def given_of(
        self, texts: TokenizedTexts, chosen: Int[np.ndarray, " chosen"]
    ) -> Float[np.ndarray, "chosen encoder_width"]:
        if self._encoder is None:  # The texts may have come without their words.
            return np.zeros((len(chosen), 0), np.float32)
        return self.given([texts.words[text] for text in chosen.tolist()])

    def warmup(self, longest: int) -> None:
        if self._encoder:
            self._encoder.warmup_text_vectors(PIECES_A_WORD * longest)
        width = self._config.encoder_width
        batches = (
            (np.zeros((*size, PIECES), np.int32), np.zeros(size, np.int32), np.zeros((size[0], texts, width), "f"))
            for *size, texts in PACKING.up_to(longest)
        )
        list(self._compiled.map(first_stage, batches))
