"""From checked texts to scores and vectors: what every kind of model offers a `Matcher`."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain
from typing import TypeVar

import numpy as np
from jaxtyping import Bool, Float

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.explain.attention import Attention
from jaxgraph_sts.explain.explaining import explain
from jaxgraph_sts.explain.explanation import Explanation, verdict_of
from jaxgraph_sts.features.records import Records
from jaxgraph_sts.features.texts import parse_texts
from jaxgraph_sts.inference.bundle import Bundle
from jaxgraph_sts.parallel import pipelined
from jaxgraph_sts.runtime.hardware import on_cpu
from jaxgraph_sts.tasks import MATCH_TASKS, NLI_CLASSES, Task
from jaxgraph_sts.text.spelling import spelt_out
from jaxgraph_sts.text.tokenizer import Words

_WORDS_PER_CHUNK, _WORDS_ON_ACCELERATOR = 100_000, 300_000
# While the devices run one chunk's batches, the host prepares another's.
_CHUNKS_IN_FLIGHT = 2
Chunk = TypeVar("Chunk")
Result = TypeVar("Result")
_ENTAILMENT, _NEUTRAL = NLI_CLASSES.index("entailment"), NLI_CLASSES.index("neutral")
PIECES_A_WORD = 2
WordPairs = Sequence[tuple[Words, Words]]
Vectors = Mapping[str, Float[np.ndarray, " width"]]
"""Texts' `unit_vectors`, by text."""


class Engine(ABC):
    """What a `Matcher` delegates to: it turns checked texts into words, vectors and scores."""

    least_cosine = -1.0
    """Under the model's own threshold, texts that are further apart than this are no candidates."""
    always_jitted = False
    """Whether even a small call needs compiled programs."""

    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle
        self.tasks = {task.name: task for task in bundle.config.tasks}
        self.width = bundle.config.sentence_width

    @abstractmethod
    def words(self, text: str) -> Words:
        """The words of a text that has been checked against the limits."""

    @abstractmethod
    def read(self, texts: Iterable[Words]) -> dict[Words, Records]:
        """Each distinct text's records, with its parse."""

    @abstractmethod
    def word_vectors(self, texts: Sequence[Words]) -> Float[np.ndarray, "texts width"]:
        """The vector of each text that is already split into words."""

    @abstractmethod
    def word_scores(self, task: Task, pairs: WordPairs) -> Float[np.ndarray, "pairs ..."]:
        """The score of each pair of texts that are already split into words."""

    @abstractmethod
    def attention(self, a: Words, b: Words) -> Attention:
        """How strongly the model links each two words, and any attention inside their graphs."""

    @abstractmethod
    def warmup(self, longest: int, *, vectors: bool) -> None:
        """Compiles what scoring can use for texts of up to `longest` words, and with `vectors` what encoding does."""

    def all_words(self, texts: Sequence[str]) -> list[Words]:
        """The `words` of many texts."""
        return [*map(self.words, texts)]

    def training_records(self, task: Task, pairs: WordPairs) -> list[tuple[Records, Records]]:
        """The pairs as the whole network takes them for that task."""
        records = self.read(chain.from_iterable(pairs))
        return [(records[a], records[b]) for a, b in pairs]

    def explain(self, task: Task, a: str, b: str, score: Float[np.ndarray, "..."]) -> Explanation:
        """The explanation of two checked strings, to which `predict` gives that `score`."""
        words = [self.words(a), self.words(b)]
        first, second = parse_texts(words, self.bundle.parser, self.bundle.spacy)
        attention = self.attention(*words) if all(words) else Attention(np.zeros((0, 0)))

        def scores(pairs: WordPairs) -> Float[np.ndarray, " pairs"]:
            return ranking_scores(self.word_scores(task, pairs))

        verdict = verdict_of(task.name, score, self.bundle.calibration.threshold_of(task.name))
        return replace(explain(task.name, (a, b), first, second, attention, scores), verdict=verdict)

    def task(self, name: str) -> Task:
        """The model's task of that name."""
        if not isinstance(name, str) or name not in self.tasks:
            raise InputError(f"this model has no {name!r} task: it has {', '.join(map(repr, self.tasks))}")
        return self.tasks[name]

    @property
    def match_task(self) -> str:
        """The task that labels of yes and no stand for, unless one is named."""
        return next(
            (x for x in (self.bundle.calibration.task, *MATCH_TASKS) if x in MATCH_TASKS and x in self.tasks),
            "duplicate",
        )

    def predict(
        self, task: Task, pairs: Sequence[tuple[str, str]], vectors: Vectors | None = None, at_least: float = 0.0
    ) -> Float[np.ndarray, "pairs ..."]:
        """The score of each pair of checked strings, a chunk at a time.

        An engine may save work by the other arguments: it need not encode a text whose vector is given, and may give
        a score that is under `at_least` as any other that is.
        """

        def scores_of(chunk: slice) -> Float[np.ndarray, "pairs ..."]:
            words = {text: self.words(text) for text in set(chain.from_iterable(pairs[chunk]))}
            return self.word_scores(task, [(words[a], words[b]) for a, b in pairs[chunk]])

        chunks = chunk_slices([len(a) + len(b) for a, b in pairs])
        return np.concatenate([default_scores(task, np.zeros(0, bool)), *over_chunks(scores_of, chunks, len(chunks))])

    def unit_vectors(self, texts: Sequence[str]) -> Float[np.ndarray, "texts width"]:
        """The vector of each checked string, a chunk at a time."""
        vectors, chunks = np.zeros((len(texts), self.width), np.float32), chunk_slices([*map(len, texts)])
        for chunk, found in zip(chunks, self._vectors_by_chunk([texts[chunk] for chunk in chunks]), strict=True):
            # Some models round their vectors to 16 bits.
            vectors[chunk] = found / np.sqrt(np.vecdot(found, found)).clip(1e-9)[:, None]
        return vectors

    def _vectors_by_chunk(self, chunks: Sequence[Sequence[str]]) -> Iterator[Float[np.ndarray, "_ width"]]:
        return over_chunks(lambda texts: self.word_vectors(self.all_words(texts)), chunks, len(chunks))


