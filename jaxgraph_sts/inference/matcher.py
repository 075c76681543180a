"""The class that users hold."""

from collections.abc import Iterable, Sequence
from functools import lru_cache, partial
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import NotRequired, TypedDict, Unpack

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.explain.explanation import MAX_EXPLAINED_WORDS, Explanation
from jaxgraph_sts.inference.bundle import BUNDLED_MATCHERS, Bundle, load_bundle, save_bundle
from jaxgraph_sts.inference.conventions import (
    ModelCardData,
    Options,
    check_options,
    cosines,
    in_batches,
    pairwise_cosines,
)
from jaxgraph_sts.inference.engine import Engine, best_first
from jaxgraph_sts.inference.inputs import checked_pairs, checked_text, checked_texts
from jaxgraph_sts.inference.pickling import BundledName, Portable, restored, saved_files
from jaxgraph_sts.inference.two_stage import TwoStageEngine
from jaxgraph_sts.runtime.hardware import Precision, resolve_precision
from jaxgraph_sts.text.tokenizer import MAX_TEXT_WORDS


class Ranked(TypedDict):
    """One result of `Matcher.rank`."""

    corpus_id: int
    score: float
    text: NotRequired[str]


class Matcher:
    """A model that scores, encodes and explains English texts of up to 3,000 words. Get one from `from_pretrained`.

    Threads may share it, and it can be pickled. Every method raises `ValueError` for input that it cannot use, and
    names the row.

    Examples:
        >>> from jaxgraph_sts import Matcher
        >>> matcher = Matcher.from_pretrained()
        >>> matcher.tasks
        ('similarity', 'duplicate', 'nli', 'conflict', 'equivalent')
        >>> pairs = [("The dog chased the cat.", "The cat chased the dog."), ("Is the shop open?", "is the shop open")]
        >>> (matcher.predict(pairs, task="equivalent") >= matcher.threshold).tolist()
        [False, True]
        >>> matcher.encode(["The dog chased the cat."]).shape
        (1, 256)
        >>> matcher.rank("Is the shop open?", ["Dogs bark.", "Is the store open?"], top_k=1)[0]["corpus_id"]
        1
        >>> matcher.explain(*pairs[0], task="duplicate").differences[0].undone
        'The dog chased the cat.'
    """

    # What the evaluators of sentence-transformers read.
    similarity_fn_name = "cosine"
    num_labels = 1
    model_card_data = ModelCardData()

    def __init__(self, parts: Bundle) -> None:
        self._engine: Engine | None = _engine_for(parts)
        self._portable: Portable | None = None

    @property
    def engine(self) -> Engine:
        """What scores and encodes for the package's own modules. It may change between releases."""
        if self._engine is None:  # A pool whose worker fails while it unpickles a task would wait for good.
            self._engine = _restored_engine(self._portable)
        return self._engine

    @property
    def bundle(self) -> Bundle:
        """The network, with its parser, vocabulary and calibration. It may change between releases."""
        return self.engine.bundle

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_engine": None, "_portable": portable_of(self)}

    @property
    def bundled_name(self) -> str | None:
        """The name by which it was opened, if it is a bundled model."""
        return self._portable.name if isinstance(self._portable, BundledName) else None

    @classmethod
    def from_pretrained(cls, name: str | PathLike[str] = "fast", *, precision: Precision | None = None) -> "Matcher":
        """Opens a model.

        Args:
            name: "fast", "accurate", a folder from `save_pretrained`, or a finished training run's folder.
            precision: "float32", "bfloat16" or "auto". By default the bundled models multiply in bfloat16 where the
                hardware can, and runs in float32.

        Raises:
            ValueError: If the folder holds no model, a damaged one, or one from a later release.
        """
        if not isinstance(name, str | PathLike):
            raise InputError(f"the model must be a name or a folder, not {name!r}")
        matcher = cls(load_bundle(name if isinstance(name, str) else Path(name), precision))
        if isinstance(name, str) and name in BUNDLED_MATCHERS:
            matcher._portable = BundledName(name, precision)
        return matcher

    def save_pretrained(self, folder: str | PathLike[str]) -> None:
        """Saves the model with its parser, vocabulary and calibration.

        Args:
            folder: A new or empty one.

        Raises:
            ValueError: If the folder holds anything, or cannot be written to.
        """
        save_bundle(self.bundle, Path(folder))

    @property
    def tasks(self) -> tuple[str, ...]:
        """The names that `task` can take. A training run has only the one that it was trained on."""
        return tuple(self.engine.tasks)

    @property
    def precision(self) -> str:
        """The precision of the layers' products in a large job on this machine: "float32" or "bfloat16"."""
        return resolve_precision(self.bundle.precision)

    @property
    def default_task(self) -> str:
        """The task of `Index.lookup` and `deduplicate`: "equivalent", unless it is absent or another was tuned."""
        return self.bundle.calibration.task

    @property
    def threshold(self) -> float:
        """The score of `default_task` from which a pair is a match. For any other task it is 0.5."""
        return self.bundle.calibration.threshold

    @property
    def search_threshold(self) -> float:
        """The default threshold of `Index.lookup` and `deduplicate`. The best of many texts needs more proof."""
        return self.bundle.calibration.search_threshold_of(self.default_task)

    def predict(
        self,
        pairs: Iterable[Sequence[str]],
        *,
        task: str = "similarity",
        truncate: bool = False,
        across_hosts: bool = False,
        batch_size: int | None = None,
        show_progress_bar: bool | None = False,
        **options: Unpack[Options],
    ) -> Float[np.ndarray, "pairs ..."]:
        """The score of each pair, as float32.

        Args:
            pairs: Rows of two texts, such as a list of tuples or a data frame with two columns.
            task: "similarity" gives a score from 0 to 1. "equivalent" gives the probability that one answer serves
                both texts, "duplicate" that they have one intent, and "conflict" that they disagree on a role, a
                direction, a negation, a value or a name. "nli" gives three columns: the probabilities of
                contradiction, entailment and neutral, with the first text as the premise.
            truncate: Cut a text that is past the limit, with a warning, where it would be an error.
            across_hosts: Share the work among the processes of a `jax.distributed` group. All pass the same pairs.
            batch_size: The most pairs to hand to the model at once. By default it chooses, which is quickest.
            show_progress_bar: Show one on standard error.
            **options: Those that sentence-transformers' evaluators pass, such as `convert_to_numpy=True`. A value
                that would change the result is refused.
        """
        check_options(options)
        score_batch = partial(self.engine.predict, self.engine.task(task))
        score = partial(in_batches, score_batch, unit="pairs", batch_size=batch_size, show_progress=show_progress_bar)
        rows = checked_pairs(pairs, truncate=truncate)
        if not across_hosts:
            return score(rows)
        from jaxgraph_sts.runtime.hosts import map_across_hosts

        return map_across_hosts(score, rows)

    def encode(
        self,
        texts: str | Iterable[str],
        *,
        truncate: bool = False,
        batch_size: int | None = None,
        show_progress_bar: bool | None = False,
        **options: Unpack[Options],
    ) -> Float[np.ndarray, "*texts width"]:
        """A float32 vector of unit length for each text. Their cosine finds candidates for `predict`.

        Args:
            texts: Any ordered container of strings, or one string, which gives one vector.
            truncate: As for `predict`.
            batch_size: As for `predict`.
            show_progress_bar: As for `predict`.
            **options: As for `predict`.
        """
        check_options(options)
        rows = checked_texts([texts] if isinstance(texts, str) else texts, "texts", truncate=truncate)
        vectors = in_batches(
            self.engine.unit_vectors, rows, unit="texts", batch_size=batch_size, show_progress=show_progress_bar
        )
        return vectors[0] if isinstance(texts, str) else vectors

    def similarity(self, embeddings1: ArrayLike, embeddings2: ArrayLike) -> Float[np.ndarray, "first second"]:
        """The cosine of each vector of the first with each of the second. It is blind to swapped roles.

        Args:
            embeddings1: One vector from `encode`, or several.
            embeddings2: The same.
        """
        return cosines(embeddings1, embeddings2)

    def similarity_pairwise(self, embeddings1: ArrayLike, embeddings2: ArrayLike) -> Float[np.ndarray, " rows"]:
        """The cosine of each vector of the first with the one in the same place of the second.

        Args:
            embeddings1: One vector from `encode`, or several.
            embeddings2: As many.
        """
        return pairwise_cosines(embeddings1, embeddings2)

    def rank(
        self,
        query: str,
        candidates: Iterable[str],
        *,
        top_k: int | None = 10,
        task: str = "similarity",
        truncate: bool = False,
        return_documents: bool = False,
        batch_size: int | None = None,
        show_progress_bar: bool | None = False,
    ) -> list[Ranked]:
        """The best candidates for a query, best first, each with its place as "corpus_id" and its "score".

        Args:
            query: The text to compare with. For "nli" it is the premise, and entailment ranks.
            candidates: Any ordered container of strings.
            top_k: How many to give. None gives all.
            task: As for `predict`.
            truncate: As for `predict`.
            return_documents: Give each candidate as "text" too.
            batch_size: As for `predict`.
            show_progress_bar: As for `predict`.
        """
        if top_k is not None and not (isinstance(top_k, Integral) and top_k >= 0):
            raise InputError(f"top_k must be a whole number from 0, or None, not {top_k!r}")
        checked_text(query, "query", truncate=truncate)
        pairs = [(query, text) for text in checked_texts(candidates, "candidates", truncate=truncate)]
        score_batch = partial(self.engine.predict, self.engine.task(task))
        found = in_batches(score_batch, pairs, unit="pairs", batch_size=batch_size, show_progress=show_progress_bar)
        ranked = [Ranked(corpus_id=place, score=score) for place, score in best_first(found, top_k)]
        return [Ranked(**x, text=pairs[x["corpus_id"]][1]) for x in ranked] if return_documents else ranked

    def explain(self, a: str, b: str, *, task: str = "similarity") -> Explanation:
        """The model's word alignment for a pair, and the differences whose undoing raises its score.

        Args:
            a: A text of at most 512 words.
            b: Another, which is the one that is edited.
            task: As for `predict`. For "nli", the score is the probability of entailment.
        """
        head = self.engine.task(task)
        a, b = (checked_text(x, name, limit=MAX_EXPLAINED_WORDS) for name, x in (("a", a), ("b", b)))
        (score,) = self.engine.predict(head, [(a, b)])
        return self.engine.explain(head, a, b, np.asarray(score))

    def warmup(self, *, max_words: int = 200, encode: bool = False) -> None:
        """Compiles now what `predict` and `rank` can use, so that they run at full speed from the first call.

        Without it a bundled model is somewhat slower, but never waits for the compiler. The papers' models do.

        Args:
            max_words: The length of the longest text to prepare for.
            encode: Prepare `encode` too.
        """
        if not (isinstance(max_words, Integral) and 0 < max_words <= MAX_TEXT_WORDS):
            raise InputError(f"max_words must be a whole number from 1 to {MAX_TEXT_WORDS:,}, not {max_words!r}")
        self.engine.warmup(max_words, vectors=encode)


