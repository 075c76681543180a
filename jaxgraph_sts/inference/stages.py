"""A two-stage network's stages at work on tokenized texts: each pads its rows, and runs one pure function on them."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from jaxgraph_sts.graphs.word_graph import Graphs, word_graphs
from jaxgraph_sts.inference.bundle import Bundle
from jaxgraph_sts.models.comparison import Comparison
from jaxgraph_sts.models.coverage import word_costs
from jaxgraph_sts.models.two_stage import TASKS, Logits, TextBatch, compare, encode, head_logits
from jaxgraph_sts.nn.backend import Array, Params
from jaxgraph_sts.ragged import runs
from jaxgraph_sts.runtime.batching import Batch, padded_places
from jaxgraph_sts.runtime.runner import Runner
from jaxgraph_sts.syntax.network import parse_dependencies
from jaxgraph_sts.text.lexemes import Lexemes
from jaxgraph_sts.text.tokenized import TokenizedTexts
from jaxgraph_sts.text.tokenizer import LONGEST_SENTENCE, Words
from jaxgraph_sts.text.word_table import FIELDS, IDENTITY, IS_WORD, MEANING_PIECES, PARSER_INPUTS, spelling_of

Chosen = Int[np.ndarray, " chosen"]
Pairs = Int[np.ndarray, "pairs 2"]
ParsedWords = Int[Array, "texts words fields"]
"""Each word's row of the `WordTable`, followed by its Penn tag, its head and its relation."""


def comparison(params: Any, words: ParsedWords) -> tuple[Comparison, Graphs]:
    """`compare` on a padded batch, with the batch's graphs."""
    graphs = word_graphs(words[..., IS_WORD] > 0, *words[..., FIELDS:].transpose(2, 0, 1))
    return compare(params, Lexemes(words[..., MEANING_PIECES], words[..., IDENTITY]), graphs), graphs


def checked(params: Any, words: ParsedWords) -> tuple[Logits, Float[Array, "texts words words"]]:
    compared, graphs = comparison(params, words)
    return head_logits(params, compared, graphs.nodes), compared.links


def check_logits(params: Any, words: ParsedWords) -> Logits:
    """Its logits alone, so that the attention never leaves the device."""
    return checked(params, words)[0]


def coverage_costs(params: Any, words: ParsedWords) -> Float[Array, "texts words"]:
    """`word_costs` on a padded batch."""
    return word_costs(params.coverage, params.config.coverage, *comparison(params, words))


def zero_logits(count: int) -> dict[str, Float[np.ndarray, "count _"]]:
    """What stands in for the check's logits where it does not run."""
    return {task.name: np.zeros((count, len(task.values)), np.float32) for task in TASKS}