def over_chunks(function: Callable[[Chunk], Result], chunks: Iterable[Chunk], count: int) -> Iterator[Result]:
    """The function's result for each of `count` chunks, of which the next is begun while one runs."""
    if count < 2:
        yield from map(function, chunks)
        return
    with ThreadPoolExecutor(_CHUNKS_IN_FLIGHT) as pool:
        yield from pipelined(lambda chunk: pool.submit(function, chunk), chunks, _CHUNKS_IN_FLIGHT)


def chunk_slices(characters: Sequence[int]) -> list[slice]:
    """Runs of rows that are read together, so that memory does not grow with their number."""
    if sum(characters) + len(characters) < _WORDS_PER_CHUNK:
        return [slice(None)] if characters else []
    chunk_of = np.cumsum(np.array(characters, int) // 5 + 1) // (
        _WORDS_PER_CHUNK if on_cpu() else _WORDS_ON_ACCELERATOR
    )
    starts = np.unique(chunk_of, return_index=True)[1].tolist()
    return [slice(start, end) for start, end in zip(starts, [*starts[1:], None], strict=False)]


def ranking_scores(scores: Float[np.ndarray, "pairs ..."]) -> Float[np.ndarray, " pairs"]:
    """One score for each pair. For NLI it is the probability of entailment."""
    return scores[:, _ENTAILMENT] if scores.ndim == 2 else scores


def best_first(scores: Float[np.ndarray, "pairs ..."], top_k: int | None) -> list[tuple[int, float]]:
    """The places and `ranking_scores` of the `top_k` best pairs, or of all."""
    ranking = ranking_scores(scores)
    return [(place, float(ranking[place])) for place in np.argsort(-ranking, kind="stable")[:top_k].tolist()]


def default_scores(task: Task, identical: Bool[np.ndarray, " pairs"]) -> Float[np.ndarray, "pairs ..."]:
    """The values of the pairs that no model is asked about: identical ones, and those that it cannot read."""
    if task.name == "nli":
        return np.eye(len(NLI_CLASSES), dtype=np.float32)[np.where(identical, _ENTAILMENT, _NEUTRAL)]
    return (identical & (task.name != "conflict")).astype(np.float32)


def unreadable_vector(words: Words, width: int) -> Float[np.ndarray, " width"]:
    """An unreadable text's vector. It is drawn from the spelling, so that it finds only itself."""
    signs = np.frombuffer(hashlib.shake_256(" ".join(spelt_out(words)).encode()).digest(width), np.uint8) % 2
    return (2.0 * signs - 1) / np.sqrt(width)
