"""From the words of checked texts to scores and vectors."""

import hashlib
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain

import numpy as np
from jaxtyping import Bool, Float

from jaxgraph_sts.data.pairs import NLI_CLASSES, Task
from jaxgraph_sts.errors import InputError
from jaxgraph_sts.features.reader import read_texts
from jaxgraph_sts.features.records import Records
from jaxgraph_sts.matching.inputs import words_of
from jaxgraph_sts.matching.scoring import RecordPairs, Scorer, task_scores
from jaxgraph_sts.matching.single import SinglePair
from jaxgraph_sts.matching.stored import Parts
from jaxgraph_sts.vocabulary.lexemes import is_readable
from jaxgraph_sts.vocabulary.spelling import spelt_out

Words = tuple[str, ...]
_WORDS_PER_CHUNK = 100_000
# Only identical texts score 1, however long the others are.
_HIGHEST = 0.999
_ENTAILMENT, _NEUTRAL = NLI_CLASSES.index("entailment"), NLI_CLASSES.index("neutral")


class Engine:
    def __init__(self, parts: Parts) -> None:
        self.parts = parts
        self.scorer = Scorer(parts.model, parts.precision)
        self.tasks = {task.name: task for task in parts.model.config.tasks}
        self.width = parts.model.config.sentence_width

    @cached_property
    def single(self) -> SinglePair | None:
        return None if self.parts.encoder else SinglePair(self.parts)

    def task(self, name: str) -> Task:
        if not isinstance(name, str) or name not in self.tasks:
            raise InputError(f"this model has no {name!r} task: it has {', '.join(map(repr, self.tasks))}")
        return self.tasks[name]

    def read(self, texts: Iterable[Words]) -> dict[Words, Records]:
        distinct, parts = list(dict.fromkeys(texts)), self.parts
        return dict(zip(distinct, read_texts(distinct, parts.parser, parts.encoder, parts.spacy), strict=True))

    def vectors(self, records: dict[Words, Records]) -> dict[Words, Float[np.ndarray, " width"]]:
        readable = [text for text in records if is_readable(text, records[text]["pieces"])]
        found = dict(zip(readable, self.scorer.vectors([records[text] for text in readable]), strict=True))
        return {text: found[text] if text in found else _own_vector(text, self.width) for text in records}

    def predict(self, task: Task, pairs: Sequence[tuple[str, str]]) -> Float[np.ndarray, "pairs ..."]:
        scores = [_unscored(task, np.zeros(0, bool))]
        for chunk in chunks([len(a) + len(b) for a, b in pairs]):
            words = {text: words_of(text) for text in set(chain.from_iterable(pairs[chunk]))}
            scores.append(self.word_scores(task, [(words[a], words[b]) for a, b in pairs[chunk]]))
        return np.concatenate(scores)

    def word_scores(
        self, task: Task, pairs: list[tuple[Words, Words]], known: dict[Words, Records] | None = None
    ) -> Float[np.ndarray, "pairs ..."]:
        """The `known` texts are not read again."""
        if task.name != "nli":  # So that the order of the two cannot even change the rounding.
            pairs = [(a, b) if a <= b else (b, a) for a, b in pairs]
        identical = np.array([len(a) == len(b) and spelt_out(a) == spelt_out(b) for a, b in pairs], bool)
        scores, rows = _unscored(task, identical), np.flatnonzero(~identical).tolist()
        single = self.single if len(rows) == 1 and not known else None
        if single and (logits := single.logits(*pairs[rows[0]], task.name)) is not None:
            scores[rows] = self._scores(task, logits)
            return scores
        records = dict(known or {})
        if unread := [text for row in rows for text in pairs[row] if text not in records]:
            records |= self.read(unread)
        readable = {text for text in records if is_readable(text, records[text]["pieces"])}
        rows = [row for row in rows if readable.issuperset(pairs[row])]
        scores[rows] = self.record_scores(task, [(records[pairs[row][0]], records[pairs[row][1]]) for row in rows])
        return scores

    def record_scores(self, task: Task, pairs: RecordPairs) -> Float[np.ndarray, "pairs ..."]:
        """Of readable texts that differ."""
        return self._scores(task, self.scorer.logits(pairs)[task.name])

    def _scores(self, task: Task, logits: Float[np.ndarray, "pairs values"]) -> Float[np.ndarray, "pairs ..."]:
        if task.name == "duplicate":
            logits = self.parts.calibration.applied(logits)
        odds = np.exp(logits - logits.max(1, keepdims=True))
        found = task_scores(odds / odds.sum(1, keepdims=True), task)
        return found if task.name == "nli" else np.minimum(found, _HIGHEST)


def chunks(characters: Sequence[int]) -> list[slice]:
    """Runs of rows that are read together, so that memory does not grow with their number."""
    if sum(characters) + len(characters) < _WORDS_PER_CHUNK:
        return [slice(None)] if characters else []
    chunk_of = np.cumsum(np.array(characters, int) // 5 + 1) // _WORDS_PER_CHUNK
    starts = np.unique(chunk_of, return_index=True)[1].tolist()
    return [slice(start, end) for start, end in zip(starts, [*starts[1:], None], strict=False)]


def one_number(scores: Float[np.ndarray, "pairs ..."]) -> Float[np.ndarray, " pairs"]:
    return scores[:, _ENTAILMENT] if scores.ndim == 2 else scores


def _unscored(task: Task, identical: Bool[np.ndarray, " pairs"]) -> Float[np.ndarray, "pairs ..."]:
    """The values of the pairs that no model is asked about: identical ones, and those that it cannot read."""
    if task.name == "nli":
        return np.eye(len(NLI_CLASSES), dtype=np.float32)[np.where(identical, _ENTAILMENT, _NEUTRAL)]
    return identical.astype(np.float32)


def _own_vector(words: Words, width: int) -> Float[np.ndarray, " width"]:
    """A direction drawn from the spelling, so that an unreadable text finds only itself."""
    signs = np.frombuffer(hashlib.shake_256(" ".join(spelt_out(words)).encode()).digest(width), np.uint8) % 2
    return (2.0 * signs - 1) / np.sqrt(width)
