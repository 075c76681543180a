"""A two-stage model's second stage at work. One program parses and checks, so parses never leave the device."""

from collections.abc import Iterable, Iterator
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int

from jaxgraph_sts.features.records import WORD_FIELDS, Records, empty_records
from jaxgraph_sts.graphs.batches import PairBatch, by_pair, by_text
from jaxgraph_sts.graphs.schema import Layout
from jaxgraph_sts.inference.scoring import BUCKETS
from jaxgraph_sts.inference.vectors import first_stage
from jaxgraph_sts.models.outputs import Outputs
from jaxgraph_sts.models.two_stage import TASKS, CheckAlone, TwoStage
from jaxgraph_sts.nn.layers import l2_normalize
from jaxgraph_sts.ragged import runs
from jaxgraph_sts.runtime.buckets import Batch, Buckets, gather_rows, pad_rows
from jaxgraph_sts.runtime.compiled import Compiled
from jaxgraph_sts.runtime.hardware import Precision, on_cpu
from jaxgraph_sts.syntax.network import ParserNetwork
from jaxgraph_sts.syntax.parser import dependency_arrays
from jaxgraph_sts.text.lexemes import Lexemes
from jaxgraph_sts.text.tokenized import TokenizedTexts
from jaxgraph_sts.text.word_table import FIELDS, IDENTITY, MEANING_PIECES, PARSER_INPUTS, SENTENCE
from jaxgraph_sts.text.words import MAX_TEXT_WORDS

WordRows = Int[Array | np.ndarray, "pairs 2 words fields"]
Logits = dict[str, Float[np.ndarray, "pairs _"]]
_OnePair = tuple[WordRows, Float[np.ndarray, "2 1 encoder_width"], Float[np.ndarray, " 1"]]
_ALIGNED = Buckets((32, 128, 512, MAX_TEXT_WORDS), texts_a_row=2)
_EDGES = np.cumsum([0, *(len(task.values) for task in TASKS)])


def _outputs(both: nnx.List, words: WordRows) -> Outputs:
    parser, check = both
    parses = jax.tree.map(by_pair, dependency_arrays(parser, by_text(words)[..., PARSER_INPUTS]))
    lexemes = Lexemes(words[..., MEANING_PIECES], words[..., IDENTITY])
    return check(PairBatch(parses, lexemes, jnp.zeros((*words.shape[:3], 0)), Layout(words.shape[2], 0)))


def second_stage(both: nnx.List, words: WordRows) -> Float[Array, "pairs logits"]:
    """The check's logits for all tasks side by side, which takes one copy from the device."""
    logits = _outputs(both, words).logits
    return jnp.concatenate([logits[task.name] for task in TASKS], axis=1)


def one_pair(both: nnx.List, batch: _OnePair) -> Float[Array, " results"]:
    """The cosine and the logits in one call, since on a CPU each call costs as much as a pair's sums.

    The check runs only if the cosine is above the gate. A gate of minus infinity asks for the check alone.
    """
    (parser, model), (words, given, (gate,)) = both, batch

    def cosine() -> Float[Array, " 1"]:
        is_word = jnp.minimum(words[0, ..., SENTENCE], 1)
        a, b = l2_normalize(first_stage(model, (words[0, ..., MEANING_PIECES], is_word, given)))
        return (a * b).sum(1)

    def logits() -> Float[Array, " logits"]:
        return second_stage(nnx.List([parser, CheckAlone(model)]), words)[0]

    found = jax.lax.cond(gate > -jnp.inf, cosine, lambda: jnp.ones(1))
    return jnp.append(found, jax.lax.cond(found[0] > gate, logits, lambda: jnp.zeros(_EDGES[-1])))


def _alignment(both: nnx.List, words: WordRows) -> Float[Array, "pairs 2 words words"]:
    alignment = _outputs(both, words).alignment
    assert alignment is not None
    return alignment


def _parses(both: nnx.List, words: WordRows) -> Int[Array, "pairs 2 words parse_fields"]:
    arrays = dependency_arrays(both[0], by_text(words)[..., PARSER_INPUTS])
    return by_pair(jnp.stack([getattr(arrays, name) for name in WORD_FIELDS], axis=2))


def silent_logits(count: int) -> Logits:
    """Logits of zero for each task, which stand in for the check's where it does not run."""
    return {task.name: np.zeros((count, len(task.values)), np.float32) for task in TASKS}


def _by_task(logits: Float[np.ndarray, "pairs logits"]) -> Logits:
    return {task.name: logits[:, start:end] for task, start, end in zip(TASKS, _EDGES, _EDGES[1:], strict=False)}


