"""The bundled matchers' engine: a cosine for every pair, and a parse and the check only where they can matter."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain, pairwise
from typing import cast

import numpy as np
from jaxtyping import Float, Int

from jaxgraph_sts.features.encoder import Encoder
from jaxgraph_sts.features.records import Records, empty_records
from jaxgraph_sts.inference.bundle import Bundle
from jaxgraph_sts.inference.checking import Checker, Logits, silent_logits
from jaxgraph_sts.inference.engine import HIGHEST, Encoding, Engine, chunk_slices, default_scores, unreadable_encoding
from jaxgraph_sts.inference.vectors import FirstStage
from jaxgraph_sts.models.two_stage import TwoStage, corrected_logits
from jaxgraph_sts.parallel import pipelined
from jaxgraph_sts.runtime.hardware import on_cpu
from jaxgraph_sts.tasks import CONFLICT, DUPLICATE, NLI, Task
from jaxgraph_sts.text.detokenizer import detokenize
from jaxgraph_sts.text.evidence import Evidence, discounted_verdict, evidence_for, overall_verdict
from jaxgraph_sts.text.places import typed_attention
from jaxgraph_sts.text.reconciling import reconciled, spelt_alike
from jaxgraph_sts.text.tokenized import TokenizedPairs, TokenizedTexts, tokenize_pairs, tokenize_strings, tokenize_texts
from jaxgraph_sts.text.tokenizer import Words
from jaxgraph_sts.text.words import canonical_words_of
from jaxgraph_sts.text.workers import Workers

WordPairs = Sequence[tuple[Words, Words]]
# The similarity of two texts that share nearly everything, and whose remainders are unrelated.
_SHARED_SIMILARITY = 0.35
# While the devices run one chunk's batches, the host turns another's results into the next stage's.
_CHUNKS_IN_FLIGHT = 2
_CERTAIN, _SAME_SUBJECT = 1e4, 0.8


class TwoStageEngine(Engine):
    sees_past_shared_text = True

    def __init__(self, bundle: Bundle) -> None:
        super().__init__(bundle)
        assert isinstance(bundle.model, TwoStage) and bundle.word_table is not None
        self.model, self.table = bundle.model, bundle.word_table
        self.vectors = FirstStage(self.model, cast(Encoder | None, bundle.encoder), bundle.precision)
        self.checker = Checker(self.model, bundle.check_parser or bundle.parser.network, bundle.precision)
        self.workers = Workers(self.table, networks_on_cpu=on_cpu())
        self._scales = self.model.scales.weights(np)

    def words(self, text: str) -> Words:
        return canonical_words_of(text)

    def read(self, texts: Iterable[Words]) -> dict[Words, Records]:
        distinct = list(dict.fromkeys(texts))
        return dict(zip(distinct, self.checker.records(tokenize_texts(self.table, distinct)), strict=True))

    def encode(self, texts: Iterable[Words]) -> dict[Words, Encoding]:
        own = tokenize_texts(self.table, list(dict.fromkeys(texts)))
        vectors = self.vectors(own, np.flatnonzero(own.readable)).astype(np.float16)
        found = zip(own.words, vectors, own.readable.tolist(), strict=True)
        return {text: Encoding(x) if readable else unreadable_encoding(text, self.width) for text, x, readable in found}

    def predict(self, task: Task, pairs: Sequence[tuple[str, str]]) -> Float[np.ndarray, "pairs ..."]:
        if task.name == "nli" or not pairs:
            return super().predict(task, pairs)
        parts = [pairs[chunk] for chunk in chunk_slices([len(a) + len(b) for a, b in pairs])]
        read = self.workers.map(partial(tokenize_strings, keep_words=self.bundle.encoder is not None), parts)
        if len(parts) == 1:
            return self._scores(task, next(read))
        with ThreadPoolExecutor(_CHUNKS_IN_FLIGHT) as pool:
            scores = pipelined(lambda chunk: pool.submit(self._scores, task, chunk), read, _CHUNKS_IN_FLIGHT)
            return np.concatenate([*scores])

    def word_scores(
        self,
        task: Task,
        pairs: WordPairs,
        known: Mapping[Words, Encoding] | None = None,
        at_least: float = 0.0,
        top_k: int | None = None,
        *,
        bulk: bool = False,
    ) -> Float[np.ndarray, "pairs ..."]:
        if task.name == "nli":
            verdicts = [overall_verdict(own) for _, own in self._verdicts(pairs)]
            return np.array(verdicts, np.float32).reshape(len(pairs), len(NLI.values))
        return self._scores(task, tokenize_pairs(self.table, pairs), known, at_least, top_k, bulk)

    def training_records(self, pairs: WordPairs) -> list[tuple[Records, Records]]:
        pairs = [reconciled(a, b) for a, b in pairs]
        records = self.read(chain.from_iterable(pairs))
        for (text, own), given in zip([*records.items()], self.vectors.given([*records]), strict=True):
            records[text] = wider = empty_records(len(own), len(given))
            for name in wider.dtype.names or ():
                wider[name] = given if name == "vectors" else own[name]
        return [(records[a], records[b]) for a, b in pairs]

    def stages(self, pairs: WordPairs) -> tuple[Float[np.ndarray, " pairs"], Logits]:
        """What the scales are fitted on: each pair's cosine, and the check's own logits."""
        read = tokenize_pairs(self.table, pairs)
        return self._cosines(read.texts, read.places, None), self.checker.logits(read.texts, read.checked, bulk=True)

    def evidence(self, premise: Words, hypothesis: Words) -> tuple[Evidence, ...]:
        ((pairs, verdicts),) = self._verdicts([(premise, hypothesis)])
        judged = zip(pairs, verdicts.tolist(), strict=True)
        return tuple(Evidence(detokenize(claim), detokenize(text), *verdict) for (text, claim), verdict in judged)

    def attention(self, a: Words, b: Words) -> Float[np.ndarray, "a b"]:
        read = reconciled(a, b)
        return typed_attention(self.checker.alignment(tokenize_texts(self.table, read)), read, (a, b))

    def warmup(self, longest: int, *, vectors: bool) -> None:
        self.table.warmup()
        self.vectors.warmup(longest)
        self.checker.warmup(longest)

    def below_one(self, scores: Float[np.ndarray, " pairs"]) -> Float[np.ndarray, " pairs"]:
        """The scores scaled to stay under 1. Cutting them would make ties among the surest pairs."""
        return HIGHEST * scores

    def highest_scores(self, cosines: Float[np.ndarray, " pairs"]) -> Float[np.ndarray, " pairs"]:
        """The duplicate score that the check's best possible verdict would give."""
        best = silent_logits(len(cosines))
        best["duplicate"][:, 1], best["conflict"][:, 0] = _CERTAIN * np.sign(self._scales["duplicate_check"]), _CERTAIN
        return self._corrected(DUPLICATE, cosines, best)

    def _gate(self, task: Task) -> float:
        """The cosine up to which the check changes no score."""
        return self.model.config.check_from + task.graded * self.model.config.similarity_delay

    def _scores(
        self,
        task: Task,
        pairs: TokenizedPairs,
        known: Mapping[Words, Encoding] | None = None,
        at_least: float = 0.0,
        top_k: int | None = None,
        bulk: bool = False,
    ) -> Float[np.ndarray, " pairs"]:
        scores = default_scores(task, pairs.identical)
        live = ~pairs.identical & pairs.texts.readable[pairs.places].all(1)
        # Unknown words that share pieces have close vectors, and nothing else could tell them apart.
        rows = np.flatnonzero(live & ~((pairs.gibberish | pairs.other_values) & (task.name == "duplicate")))
        places = pairs.places[rows]
        if (
            len(rows) == 1
            and not (known or bulk)
            and self.checker.takes_one_pair
            and (places == pairs.checked[rows]).all()
        ):
            given = self.vectors.given_of(pairs.texts, places[0])
            cosines, logits = self.checker.both_stages(pairs.texts, places, given, self._gate(task))
        else:
            cosines = self._cosines(pairs.texts, places, known)
            logits = self._logits(task, pairs, rows, cosines, at_least, top_k, bulk)
        # In texts that are only loosely related, two values may be those of different things.
        certain = pairs.other_values[rows] & (cosines > _SAME_SUBJECT)
        logits["conflict"] = np.where(certain[:, None], np.float32([0, _CERTAIN]), logits["conflict"])
        scores[rows] = self._corrected(task, cosines, logits)
        if task.graded:
            scores += _SHARED_SIMILARITY * pairs.shared * (1 - scores)
        elif task == CONFLICT and pairs.shared.any():
            # To an embedding the whole texts look alike, so any difference between the remainders must count.
            duplicate = np.zeros_like(scores)
            duplicate[rows] = self._corrected(DUPLICATE, cosines, logits)
            scores = np.where(pairs.shared > 0, 1 - duplicate, scores)
        return scores

    def _logits(
        self,
        task: Task,
        pairs: TokenizedPairs,
        rows: Int[np.ndarray, " rows"],
        cosines: Float[np.ndarray, " rows"],
        at_least: float,
        top_k: int | None,
        bulk: bool,
    ) -> Logits:
        """The check's logits for the pairs in which they can change an answer, and zeros for the rest."""
        logits = silent_logits(len(rows))

        def check(chosen: Int[np.ndarray, " chosen"]) -> None:
            for name, found in self.checker.logits(pairs.texts, pairs.checked[rows[chosen]], bulk=bulk).items():
                logits[name][chosen] = found

        waiting = np.flatnonzero(cosines > self._gate(task))
        if task.name == "duplicate" and (at_least or top_k) and len(waiting):
            highest = self.highest_scores(cosines)
            waiting = waiting[highest[waiting] >= at_least]
            if top_k and len(waiting) > top_k:
                # The likeliest go first, since their scores may put the others out of reach.
                ranked = waiting[np.argsort(-highest[waiting], kind="stable")]
                first, waiting = np.split(ranked, [max(0, top_k - pairs.identical.sum())])
                check(first)
                settled = np.append(np.ones(pairs.identical.sum()), self._corrected(task, cosines, logits)[first])
                waiting = waiting[highest[waiting] >= np.sort(settled)[-top_k]]
        check(waiting)
        return logits

    def _cosines(
        self, texts: TokenizedTexts, places: Int[np.ndarray, "pairs 2"], known: Mapping[Words, Encoding] | None
    ) -> Float[np.ndarray, " pairs"]:
        unknown, kept = np.zeros(len(texts.lengths), bool), {}
        unknown[places] = True
        if known:
            kept = {place: known[text].vector for place, text in enumerate(texts.words) if text in known}
            unknown[[*kept]] = False
        vectors = self.vectors(texts, np.flatnonzero(unknown))
        if kept:
            vectors[[*kept]] = [*kept.values()]
        sizes, (a, b) = np.sqrt(np.vecdot(vectors, vectors) + 1e-9), places.T
        return np.vecdot(vectors[a], vectors[b]) / (sizes[a] * sizes[b])

    def _corrected(
        self, task: Task, cosines: Float[np.ndarray, " pairs"], checked: Logits
    ) -> Float[np.ndarray, " pairs"]:
        logits = corrected_logits(self.model.config, self._scales, cosines, checked, np)[task.name]
        return self.scores_of(task, np.asarray(logits))

    def _verdicts(self, pairs: WordPairs) -> list[tuple[WordPairs, Float[np.ndarray, "claims 3"]]]:
        """For each premise and hypothesis: the evidence with each claim, and their probabilities."""
        claims = [evidence_for(premise, hypothesis, self._all_cosines) for premise, hypothesis in pairs]
        asked = list(chain.from_iterable(claims))
        verdicts = default_scores(NLI, identical := np.array([a == b != () for a, b in asked], bool))
        read = [spelt_alike(a, b) for a, b in asked]
        texts = tokenize_texts(self.table, [*chain.from_iterable(read)])
        places = np.arange(2 * len(read)).reshape(-1, 2)
        rows = np.flatnonzero(~identical & texts.readable[places].all(1))
        verdicts[rows] = self.scores_of(NLI, self.checker.logits(texts, places[rows])["nli"])
        premises = [premise for (premise, _), own in zip(pairs, claims, strict=True) for _ in own]
        for row in rows.tolist():
            if asked[row][0] != premises[row]:
                verdicts[row] = discounted_verdict(verdicts[row], *read[row])
        edges = pairwise(np.cumsum([0, *map(len, claims)]))
        return [(own, verdicts[start:end]) for own, (start, end) in zip(claims, edges, strict=True)]

    def _all_cosines(self, rows: Sequence[Words], columns: Sequence[Words]) -> Float[np.ndarray, "rows columns"]:
        readings = self.encode([*rows, *columns])
        a, b = (np.array([readings[text].vector for text in texts], np.float32) for texts in (rows, columns))
        return a @ b.T
