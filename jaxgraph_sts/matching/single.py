"""One pair of sentences from words to logits in one compiled program, since each call costs as much as its sums."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int

from jaxgraph_sts.graphs.batches import PairBatch
from jaxgraph_sts.graphs.schema import Layout
from jaxgraph_sts.matching.scoring import SHAPES
from jaxgraph_sts.matching.stored import Parts
from jaxgraph_sts.nn.compiled import Compiled
from jaxgraph_sts.syntax.parser import parse_arrays, word_inputs
from jaxgraph_sts.syntax.sentences import LONGEST_SENTENCE, split_sentences
from jaxgraph_sts.vocabulary.lexemes import PIECES, Lexemes, is_readable, lexemes_of
from jaxgraph_sts.vocabulary.pieces import pieces_by_word
from jaxgraph_sts.vocabulary.spelling import spelt_out

_PARSER_FIELDS = 4
_FIELDS = _PARSER_FIELDS + PIECES + 1


def parsed_logits(both: nnx.List, words: Int[Array | np.ndarray, "2 words fields"]) -> dict[str, Float[Array, "1 _"]]:
    network, model = both
    parses = jax.tree.map(lambda x: x[None], parse_arrays(network, words[..., :_PARSER_FIELDS]))
    lexemes = Lexemes(words[None, ..., _PARSER_FIELDS:-1], words[None, ..., -1])
    return model(PairBatch(parses, lexemes, jnp.zeros((1, 2, words.shape[1], 0)), Layout(words.shape[1], 0))).logits


class SinglePair:
    """For a model that needs no encoder."""

    def __init__(self, parts: Parts) -> None:
        self._tokenizer = parts.parser.tokenizer
        self._compiled = Compiled(nnx.List([parts.parser.network, parts.model]), parts.precision, baked=True)

    def logits(self, a: tuple[str, ...], b: tuple[str, ...], task: str) -> Float[np.ndarray, "1 _"] | None:
        """None unless each text is one readable sentence."""
        if not len(split_sentences(a)) == len(split_sentences(b)) == 1:
            return None
        pieces = pieces_by_word(self._tokenizer, a + b)
        lexemes = lexemes_of(self._tokenizer, spelt_out(a) + spelt_out(b), pieces)
        if not (is_readable(a, lexemes.pieces[: len(a)]) and is_readable(b, lexemes.pieces[len(a) :])):
            return None
        rows = np.concatenate([word_inputs(pieces, a + b), lexemes.pieces, lexemes.identities[:, None]], axis=1)
        words = _padding(next(length for length in SHAPES.lengths if length >= max(len(a), len(b))))
        words[0, : len(a)], words[1, : len(b)] = rows[: len(a)], rows[len(a) :]
        return np.asarray(self._compiled(parsed_logits, words)[task])

    def warmup(self, longest: int) -> None:
        lengths = {length for _, length in SHAPES.up_to(min(longest, LONGEST_SENTENCE))}
        list(self._compiled.map(parsed_logits, map(_padding, lengths)))


def _padding(length: int) -> Int[np.ndarray, "2 words fields"]:
    return np.zeros((2, length, _FIELDS), np.int32)