class Checker:
    """Runs the small parser and the graph check on pairs of tokenized texts."""

    def __init__(self, model: TwoStage, parser: ParserNetwork, precision: Precision) -> None:
        self._model, self._parser, self._precision = model, parser, precision
        self.takes_one_pair = on_cpu() and jax.local_device_count() == 1

    @cached_property
    def _compiled(self) -> Compiled[nnx.List]:
        return Compiled(nnx.List([self._parser, CheckAlone(self._model)]), self._precision)

    @cached_property
    def _compiled_whole(self) -> Compiled[nnx.List]:
        return Compiled(nnx.List([self._parser, self._model]), self._precision, baked=True)

    def logits(self, texts: TokenizedTexts, places: Int[np.ndarray, "pairs 2"], *, bulk: bool = False) -> Logits:
        """The check's own logits for every task. For `bulk`, see `Buckets.batches`."""
        logits, batches = np.zeros((len(places), _EDGES[-1]), np.float32), _batches(texts, places, bulk)
        for alone in (False, True):
            own = [batch for batch in batches if self._is_one_pair(batch.shape) == alone]
            found = self._second_stage((_padded(texts, places, batch) for batch in own), alone) if own else ()
            for (members, _), rows in zip(own, found, strict=True):
                logits[members] = rows[: len(members)]
        return _by_task(logits)

    def both_stages(
        self,
        texts: TokenizedTexts,
        places: Int[np.ndarray, "1 2"],
        given: Float[np.ndarray, "2 encoder_width"],
        gate: float,
    ) -> tuple[Float[np.ndarray, " 1"], Logits]:
        """One pair's cosine, and its logits if that is above the gate. Only where it `takes_one_pair`."""
        starts, lengths = texts.starts[places[0]].tolist(), texts.lengths[places[0]].tolist()
        size = next(length for length in BUCKETS.lengths if length >= max(lengths))
        words = pad_rows(
            [texts.rows[start:][:length] for start, length in zip(starts, lengths, strict=True)], (2, size)
        )
        (found,) = self._compiled_whole.map(one_pair, [(words[None], given[:, None], np.full(1, gate, "f"))])
        return np.asarray(found[:1]), _by_task(np.asarray(found[None, 1:]))

    def alignment(self, texts: TokenizedTexts) -> Float[np.ndarray, "a b"]:
        """How strongly the words of two texts attend to each other."""
        (batch,) = _ALIGNED.batches([texts.lengths.max()])
        (((forward, backward), *_),) = self._compiled.map(_alignment, [_padded(texts, np.array([[0, 1]]), batch)])
        return ((forward + backward.T) / 2)[: texts.lengths[0], : texts.lengths[1]]

    def records(self, texts: TokenizedTexts) -> list[Records]:
        """The texts as the check reads them, for training."""
        records = empty_records(len(texts.rows), 0)
        records["pieces"], records["identities"] = texts.rows[:, MEANING_PIECES], texts.rows[:, IDENTITY]
        twos = np.resize(np.argsort(texts.lengths), (-(-len(texts.lengths) // 2), 2))
        batches = _batches(texts, twos, bulk=True)
        parses = self._compiled.map(_parses, (_padded(texts, twos, batch) for batch in batches))
        for (members, (_, length)), found in zip(batches, parses, strict=True):
            starts, lengths = texts.starts[twos[members]].ravel(), texts.lengths[twos[members]].ravel()
            parsed = found.reshape(-1, len(WORD_FIELDS))[runs(length * np.arange(len(starts)), lengths)]
            for name, values in zip(WORD_FIELDS, parsed.T, strict=True):
                records[name][runs(starts, lengths)] = values
        return [records[start : start + size] for start, size in zip(texts.starts, texts.lengths, strict=True)]

    def warmup(self, longest: int) -> None:
        for alone in (False, True):
            shapes = (shape for shape in BUCKETS.up_to(longest) if self._is_one_pair(shape) == alone)
            list(self._second_stage((np.zeros((rows, 2, length, FIELDS), np.int32) for rows, length in shapes), alone))

    def _is_one_pair(self, shape: tuple[int, ...]) -> bool:
        return self.takes_one_pair and shape[0] == 1

    def _second_stage(self, batches: Iterable[WordRows], alone: bool) -> Iterator[Float[np.ndarray, "pairs logits"]]:
        """Each batch's logits. Pairs that go `alone` share the programs of `both_stages`, to compile less."""
        if not alone:
            return map(np.asarray, self._compiled.map(second_stage, batches))
        rest = np.zeros((2, 1, self._model.config.encoder_width), np.float32), np.full(1, -np.inf, "f")
        return (np.asarray(x)[None, 1:] for x in self._compiled_whole.map(one_pair, ((own, *rest) for own in batches)))


def _batches(texts: TokenizedTexts, places: Int[np.ndarray, "pairs 2"], bulk: bool) -> list[Batch]:
    return BUCKETS.batches(texts.lengths[places].max(1), bulk=bulk) if len(places) else []


def _padded(texts: TokenizedTexts, places: Int[np.ndarray, "all 2"], batch: Batch) -> WordRows:
    own, (rows, length) = places[batch.members].ravel(), batch.shape
    words = gather_rows(texts.rows, texts.starts[own], texts.lengths[own], (2 * rows, length))
    return words.reshape(rows, 2, length, FIELDS)
