"""The class that users hold."""

import hashlib
from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from itertools import chain
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import TypedDict

import numpy as np
from jaxtyping import Float

from jaxgraph_sts.data.pairs import NLI_CLASSES, Task
from jaxgraph_sts.errors import InputError
from jaxgraph_sts.features.reader import read_texts
from jaxgraph_sts.features.records import Records, parse_of
from jaxgraph_sts.matching.differences import best_links, undoing_edits
from jaxgraph_sts.matching.explanation import MAX_EXPLAINED_WORDS, Explanation, weighed
from jaxgraph_sts.matching.inputs import checked_pairs, checked_text, checked_texts, words_of
from jaxgraph_sts.matching.scoring import MAX_TEXT_WORDS, Scorer, task_scores
from jaxgraph_sts.matching.single import SinglePair
from jaxgraph_sts.matching.stored import Parts, load_parts, save_parts
from jaxgraph_sts.nn.hardware import Precision
from jaxgraph_sts.nn.hosts import shared_out
from jaxgraph_sts.syntax.arrays import to_parses
from jaxgraph_sts.syntax.sentences import LONGEST_SENTENCE
from jaxgraph_sts.vocabulary.lexemes import is_readable
from jaxgraph_sts.vocabulary.spelling import spelt_out

Words = tuple[str, ...]
_WORDS_PER_CHUNK = 100_000
_PIECES_A_WORD = 2
# Only identical texts score 1, however long the others are.
_HIGHEST = 0.999
_ENTAILMENT, _NEUTRAL = NLI_CLASSES.index("entailment"), NLI_CLASSES.index("neutral")


class Ranked(TypedDict):
    corpus_id: int
    score: float


