"""A two-stage model's first stage at work: the vectors of texts, with no parse."""

from collections.abc import Sequence
from itertools import chain, compress

import numpy as np
from jaxtyping import Array, Float, Int

from jaxgraph_sts.features.encoder import Encoder, state_sums
from jaxgraph_sts.matching.engine import PIECES_A_WORD, Reading, Words, unreadable
from jaxgraph_sts.matching.scoring import MAX_TEXT_WORDS
from jaxgraph_sts.models.two_stage import TwoStage
from jaxgraph_sts.nn.compiled import Compiled
from jaxgraph_sts.nn.hardware import Precision
from jaxgraph_sts.nn.padding import Shapes, gathered
from jaxgraph_sts.text.word_table import MEANING_PIECES, WordTable, spelling_of
from jaxgraph_sts.vocabulary.lexemes import PIECES

SHAPES = Shapes((8, 12, 16, 24, 32, 64, 256, 1024, MAX_TEXT_WORDS))
_Batch = tuple[Int[np.ndarray, "texts words pieces"], Int[np.ndarray, " texts"], Float[np.ndarray, "texts _"]]


def first_stage(model: TwoStage, batch: _Batch) -> Float[Array, "texts width"]:
    return model.vectors(*batch)


class Vectors:
    def __init__(self, model: TwoStage, table: WordTable, encoder: Encoder | None, precision: Precision) -> None:
        self._config, self._table, self._encoder = model.config, table, encoder
        self._compiled = Compiled(model, precision)

    def __call__(self, texts: Sequence[Words]) -> dict[Words, Reading]:
        """Of distinct texts. Vectors are in 16 bits, as an index keeps them."""
        width = self._config.sentence_width
        kept = list(compress(texts, map(self._table.is_readable, texts)))
        pieces, lengths = self._table.rows(chain.from_iterable(kept))[:, MEANING_PIECES], np.array([*map(len, kept)])
        starts, given, batches = np.cumsum(lengths) - lengths, self.given(kept), SHAPES.batches(lengths)

        def padded(members: Int[np.ndarray, " members"], shape: tuple[int, int]) -> _Batch:
            rows = np.resize(members, shape[0])
            return gathered(pieces, starts[rows], lengths[rows], shape), lengths[rows].astype(np.int32), given[rows]

        vectors = np.zeros((len(kept), width), np.float16)
        results = self._compiled.map(first_stage, (padded(*batch) for batch in batches))
        for (members, _), found in zip(batches, results, strict=True):
            vectors[members] = found[: len(members)]
        readings = dict(zip(kept, map(Reading, vectors), strict=True))
        return {text: readings.get(text) or unreadable(text, width) for text in texts}

    def given(self, texts: Sequence[Words]) -> Float[np.ndarray, "texts encoder_width"]:
        """The frozen transformer's vectors, which have no width if there is none."""
        if self._encoder is None or not texts:
            return np.zeros((len(texts), self._config.encoder_width), np.float32)
        return self._encoder.text_vectors([[*map(spelling_of, words)] for words in texts])

    def warmup(self, longest: int) -> None:
        if self._encoder:
            self._encoder.warmup(PIECES_A_WORD * longest, state_sums)
        width = self._config.encoder_width
        batches = (
            (np.zeros((rows, length, PIECES), np.int32), np.zeros(rows, np.int32), np.zeros((rows, width), np.float32))
            for rows, length in SHAPES.up_to(longest)
        )
        list(self._compiled.map(first_stage, batches))