class Stages:
    """The text encoder, the parser and the check of one bundle."""

    def __init__(self, bundle: Bundle) -> None:
        self.params, self._transformer = Params(bundle.config, bundle.weights), bundle.encoder
        self.network = Runner(self.params, bundle.precision)
        # Rounding can turn a near tie between two heads, which would move a score far more than it does elsewhere.
        self.parser = Runner(bundle.check_parser or bundle.parser.params, "float32")

    def vectors(self, texts: TokenizedTexts, chosen: Chosen) -> Float[np.ndarray, "texts width"]:
        """The vectors of the chosen texts, and zeros for the others."""
        frozen = self.frozen_vectors([texts.words[text] for text in chosen.tolist()] if self._transformer else chosen)
        vectors = np.zeros((len(texts.lengths), self.params.config.sentence_width), np.float32)
        padded = partial(_padded, _with_padding(texts.rows), texts.starts[chosen], texts.lengths[chosen])
        for members, found in self.network.map(encode, texts.lengths[chosen], partial(_text_batch, padded, frozen)):
            vectors[chosen[members]] = found[: len(members), 0]
        return vectors

    def frozen_vectors(self, texts: Sequence[Words] | Chosen) -> Float[np.ndarray, "texts encoder_width"]:
        """The frozen transformer's vectors, which have no width if there is none."""
        if not (self._transformer and len(texts)):
            return np.zeros((len(texts), self.params.config.encoder_width), np.float32)
        return self._transformer.text_vectors([[*map(spelling_of, words)] for words in texts])

    def parsed(self, texts: TokenizedTexts, chosen: Int[np.ndarray, "..."]) -> Int[np.ndarray, "words fields"]:
        """The rows of `ParsedWords`, in which the chosen texts are parsed, each sentence by itself.

        One more row, of zeros, follows them.
        """
        is_chosen = np.zeros(len(texts.lengths), bool)
        is_chosen[chosen] = True
        text_of = texts.starts.searchsorted(texts.sentence_starts, "right") - 1
        lengths = np.append(texts.sentence_starts[1:], len(texts.rows)) - texts.sentence_starts
        offsets = texts.sentence_starts - texts.starts[text_of]
        starts, lengths, offsets = (x[is_chosen[text_of]] for x in (texts.sentence_starts, lengths, offsets))
        words = np.zeros((len(texts.rows) + 1, FIELDS + 3), np.int32)
        words[:-1, :FIELDS] = texts.rows
        batch_of = partial(_padded, words[:, PARSER_INPUTS].copy(), starts, lengths)
        found, slots, filled = [np.zeros((0, 3), np.int32)], np.zeros(len(lengths), int), 0
        for members, parses in self.parser.map(parse_dependencies, lengths, batch_of):
            slots[members] = np.arange(filled, filled + len(members) * parses.shape[1], parses.shape[1])
            found.append(parses.reshape(-1, 3))
            filled += len(found[-1])
        parses = np.concatenate(found).take(runs(slots, lengths), axis=0)
        parses[:, 1] += offsets.repeat(lengths)
        words[runs(starts, lengths), FIELDS:] = parses
        return words

    def logits(self, texts: TokenizedTexts, pairs: Pairs) -> Logits:
        """The check's logits for every task."""
        logits = zero_logits(len(pairs))
        for members, found in self._run_check(check_logits, texts, pairs) if len(pairs) else ():
            for name, rows in found.items():
                logits[name][members] = rows[: len(members)]
        return logits

    def costs(
        self, texts: TokenizedTexts, pairs: Pairs
    ) -> Iterator[tuple[Chosen, Float[np.ndarray, "chosen 2 words"]]]:
        """Some pairs at a time, the cost of each word of both texts."""
        for members, found in self._run_check(coverage_costs, texts, pairs) if len(pairs) else ():
            yield members, found.reshape(-1, 2, found.shape[1])[: len(members)]

    def alignment(self, texts: TokenizedTexts) -> Float[np.ndarray, "a b"]:
        """How strongly the words of two texts attend to each other."""
        ((_, (_, (forward, backward, *_))),) = self._run_check(checked, texts, np.array([[0, 1]]))
        return ((forward + backward.T) / 2)[: texts.lengths[0], : texts.lengths[1]]

    def compile(self, longest: int) -> None:
        """Compiles every shape, for texts of up to `longest` words."""
        none, words = np.zeros(0, int), np.zeros((1, FIELDS + 3), np.int32)
        padded = partial(_padded, words[:, :FIELDS], none, none)
        self.network.compile(encode, longest, partial(_text_batch, padded, self.frozen_vectors([])))
        inputs = partial(_padded, words[:, PARSER_INPUTS], none, none)
        self.parser.compile(parse_dependencies, min(longest, LONGEST_SENTENCE), inputs)
        no_pairs = none.reshape(0, 2)
        for function in (check_logits, coverage_costs) if self.params.config.coverage else (check_logits,):
            self.network.compile(function, longest, partial(_padded, words, no_pairs, no_pairs), 2)

    def _run_check(
        self, function: Callable[..., Any], texts: TokenizedTexts, pairs: Pairs
    ) -> Iterator[tuple[Chosen, Any]]:
        batch_of = partial(_padded, self.parsed(texts, pairs), texts.starts[pairs], texts.lengths[pairs])
        return self.network.map(function, texts.lengths[pairs].max(1), batch_of, 2)


def _padded(
    words: Int[np.ndarray, "all fields"],
    starts: Int[np.ndarray, "*rows"],
    lengths: Int[np.ndarray, "*rows"],
    batch: Batch,
) -> Int[np.ndarray, "texts words fields"]:
    """A batch's runs of words, padded with the last. Texts in two columns of `starts` follow each other."""
    (rows, length), members = batch.shape, batch.members
    places = padded_places(starts[members].ravel(), lengths[members].ravel(), (rows * starts.ndim, length))
    return words.take(places, axis=0)


def _with_padding(words: Int[np.ndarray, "words fields"]) -> Int[np.ndarray, "more fields"]:
    return np.concatenate([words, np.zeros((1, words.shape[1]), words.dtype)])


def _text_batch(
    padded: Callable[[Batch], np.ndarray], frozen: Float[np.ndarray, "texts width"], batch: Batch
) -> TextBatch:
    words, vectors = padded(batch), np.zeros((batch.shape[0], 1, frozen.shape[1]), np.float32)
    vectors[: len(batch.members), 0] = frozen[batch.members]
    return TextBatch(words[..., MEANING_PIECES], words[..., IS_WORD], vectors)
