"""The bundled matchers' engine: read, encode, skip the check where it cannot matter, check, and score."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, pairwise
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxgraph_sts.explain.attention import Attention, typed_attention
from jaxgraph_sts.explain.explaining import with_uncovered
from jaxgraph_sts.explain.explanation import Explanation
from jaxgraph_sts.features.deberta import cross_encoder
from jaxgraph_sts.features.records import Records, empty_records
from jaxgraph_sts.inference import second_opinion
from jaxgraph_sts.inference.bundle import Bundle
from jaxgraph_sts.inference.engine import (
    PIECES_A_WORD,
    Engine,
    Vectors,
    WordPairs,
    chunk_slices,
    default_scores,
    over_chunks,
    unreadable_vector,
)
from jaxgraph_sts.inference.exact_parts import with_exact_parts
from jaxgraph_sts.inference.stages import Pairs, Stages, zero_logits
from jaxgraph_sts.models.two_stage import Logits, cosine, score, task_logits, upper_bound
from jaxgraph_sts.nn.backend import namespace
from jaxgraph_sts.runtime.hardware import on_cpu
from jaxgraph_sts.tasks import CONFLICT, COSINE_GAIN, DUPLICATE, EQUIVALENT, HIGHEST, NLI, Task
from jaxgraph_sts.text.bulk_reading import read_texts
from jaxgraph_sts.text.changes import changed_words, hunks, joined_changes
from jaxgraph_sts.text.evidence import Evidence, discounted_verdict, evidence_for, overall_verdict
from jaxgraph_sts.text.greetings import unsigned
from jaxgraph_sts.text.reconciling import reconciled, spelt_alike
from jaxgraph_sts.text.tokenized import (
    TokenizedHunks,
    TokenizedPairs,
    TokenizedTexts,
    numbered_pairs,
    tokenize_hunks,
    tokenize_pairs,
    tokenize_string_pairs,
    tokenize_strings,
    tokenize_texts,
)
from jaxgraph_sts.text.tokenizer import Words, detokenize
from jaxgraph_sts.text.values import canonical_words_of
from jaxgraph_sts.text.word_table import FIELDS, IDENTITY, MEANING_PIECES
from jaxgraph_sts.text.workers import Workers

Known = Mapping[Words, Float[np.ndarray, " width"]]
# On a CPU, longer texts are too few for warming up to repay the time.
_LONGEST_WARMED = 64
# An answer may address its reader, or be about the letter, so for equivalence the names count.
_UNSIGNED = (DUPLICATE, CONFLICT)


class TwoStageEngine(Engine):
    """The engine of a model that relates two texts by their vectors, and checks the trees of related ones."""

    def __init__(self, bundle: Bundle) -> None:
        super().__init__(bundle)
        assert bundle.word_table is not None
        self.table, self.stages, self.workers = bundle.word_table, Stages(bundle), Workers(bundle.word_table, on_cpu)
        self.cross_encoder = cross_encoder(name) if (name := bundle.calibration.cross_encoder) else None

    def words(self, text: str) -> Words:
        return canonical_words_of(text)

    def all_words(self, texts: Sequence[str]) -> list[Words]:
        return [*read_texts(texts)]

    def predict(
        self, task: Task, pairs: Sequence[tuple[str, str]], vectors: Vectors | None = None, at_least: float = 0.0
    ) -> Float[np.ndarray, "pairs ..."]:
        if task == NLI or not pairs:
            return super().predict(task, pairs)
        parts = [pairs[chunk] for chunk in chunk_slices([len(a) + len(b) for a, b in pairs])]
        tokenize = tokenize_hunks if task == EQUIVALENT else tokenize_pairs
        known = dict(zip(self.all_words([*vectors]), vectors.values(), strict=True)) if vectors else {}
        keep_words = bool(known or self.bundle.encoder or self.cross_encoder)
        options: dict[str, Any] = {"unsign": task in _UNSIGNED, "keep_words": keep_words}
        read = zip(parts, self.workers.map(partial(tokenize_string_pairs, tokenize, **options), parts), strict=True)

        def scores_of(given: tuple[Sequence[tuple[str, str]], Any]) -> Float[np.ndarray, " pairs"]:
            texts, chunk = given
            if task == EQUIVALENT:
                return with_exact_parts(texts, self._equivalence(chunk, known, at_least), at_least)
            return self._scores(task, chunk, known, at_least)

        return np.concatenate([*over_chunks(scores_of, read, len(parts))])

    def _vectors_by_chunk(self, chunks: Sequence[Sequence[str]]) -> Iterator[Float[np.ndarray, "_ width"]]:
        def vectors_of(given: tuple[TokenizedTexts, Int[np.ndarray, " texts"]]) -> Float[np.ndarray, "texts width"]:
            read, places = given
            return self._vectors(read)[places]

        return over_chunks(vectors_of, self.workers.map(tokenize_strings, chunks), len(chunks))

    def word_vectors(self, texts: Sequence[Words]) -> Float[np.ndarray, "texts width"]:
        return self._vectors(tokenize_texts(self.table, texts))

    def _vectors(self, texts: TokenizedTexts) -> Float[np.ndarray, "texts width"]:
        vectors = self.stages.vectors(texts, np.flatnonzero(texts.readable))
        for text in np.flatnonzero(~texts.readable).tolist():
            vectors[text] = unreadable_vector(texts.words[text], self.width)
        return vectors

    def word_scores(self, task: Task, pairs: WordPairs) -> Float[np.ndarray, "pairs ..."]:
        if task == NLI:
            overall = [overall_verdict(verdicts) for _, verdicts in self._verdicts(pairs)]
            return np.array(overall, np.float32).reshape(len(pairs), len(NLI.values))
        if task == EQUIVALENT:
            return self._equivalence(tokenize_hunks(self.table, *numbered_pairs(pairs)), {}, 0)
        return self._scores(task, tokenize_pairs(self.table, *numbered_pairs(pairs)), {}, 0)

    def _equivalence(self, hunks: TokenizedHunks, known: Known, at_least: float) -> Float[np.ndarray, " pairs"]:
        """The product of the probabilities that each hunk makes no difference."""
        params, texts, places = self.stages.params, hunks.texts, hunks.places
        cosines, costs = self._cosines(texts, places, known), np.zeros((len(places), 1), np.float32)

        def log_odds() -> Float[np.ndarray, " hunks"]:
            return 2 * task_logits(params, EQUIVALENT, cosines, {EQUIVALENT.name: costs})[:, 1]

        def by_pair(odds: Float[np.ndarray, " hunks"]) -> Float[np.ndarray, " pairs"]:
            scores = np.where(hunks.empty, 0, HIGHEST).astype(np.float32)
            np.multiply.at(scores, hunks.owners, np.exp(-np.logaddexp(0, -odds)) * texts.readable[places].all(1))
            return scores

        def in_reach() -> Bool[np.ndarray, " hunks"]:
            """Whether the pair can still reach `at_least`. A cost that is not known yet counts as 0."""
            return by_pair(log_odds() + (second_opinion.MOST if self.cross_encoder else 0))[hunks.owners] >= at_least

        waiting = np.flatnonzero(in_reach() & (params.config.gate(EQUIVALENT, cosines) > 0))
        for members, found in self.stages.costs(texts, places[waiting]):
            costs[waiting[members], 0] = found.sum((1, 2))
        odds = log_odds()
        if self.cross_encoder:
            waiting = np.flatnonzero(in_reach())
            words = [(texts.words[a], texts.words[b]) for a, b in places[waiting].tolist()]
            odds[waiting] += second_opinion.corrections(self.cross_encoder, words, odds[waiting])
        return by_pair(odds)

    def explain(self, task: Task, a: str, b: str, score: Float[np.ndarray, "..."]) -> Explanation:
        if task in _UNSIGNED:
            a, b = unsigned(a), unsigned(b)
        found = super().explain(task, a, b, score)
        words = found.a.words, found.b.words
        if task == EQUIVALENT:
            return with_uncovered(found, float(score), *(self.word_costs(*words) if all(words) else ((), ())))
        return replace(found, evidence=self._evidence(*words)) if task == NLI and all(words) else found

    def word_costs(self, a: Words, b: Words) -> tuple[Float[np.ndarray, " a"], Float[np.ndarray, " b"]]:
        """For "equivalent", how much each word lowers the log-odds."""
        costs, weight = (np.zeros(len(a)), np.zeros(len(b))), abs(COSINE_GAIN * self.stages.params.output.equivalent[2])
        spans, texts = hunks(a, b), tokenize_texts(self.table, [*chain.from_iterable(changed_words(a, b))])
        for members, found in self.stages.costs(texts, np.arange(len(texts.words)).reshape(-1, 2)):
            for member, both in zip(members.tolist(), found, strict=True):
                for total, span, row in zip(costs, spans[member], both, strict=True):
                    total[span] += weight * row[: span.stop - span.start]
        return costs

    def _scores(self, task: Task, pairs: TokenizedPairs, known: Known, at_least: float) -> Float[np.ndarray, " pairs"]:
        """The scores, with the check run only on the pairs in which it can change an answer."""
        params, calibration, features = self.stages.params, self.bundle.calibration, pairs.features
        is_open, logits = ~(features.identical | features.unreadable), zero_logits(len(pairs.places))
        cosines = np.zeros(len(is_open), np.float32)
        cosines[is_open] = self._cosines(pairs.texts, pairs.places[is_open], known)
        is_checked = is_open & (params.config.gate(task, cosines) > 0)
        if task == DUPLICATE and at_least:
            is_checked &= upper_bound(params, calibration, cosines, features) >= at_least
        for name, found in self.stages.logits(pairs.texts, pairs.checked[is_checked]).items():
            logits[name][is_checked] = found
        return score(params, calibration, task, cosines, logits, features)

    def _cosines(self, texts: TokenizedTexts, places: Pairs, known: Known) -> Float[np.ndarray, " pairs"]:
        kept = {place: known[text] for place, text in enumerate(texts.words) if text in known} if known else {}
        is_new = np.zeros(len(texts.lengths), bool)
        is_new[places], is_new[[*kept]] = True, False
        vectors = self.stages.vectors(texts, np.flatnonzero(is_new))
        if kept:
            vectors[[*kept]] = [*kept.values()]
        return cosine(*(vectors.take(side, axis=0) for side in places.T))

    def _evidence(self, premise: Words, hypothesis: Words) -> tuple[Evidence, ...]:
        ((pairs, verdicts),) = self._verdicts([(premise, hypothesis)])
        judged = zip(pairs, verdicts.tolist(), strict=True)
        return tuple(Evidence(detokenize(claim), detokenize(text), *verdict) for (text, claim), verdict in judged)

    def _verdicts(self, pairs: WordPairs) -> list[tuple[WordPairs, Float[np.ndarray, "claims 3"]]]:
        """For each premise and hypothesis: the evidence with each claim, and their probabilities."""
        claims = [evidence_for(premise, hypothesis, self._all_cosines) for premise, hypothesis in pairs]
        asked = list(chain.from_iterable(claims))
        verdicts = default_scores(NLI, identical := np.array([a == b != () for a, b in asked], bool))
        read = [spelt_alike(a, b) for a, b in asked]
        texts = tokenize_texts(self.table, [*chain.from_iterable(read)])
        places = np.arange(2 * len(read)).reshape(-1, 2)
        rows = np.flatnonzero(~identical & texts.readable[places].all(1))
        verdicts[rows] = namespace(verdicts).softmax(self.stages.logits(texts, places[rows])["nli"])
        premises = [premise for (premise, _), judged in zip(pairs, claims, strict=True) for _ in judged]
        for row in rows.tolist():
            if asked[row][0] != premises[row]:
                verdicts[row] = discounted_verdict(verdicts[row], *read[row])
        edges = pairwise(np.cumsum([0, *map(len, claims)]))
        return [(judged, verdicts[start:end]) for judged, (start, end) in zip(claims, edges, strict=True)]

    def _all_cosines(self, rows: Sequence[Words], columns: Sequence[Words]) -> Float[np.ndarray, "rows columns"]:
        a, b = np.split(self.word_vectors([*rows, *columns]), [len(rows)])
        return a @ b.T

    def attention(self, a: Words, b: Words) -> Attention:
        read = reconciled(a, b)
        return Attention(typed_attention(self.stages.alignment(tokenize_texts(self.table, read)), read, (a, b)))

    def warmup(self, longest: int, *, vectors: bool) -> None:
        self.table.warmup()
        if self.bundle.encoder:
            self.bundle.encoder.warmup_text_vectors(PIECES_A_WORD * longest)
        self.stages.compile(min(longest, _LONGEST_WARMED) if on_cpu() else longest)

    def read(self, texts: Iterable[Words]) -> dict[Words, Records]:
        read = tokenize_texts(self.table, list(dict.fromkeys(texts)))
        words = self.stages.parsed(read, np.arange(len(read.words)))[:-1]
        records = empty_records(len(words), self.bundle.config.encoder_width)
        records["pieces"], records["identities"] = words[:, MEANING_PIECES], words[:, IDENTITY]
        records["penn_tags"], records["heads"], records["relations"] = words[:, FIELDS:].T
        records["vectors"] = self.stages.frozen_vectors(read.words).repeat(read.lengths, axis=0)
        return dict(zip(read.words, np.split(records, read.starts[1:]), strict=False))

    def training_records(self, task: Task, pairs: WordPairs) -> list[tuple[Records, Records]]:
        read = joined_changes if task == EQUIVALENT else reconciled
        return super().training_records(task, [read(a, b) for a, b in pairs])

    def cosines_and_logits(self, pairs: WordPairs) -> tuple[Float[np.ndarray, " pairs"], Logits]:
        """What the output layer is fitted on: each pair's cosine, and the check's logits."""
        read = tokenize_pairs(self.table, *numbered_pairs(pairs))
        return self._cosines(read.texts, read.places, {}), self.stages.logits(read.texts, read.checked)