class Matcher:
    """Scores, encodes and explains English texts of up to 3,000 words. Get one from `from_pretrained`.

    Every method raises `ValueError` for input that it cannot use, and names the row. With `truncate=True`, a longer
    text is cut, and a warning names it.
    """

    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._scorer = Scorer(parts.model, parts.precision)

    @classmethod
    def from_pretrained(cls, name: str | PathLike[str] = "fast", *, precision: Precision | None = None) -> "Matcher":
        """Opens "fast", "accurate", a folder from `save_pretrained`, or a training run's folder.

        The bundled models multiply in bfloat16 where the hardware can, and runs in float32. `precision` overrides it.
        """
        if not isinstance(name, str | PathLike):
            raise InputError(f"the model must be a name or a folder, not {name!r}")
        return cls(load_parts(name if isinstance(name, str) else Path(name), precision))

    def save_pretrained(self, folder: str | PathLike[str]) -> None:
        """Saves the model with its parser and tokenizer, to a new or empty folder."""
        save_parts(self._parts, Path(folder))

    @property
    def tasks(self) -> tuple[str, ...]:
        return tuple(task.name for task in self._scorer.config.tasks)

    @property
    def precision(self) -> str:
        """Of the layers' products on this machine: "float32" or "bfloat16"."""
        return self._scorer.compiled.precision

    @property
    def threshold(self) -> float:
        """The duplicate probability from which a pair counts as a duplicate."""
        return self._parts.calibration.threshold

    def predict(
        self,
        pairs: Iterable[Sequence[str]],
        *,
        task: str = "similarity",
        truncate: bool = False,
        across_hosts: bool = False,
    ) -> Float[np.ndarray, "pairs ..."]:
        """For each pair, its "similarity" from 0 to 1, or the probability that it is a "duplicate".

        For "nli", the probabilities of contradiction, entailment and neutral, with the first text as the premise.
        With `across_hosts`, all processes of a `jax.distributed` group must pass the same pairs, and share the work.
        """
        score, rows = partial(self._predict, self._task(task)), checked_pairs(pairs, truncate=truncate)
        return shared_out(score, rows) if across_hosts else score(rows)

    def encode(self, texts: Iterable[str], *, truncate: bool = False) -> Float[np.ndarray, "texts width"]:
        """Vectors of unit length, whose cosine finds candidates for `predict`."""
        rows = checked_texts(texts, "texts", truncate=truncate)
        vectors = np.zeros((len(rows), self._scorer.config.sentence_width), np.float32)
        for chunk in _chunks([len(text) for text in rows]):
            words = [words_of(text) for text in rows[chunk]]
            records = self._read(words)
            readable = [text for text in records if is_readable(text, records[text]["pieces"])]
            found = dict(zip(readable, self._scorer.vectors([records[text] for text in readable]), strict=True))
            vectors[chunk] = [found[text] if text in found else _own_vector(text, vectors.shape[1]) for text in words]
        return vectors

    def rank(
        self,
        query: str,
        candidates: Iterable[str],
        *,
        top_k: int | None = 10,
        task: str = "similarity",
        truncate: bool = False,
    ) -> list[Ranked]:
        """The best `top_k` candidates first; None gives all. For "nli", by the probability of entailment."""
        if top_k is not None and not (isinstance(top_k, Integral) and top_k >= 0):
            raise InputError(f"top_k must be a whole number from 0, or None, not {top_k!r}")
        checked_text(query, "query", truncate=truncate)
        pairs = [(query, text) for text in checked_texts(candidates, "candidates", truncate=truncate)]
        scores = _one_number(self._predict(self._task(task), pairs))
        order = np.argsort(-scores, kind="stable")[:top_k]
        return [{"corpus_id": int(index), "score": float(scores[index])} for index in order]

    def explain(self, a: str, b: str, *, task: str = "similarity") -> Explanation:
        """The model's word alignment, and the differences whose undoing raises its score. At most 512 words a text."""
        head = self._task(task)
        first, second = (
            words_of(checked_text(text, name, limit=MAX_EXPLAINED_WORDS)) for name, text in (("a", a), ("b", b))
        )
        records = self._read([first, second])
        parses = [to_parses([words], parse_of(records[words][None]))[0] for words in (first, second)]
        links = best_links(self._scorer.alignment(records[first], records[second])) if first and second else ()
        edits = undoing_edits(parses[0], parses[1], links)
        score, *undone = _one_number(self._score(head, [(first, second), *((first, edit.result) for edit in edits)]))
        return Explanation(task, float(score), parses[0], parses[1], links, weighed(edits, np.array(undone) - score))

    def warmup(self, *, max_words: int = 200, encode: bool = False) -> None:
        """Compiles now what `predict` and `rank`, and with `encode` that too, need for texts of up to `max_words`."""
        if not (isinstance(max_words, Integral) and 0 < max_words <= MAX_TEXT_WORDS):
            raise InputError(f"max_words must be a whole number from 1 to {MAX_TEXT_WORDS:,}, not {max_words!r}")
        self._parts.parser.warmup(min(max_words, LONGEST_SENTENCE))
        if self._parts.encoder:
            self._parts.encoder.warmup(_PIECES_A_WORD * min(max_words, LONGEST_SENTENCE))
        self._scorer.warmup(max_words, vectors=encode)
        if self._single:
            self._single.warmup(max_words)

    @cached_property
    def _single(self) -> SinglePair | None:
        return None if self._parts.encoder else SinglePair(self._parts)

    def _task(self, name: str) -> Task:
        if name not in self.tasks:
            raise InputError(f"this model has no {name!r} task: it has {', '.join(map(repr, self.tasks))}")
        return self._scorer.config.tasks[self.tasks.index(name)]

    def _read(self, texts: Iterable[Words]) -> dict[Words, Records]:
        distinct = list(dict.fromkeys(texts))
        return dict(
            zip(distinct, read_texts(distinct, self._parts.parser, self._parts.encoder, self._parts.spacy), strict=True)
        )

    def _predict(self, task: Task, pairs: Sequence[tuple[str, str]]) -> Float[np.ndarray, "pairs ..."]:
        scores = [_unscored(task, np.zeros(0, bool))]
        for chunk in _chunks([len(a) + len(b) for a, b in pairs]):
            words = {text: words_of(text) for text in set(chain.from_iterable(pairs[chunk]))}
            scores.append(self._score(task, [(words[a], words[b]) for a, b in pairs[chunk]]))
        return np.concatenate(scores)

    def _score(self, task: Task, pairs: list[tuple[Words, Words]]) -> Float[np.ndarray, "pairs ..."]:
        if task.name != "nli":  # So that the order of the two cannot even change the rounding.
            pairs = [(a, b) if a <= b else (b, a) for a, b in pairs]
        identical = np.array([len(a) == len(b) and spelt_out(a) == spelt_out(b) for a, b in pairs])
        rows, logits = self._logits(task, pairs, np.flatnonzero(~identical).tolist())
        if task.name == "duplicate":
            logits = self._parts.calibration.applied(logits)
        odds = np.exp(logits - logits.max(1, keepdims=True))
        found = task_scores(odds / odds.sum(1, keepdims=True), task)
        scores = _unscored(task, identical)
        scores[rows] = found if task.name == "nli" else np.minimum(found, _HIGHEST)
        return scores

    def _logits(
        self, task: Task, pairs: list[tuple[Words, Words]], rows: list[int]
    ) -> tuple[list[int], Float[np.ndarray, "readable _"]]:
        """Those of the `rows` that can be read, and their logits."""
        single = self._single if len(rows) == 1 else None
        if single and (logits := single.logits(*pairs[rows[0]], task.name)) is not None:
            return rows, logits
        records = self._read(text for row in rows for text in pairs[row])
        readable = {text for text in records if is_readable(text, records[text]["pieces"])}
        rows = [row for row in rows if readable.issuperset(pairs[row])]
        return rows, self._scorer.logits([(records[pairs[row][0]], records[pairs[row][1]]) for row in rows])[task.name]


def _chunks(characters: Sequence[int]) -> list[slice]:
    """Runs of rows that are read together, so that memory does not grow with their number."""
    if sum(characters) + len(characters) < _WORDS_PER_CHUNK:
        return [slice(None)] if characters else []
    chunk_of = np.cumsum(np.array(characters, int) // 5 + 1) // _WORDS_PER_CHUNK
    starts = np.unique(chunk_of, return_index=True)[1].tolist()
    return [slice(start, end) for start, end in zip(starts, [*starts[1:], None], strict=False)]


def _unscored(task: Task, identical: np.ndarray) -> Float[np.ndarray, "pairs ..."]:
    """The values of the pairs that no model is asked about: identical ones, and those that it cannot read."""
    if task.name == "nli":
        return np.eye(len(NLI_CLASSES), dtype=np.float32)[np.where(identical, _ENTAILMENT, _NEUTRAL)]
    return identical.astype(np.float32)


def _own_vector(words: Words, width: int) -> Float[np.ndarray, " width"]:
    """A direction drawn from the spelling, so that an unreadable text finds only itself."""
    signs = np.frombuffer(hashlib.shake_256(" ".join(spelt_out(words)).encode()).digest(width), np.uint8) % 2
    return (2.0 * signs - 1) / np.sqrt(width)


def _one_number(scores: Float[np.ndarray, "pairs ..."]) -> Float[np.ndarray, " pairs"]:
    return scores[:, _ENTAILMENT] if scores.ndim == 2 else scores