def checked_matcher(matcher: object) -> Matcher:
    """The argument itself, once it is known to be a `Matcher`."""
    if not isinstance(matcher, Matcher):
        raise InputError(f"matcher must come from Matcher.from_pretrained, and is {matcher!r:.40}")
    return matcher


def matcher_or_default(matcher: Matcher | None) -> Matcher:
    """The argument itself or, for None, the bundled "fast"."""
    return Matcher.from_pretrained() if matcher is None else checked_matcher(matcher)


def portable_of(matcher: Matcher) -> Portable:
    """A bundled model's name, or any other's files."""
    matcher._portable = matcher._portable or saved_files(matcher.bundle)
    return matcher._portable


def matcher_from(portable: Portable) -> Matcher:
    """The inverse of `portable_of`."""
    matcher = Matcher(restored(portable))
    matcher._portable = portable
    return matcher


def _engine_for(bundle: Bundle) -> Engine:
    if bundle.word_table is not None:
        return TwoStageEngine(bundle)
    from jaxgraph_sts.inference.one_stage import OneStageEngine  # It brings JAX.

    return OneStageEngine(bundle)


@lru_cache(2)
def _restored_engine(portable: Portable) -> Engine:
    """Kept, since a worker unpickles the matcher anew for each task."""
    return _engine_for(restored(portable))
