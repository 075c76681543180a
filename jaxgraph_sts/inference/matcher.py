"""The class that users hold."""

from collections.abc import Iterable, Sequence
from functools import lru_cache, partial
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import TypedDict

import numpy as np
from jaxtyping import Float

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.explain.explaining import explain
from jaxgraph_sts.explain.explanation import MAX_EXPLAINED_WORDS, Explanation
from jaxgraph_sts.features.texts import parse_texts
from jaxgraph_sts.inference.bundle import BUNDLED_MATCHERS, Bundle, load_bundle, save_bundle
from jaxgraph_sts.inference.engine import Engine, chunk_slices, ranking_scores
from jaxgraph_sts.inference.inputs import checked_pairs, checked_text, checked_texts
from jaxgraph_sts.inference.one_stage import OneStageEngine
from jaxgraph_sts.inference.pickling import BundledName, Portable, restored, saved_files
from jaxgraph_sts.inference.two_stage import TwoStageEngine
from jaxgraph_sts.runtime.forks import refuse_if_forked
from jaxgraph_sts.runtime.hardware import Precision, resolve_precision
from jaxgraph_sts.runtime.hosts import map_across_hosts
from jaxgraph_sts.text.tokenizer import Words
from jaxgraph_sts.text.words import MAX_TEXT_WORDS


class Ranked(TypedDict):
    corpus_id: int
    score: float


class Matcher:
    """Scores, encodes and explains English texts of up to 3,000 words. Get one from `from_pretrained`.

    Every method raises `ValueError` for input that it cannot use, and names the row. With `truncate=True`, a longer
    text is cut, and a warning names it.
    """

    def __init__(self, bundle: Bundle) -> None:
        self._engine: Engine | None = _engine_for(bundle)
        self._portable: Portable | None = None

    @property
    def engine(self) -> Engine:
        """What scores and encodes for the package's own modules. It may change between releases."""
        refuse_if_forked()
        if self._engine is None:  # A pool whose worker fails while it unpickles a task would wait for good.
            self._engine = _restored_engine(self._portable)
        return self._engine

    @property
    def bundle(self) -> Bundle:
        """The network, with its parser, vocabulary and calibration. It may change between releases."""
        return self.engine.bundle

    def __getstate__(self) -> dict[str, object]:
        self._portable = self._portable or saved_files(self.bundle)
        return vars(self) | {"_engine": None}

    @classmethod
    def from_pretrained(cls, name: str | PathLike[str] = "fast", *, precision: Precision | None = None) -> "Matcher":
        """Opens "fast", "accurate", a folder from `save_pretrained`, or a training run's folder.

        The bundled models multiply in bfloat16 where the hardware can, and runs in float32. `precision` overrides it.
        """
        if not isinstance(name, str | PathLike):
            raise InputError(f"the model must be a name or a folder, not {name!r}")
        matcher = cls(load_bundle(name if isinstance(name, str) else Path(name), precision))
        if isinstance(name, str) and name in BUNDLED_MATCHERS:
            matcher._portable = BundledName(name, precision)
        return matcher

    def save_pretrained(self, folder: str | PathLike[str]) -> None:
        """Saves the model with its parser and tokenizer, to a new or empty folder."""
        save_bundle(self.bundle, Path(folder))

    @property
    def tasks(self) -> tuple[str, ...]:
        return tuple(self.engine.tasks)

    @property
    def precision(self) -> str:
        """Of the layers' products on this machine: "float32" or "bfloat16"."""
        return resolve_precision(self.bundle.precision)

    @property
    def threshold(self) -> float:
        """From which a pair counts as a duplicate. It is of the "duplicate" score, unless `calibrate` chose another."""
        return self.bundle.calibration.threshold

    @property
    def search_threshold(self) -> float:
        """The default of `Index.lookup` and `deduplicate`, which meet the best of many texts and so need more proof."""
        calibration = self.bundle.calibration
        return calibration.threshold if calibration.search_threshold is None else calibration.search_threshold

    def predict(
        self,
        pairs: Iterable[Sequence[str]],
        *,
        task: str = "similarity",
        truncate: bool = False,
        across_hosts: bool = False,
    ) -> Float[np.ndarray, "pairs ..."]:
        """For each pair, its "similarity" from 0 to 1, or the probability that it is a "duplicate".

        For "conflict", the probability that the two disagree on a role, a direction, a negation, a value or a name.
        For "nli", the probabilities of contradiction, entailment and neutral, with the first text as the premise.
        With `across_hosts`, all processes of a `jax.distributed` group must pass the same pairs, and share the work.
        """
        score, rows = partial(self.engine.predict, self.engine.task(task)), checked_pairs(pairs, truncate=truncate)
        return map_across_hosts(score, rows) if across_hosts else score(rows)

    def encode(self, texts: Iterable[str], *, truncate: bool = False) -> Float[np.ndarray, "texts width"]:
        """Vectors of unit length, whose cosine finds candidates for `predict`."""
        rows = checked_texts(texts, "texts", truncate=truncate)
        vectors = np.zeros((len(rows), self.engine.width), np.float32)
        for chunk in chunk_slices([len(text) for text in rows]):
            words = [self.engine.words(text) for text in rows[chunk]]
            found = self.engine.encode(words)
            vectors[chunk] = [found[text].vector for text in words]
            # Some models round their vectors to 16 bits.
            vectors[chunk] /= np.linalg.norm(vectors[chunk], axis=1, keepdims=True).clip(1e-9)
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
        scores = ranking_scores(self.engine.predict(self.engine.task(task), pairs))
        order = np.argsort(-scores, kind="stable")[:top_k]
        return [{"corpus_id": int(index), "score": float(scores[index])} for index in order]

    def explain(self, a: str, b: str, *, task: str = "similarity") -> Explanation:
        """The model's word alignment, and the differences whose undoing raises its score. At most 512 words a text."""
        engine, head, bundle = self.engine, self.engine.task(task), self.bundle
        first, second = (
            engine.words(checked_text(x, name, limit=MAX_EXPLAINED_WORDS)) for name, x in (("a", a), ("b", b))
        )
        parses = parse_texts([first, second], bundle.parser, bundle.spacy)
        attention = engine.attention(first, second) if first and second else np.zeros((0, 0))
        evidence = engine.evidence(first, second) if task == "nli" and first and second else ()

        def scores(others: Sequence[Words]) -> Float[np.ndarray, " texts"]:
            return ranking_scores(engine.word_scores(head, [(first, other) for other in others]))

        return explain(task, parses[0], parses[1], attention, scores, evidence)

    def warmup(self, *, max_words: int = 200, encode: bool = False) -> None:
        """Compiles now what `predict` and `rank`, and with `encode` that too, need for texts of up to `max_words`."""
        if not (isinstance(max_words, Integral) and 0 < max_words <= MAX_TEXT_WORDS):
            raise InputError(f"max_words must be a whole number from 1 to {MAX_TEXT_WORDS:,}, not {max_words!r}")
        self.engine.warmup(max_words, vectors=encode)


def checked_matcher(matcher: object) -> Matcher:
    """The argument itself, once it is known to be a `Matcher`."""
    if not isinstance(matcher, Matcher):
        raise InputError(f"matcher must come from Matcher.from_pretrained, and is {matcher!r:.40}")
    return matcher


def _engine_for(bundle: Bundle) -> Engine:
    return OneStageEngine(bundle) if bundle.word_table is None else TwoStageEngine(bundle)


@lru_cache(2)
def _restored_engine(portable: Portable) -> Engine:
    """Kept, since a worker unpickles the matcher anew for each task."""
    return _engine_for(restored(portable))
