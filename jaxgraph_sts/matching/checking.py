"""A two-stage model's second stage at work. One program parses and checks, so parses never leave the device."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int

from jaxgraph_sts.features.records import WORD_FIELDS, Records, empty_records
from jaxgraph_sts.graphs.batches import PairBatch, by_pair, by_text
from jaxgraph_sts.graphs.schema import Layout
from jaxgraph_sts.matching.scoring import SHAPES
from jaxgraph_sts.models.outputs import Outputs
from jaxgraph_sts.models.two_stage import TASKS, CheckAlone, TwoStage
from jaxgraph_sts.nn.compiled import Compiled
from jaxgraph_sts.nn.hardware import Precision
from jaxgraph_sts.nn.padding import Batch, gathered
from jaxgraph_sts.ragged import runs
from jaxgraph_sts.syntax.network import ParserNetwork
from jaxgraph_sts.syntax.parser import dependency_arrays
from jaxgraph_sts.text.tokenised import Texts
from jaxgraph_sts.text.word_table import FIELDS, IDENTITY, MEANING_PIECES, PARSER_INPUTS
from jaxgraph_sts.vocabulary.lexemes import Lexemes

WordRows = Int[Array | np.ndarray, "pairs 2 words fields"]
Logits = dict[str, Float[np.ndarray, "pairs _"]]
_EDGES = np.cumsum([0, *(len(task.values) for task in TASKS)])


def _outputs(both: nnx.List, words: WordRows) -> Outputs:
    parser, check = both
    parses = jax.tree.map(by_pair, dependency_arrays(parser, by_text(words)[..., PARSER_INPUTS]))
    lexemes = Lexemes(words[..., MEANING_PIECES], words[..., IDENTITY])
    return check(PairBatch(parses, lexemes, jnp.zeros((*words.shape[:3], 0)), Layout(words.shape[2], 0)))


def second_stage(both: nnx.List, words: WordRows) -> Float[Array, "pairs logits"]:
    """All tasks' logits side by side, which takes one copy from the device."""
    logits = _outputs(both, words).logits
    return jnp.concatenate([logits[task.name] for task in TASKS], axis=1)


def _alignment(both: nnx.List, words: WordRows) -> Float[Array, "pairs 2 words words"] | None:
    return _outputs(both, words).alignment


def _parses(both: nnx.List, words: WordRows) -> Int[Array, "pairs 2 words fields"]:
    arrays = dependency_arrays(both[0], by_text(words)[..., PARSER_INPUTS])
    return by_pair(jnp.stack([getattr(arrays, name) for name in WORD_FIELDS], axis=2))


def silent_logits(count: int) -> Logits:
    """In place of the check's."""
    return {task.name: np.zeros((count, len(task.values)), np.float32) for task in TASKS}


class Checker:
    def __init__(self, model: TwoStage, parser: ParserNetwork, precision: Precision) -> None:
        self._both, self._precision = nnx.List([parser, CheckAlone(model)]), precision

    @cached_property
    def _compiled(self) -> Compiled[nnx.List]:
        return Compiled(self._both, self._precision)

    def logits(self, texts: Texts, places: Int[np.ndarray, "pairs 2"], *, bulk: bool = False) -> Logits:
        """The check's own, for every task. For `bulk`, see `Shapes.batches`."""
        logits = np.zeros((len(places), _EDGES[-1]), np.float32)
        for (members, _), found in self._run(second_stage, texts, places, bulk):
            logits[members] = found[: len(members)]
        return {task.name: logits[:, start:end] for task, start, end in zip(TASKS, _EDGES, _EDGES[1:], strict=False)}

    def alignment(self, texts: Texts) -> Float[np.ndarray, "a b"]:
        """How strongly the words of two texts attend to each other."""
        ((_, ((forward, backward), *_)),) = self._run(_alignment, texts, np.array([[0, 1]]), False)
        return ((forward + backward.T) / 2)[: texts.lengths[0], : texts.lengths[1]]

    def records(self, texts: Texts) -> list[Records]:
        """The texts as the check reads them, for training."""
        records = empty_records(len(texts.rows), 0)
        records["pieces"], records["identities"] = texts.rows[:, MEANING_PIECES], texts.rows[:, IDENTITY]
        twos = np.resize(np.argsort(texts.lengths), (-(-len(texts.lengths) // 2), 2))
        for (members, (_, length)), found in self._run(_parses, texts, twos, True):
            starts, lengths = texts.starts[twos[members]].ravel(), texts.lengths[twos[members]].ravel()
            parsed = found.reshape(-1, len(WORD_FIELDS))[runs(length * np.arange(len(starts)), lengths)]
            for name, values in zip(WORD_FIELDS, parsed.T, strict=True):
                records[name][runs(starts, lengths)] = values
        return [records[start : start + size] for start, size in zip(texts.starts, texts.lengths, strict=True)]

    def warmup(self, longest: int) -> None:
        batches = (np.zeros((rows, 2, length, FIELDS), np.int32) for rows, length in SHAPES.up_to(longest))
        list(self._compiled.map(second_stage, batches))

    def _run(
        self, function: Callable[..., Any], texts: Texts, places: Int[np.ndarray, "pairs 2"], bulk: bool
    ) -> Iterator[tuple[Batch, Any]]:
        def padded(batch: Batch) -> WordRows:
            own, (rows, length) = places[batch.members].ravel(), batch.shape
            words = gathered(texts.rows, texts.starts[own], texts.lengths[own], (2 * rows, length))
            return words.reshape(rows, 2, length, FIELDS)

        if not len(places):
            return iter(())
        batches = SHAPES.batches(texts.lengths[places].max(1), bulk=bulk)
        return zip(batches, self._compiled.map(function, map(padded, batches)), strict=True)
