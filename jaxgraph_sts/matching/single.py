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
from jaxgraph_sts.syntax.parser import parse_arrays
from jaxgraph_sts.syntax.sentences import LONGEST_SENTENCE, split_sentences
from jaxgraph_sts.text.word_table import FIELDS, IDENTITY, MEANING_PIECES, PARSER_INPUTS
from jaxgraph_sts.vocabulary.lexemes import Lexemes


def are_sentences(a: tuple[str, ...], b: tuple[str, ...]) -> bool:
    return len(split_sentences(a)) == len(split_sentences(b)) == 1


def parsed_logits(both: nnx.List, words: Int[Array | np.ndarray, "2 words fields"]) -> dict[str, Float[Array, "1 _"]]:
    network, model = both
    parses = jax.tree.map(lambda x: x[None], parse_arrays(network, words[..., PARSER_INPUTS]))
    lexemes = Lexemes(words[None, ..., MEANING_PIECES], words[None, ..., IDENTITY])
    return model(PairBatch(parses, lexemes, jnp.zeros((1, 2, words.shape[1], 0)), Layout(words.shape[1], 0))).logits


class SinglePair:
    """For a model that needs no encoder."""

    def __init__(self, parts: Parts) -> None:
        self._compiled = Compiled(nnx.List([parts.parser.network, parts.model]), parts.precision, baked=True)

    def logits(
        self, a: Int[np.ndarray, "a fields"], b: Int[np.ndarray, "b fields"]
    ) -> dict[str, Float[np.ndarray, "1 _"]]:
        """Of every task, from two sentences' rows as a `WordTable` lays them out."""
        words = _padding(next(length for length in SHAPES.lengths if length >= max(len(a), len(b))))
        words[0, : len(a)], words[1, : len(b)] = a, b
        return {name: np.asarray(logits) for name, logits in self._compiled(parsed_logits, words).items()}

    def warmup(self, longest: int) -> None:
        lengths = {length for _, length in SHAPES.up_to(min(longest, LONGEST_SENTENCE))}
        list(self._compiled.map(parsed_logits, map(_padding, lengths)))


def _padding(length: int) -> Int[np.ndarray, "2 words fields"]:
    return np.zeros((2, length, FIELDS), np.int32)
