"""The bundled matchers' engine: a cosine for every pair, and a parse and the check only where they can matter."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain, pairwise
from typing import cast

import numpy as np
from jaxtyping import Bool, Float

from jaxgraph_sts.data.pairs import DUPLICATE, NLI, Task
from jaxgraph_sts.features.encoder import Encoder
from jaxgraph_sts.features.reader import read_dependencies
from jaxgraph_sts.features.records import Records, empty_records
from jaxgraph_sts.matching.engine import HIGHEST, Engine, Reading, Words, in_one_order, unscored
from jaxgraph_sts.matching.inputs import canonical_words_of
from jaxgraph_sts.matching.scoring import Scorer
from jaxgraph_sts.matching.single import SinglePair, are_sentences
from jaxgraph_sts.matching.stored import Parts
from jaxgraph_sts.matching.vectors import Vectors
from jaxgraph_sts.models.two_stage import CheckAlone, TwoStage, corrected_logits
from jaxgraph_sts.syntax.sentences import LONGEST_SENTENCE
from jaxgraph_sts.text.evidence import Evidence, doubted, evidence_for, overall_verdict
from jaxgraph_sts.text.places import typed_attention
from jaxgraph_sts.text.reconciling import reconciled, spelt_alike
from jaxgraph_sts.text.shared import differing_parts
from jaxgraph_sts.text.typos import has_no_known_word

WordPairs = Sequence[tuple[Words, Words]]
# The similarity of two texts that share nearly everything, and whose remainders are unrelated.
_SHARED_SIMILARITY = 0.35


class TwoStageEngine(Engine):
    sees_past_shared_text = True

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        assert isinstance(parts.model, TwoStage) and parts.word_table is not None
        self.model, self.table = parts.model, parts.word_table
        self.vectors = Vectors(self.model, self.table, cast(Encoder | None, parts.encoder), parts.precision)
        self.scorer = Scorer(CheckAlone(self.model), parts.precision)
        self._scales = self.model.scales.weights(np)

    @cached_property
    def single(self) -> SinglePair | None:
        return None if self.parts.encoder else SinglePair(self.parts)

    def words(self, text: str) -> Words:
        return canonical_words_of(text)

    def read(self, texts: Iterable[Words]) -> dict[Words, Records]:
        distinct = list(dict.fromkeys(texts))
        return dict(zip(distinct, read_dependencies(distinct, self.parts.parser, self.table), strict=True))

    def encode(self, texts: Iterable[Words]) -> dict[Words, Reading]:
        return self.vectors(list(dict.fromkeys(texts)))

    def word_scores(
        self, task: Task, pairs: WordPairs, known: Mapping[Words, Reading] | None = None, at_least: float = 0.0
    ) -> Float[np.ndarray, "pairs ..."]:
        if task.name == "nli":
            verdicts = [overall_verdict(own) for _, own in self._verdicts(pairs)]
            return np.array(verdicts, np.float32).reshape(len(pairs), len(NLI.values))
        scores = unscored(task, identical := np.array([a == b for a, b in pairs], bool))
        rows = np.flatnonzero(~identical)
        whole = in_one_order([pairs[row] for row in rows.tolist()])
        parts = [differing_parts(a, b) for a, b in whole]
        shared = np.array([1 - len(a + b) / len(x + y) for (a, b), (x, y) in zip(parts, whole, strict=True)])
        read = [spelt_alike(a, b) for a, b in parts]
        scores[rows] = self._scores(task, read, known or {}, at_least if task.name == "duplicate" else 0.0)
        if task.name == "duplicate":
            # Unknown words that share pieces have close vectors, and here nothing else could tell them apart.
            scores[rows] *= np.array(
                [a == b or not (has_no_known_word(a) and has_no_known_word(b)) for a, b in read], bool
            )
        elif task.graded:
            scores[rows] += _SHARED_SIMILARITY * shared * (1 - scores[rows])
        elif task.name == "conflict" and (cut := np.flatnonzero(shared > 0)).size:
            # To an embedding the whole texts look alike, so any difference between the remainders must count.
            scores[rows[cut]] = 1 - self._scores(DUPLICATE, [read[place] for place in cut], known or {}, 0.0)
        return scores

    def training_records(self, pairs: WordPairs) -> list[tuple[Records, Records]]:
        pairs = [reconciled(a, b) for a, b in pairs]
        records = self.read(chain.from_iterable(pairs))
        for (text, own), given in zip([*records.items()], self.vectors.given([*records]), strict=True):
            records[text] = wider = empty_records(len(own), len(given))
            for name in wider.dtype.names or ():
                wider[name] = given if name == "vectors" else own[name]
        return [(records[a], records[b]) for a, b in pairs]

    def stages(self, pairs: WordPairs) -> tuple[Float[np.ndarray, " pairs"], dict[str, Float[np.ndarray, "pairs _"]]]:
        """What the scales are fitted on: each pair's cosine, and the check's own logits."""
        pairs = [reconciled(a, b) for a, b in pairs]
        cosines = self.cosines(pairs, self.encode(chain.from_iterable(pairs)))
        return cosines, self.scorer.logits(super().training_records(pairs))

    def evidence(self, premise: Words, hypothesis: Words) -> tuple[Evidence, ...]:
        ((pairs, verdicts),) = self._verdicts([(premise, hypothesis)])
        judged = zip(pairs, verdicts.tolist(), strict=True)
        return tuple(Evidence(" ".join(claim), " ".join(text), *verdict) for (text, claim), verdict in judged)

    def attention(self, a: Words, b: Words) -> Float[np.ndarray, "a b"]:
        records = self.read(read := reconciled(a, b))
        return typed_attention(self.scorer.alignment(records[read[0]], records[read[1]]), read, (a, b))

    def warmup(self, longest: int, *, vectors: bool) -> None:
        self.vectors.warmup(longest)
        self.parts.parser.warmup(min(longest, LONGEST_SENTENCE), phrases=False)
        self.scorer.warmup(longest, vectors=False)
        if self.single:
            self.single.warmup(longest)

    def below_one(self, scores: Float[np.ndarray, " pairs"]) -> Float[np.ndarray, " pairs"]:
        """Scaled and not cut, since ties among the surest pairs would spoil their ranking."""
        return HIGHEST * scores

    def cosines(self, pairs: WordPairs, readings: Mapping[Words, Reading]) -> Float[np.ndarray, " pairs"]:
        a, b = (_unit([readings[pair[side]].vector for pair in pairs], self.width) for side in range(2))
        return np.einsum("pw,pw->p", a, b)

    def needs_check(self, cosines: Float[np.ndarray, " pairs"], at_least: float = 0.0) -> Bool[np.ndarray, " pairs"]:
        """Whether the check can change a pair's score, and bring its duplicate score to `at_least`."""
        needed = cosines > self.model.config.check_from
        if at_least:
            best = self._silent(len(cosines))
            best["duplicate"][:, 1], best["conflict"][:, 0] = 1e4 * np.sign(self._scales["duplicate_check"]), 1e4
            needed &= self._corrected(DUPLICATE, cosines, best) >= at_least
        return needed

    def _scores(
        self, task: Task, pairs: WordPairs, known: Mapping[Words, Reading], at_least: float
    ) -> Float[np.ndarray, " pairs"]:
        if len(pairs) == 1 and not known and (logits := self._single_logits(*pairs[0])):
            return self.scores_of(task, logits[task.name])
        texts = dict.fromkeys(chain.from_iterable(pairs))
        readings = {text: known[text] for text in texts if text in known}
        readings |= self.encode(text for text in texts if text not in readings)
        readable = np.array([readings[a].readable and readings[b].readable for a, b in pairs], bool)
        cosines, checked = self.cosines(pairs, readings), self._silent(len(pairs))
        delay = self.model.config.similarity_delay
        rows = np.flatnonzero(readable & self.needs_check(cosines - task.graded * delay, at_least))
        chosen = [pairs[row] for row in rows.tolist()]
        for text, records in self.read(x for pair in chosen for x in pair if readings[x].records is None).items():
            readings[text].records = records
        records_of = [cast(tuple[Records, Records], (readings[a].records, readings[b].records)) for a, b in chosen]
        for name, logits_of_task in self.scorer.logits(records_of).items():
            checked[name][rows] = logits_of_task
        return self._corrected(task, cosines, checked) * readable

    def _single_logits(self, a: Words, b: Words) -> dict[str, Float[np.ndarray, "1 _"]] | None:
        """None unless each text is one readable sentence."""
        if self.single and are_sentences(a, b) and self.table.is_readable(a) and self.table.is_readable(b):
            return self.single.logits(self.table.rows(a), self.table.rows(b))
        return None

    def _silent(self, count: int) -> dict[str, Float[np.ndarray, "pairs _"]]:
        """In place of the check's logits."""
        return {name: np.zeros((count, len(task.values)), np.float32) for name, task in self.tasks.items()}

    def _corrected(
        self, task: Task, cosines: Float[np.ndarray, " pairs"], checked: Mapping[str, Float[np.ndarray, "pairs _"]]
    ) -> Float[np.ndarray, " pairs"]:
        logits = corrected_logits(self.model.config, self._scales, cosines, checked, np)[task.name]
        return self.scores_of(task, np.asarray(logits))

    def _verdicts(self, pairs: WordPairs) -> list[tuple[WordPairs, Float[np.ndarray, "claims 3"]]]:
        """For each premise and hypothesis: the evidence with each claim, and their probabilities."""
        claims = [evidence_for(premise, hypothesis, self._all_cosines) for premise, hypothesis in pairs]
        asked = list(chain.from_iterable(claims))
        verdicts = unscored(NLI, identical := np.array([a == b for a, b in asked], bool))
        rows = [row for row in np.flatnonzero(~identical).tolist() if all(map(self.table.is_readable, asked[row]))]
        read = [spelt_alike(*asked[row]) for row in rows]
        if len(read) != 1 or not (logits := self._single_logits(*read[0])):
            records = self.read(chain.from_iterable(read))
            logits = self.scorer.logits([(records[a], records[b]) for a, b in read])
        verdicts[rows] = self.scores_of(NLI, logits["nli"])
        premises = [premise for (premise, _), own in zip(pairs, claims, strict=True) for _ in own]
        for row, texts in zip(rows, read, strict=True):
            if asked[row][0] != premises[row]:
                verdicts[row] = doubted(verdicts[row], *texts)
        edges = pairwise(np.cumsum([0, *map(len, claims)]))
        return [(own, verdicts[start:end]) for own, (start, end) in zip(claims, edges, strict=True)]

    def _all_cosines(self, rows: Sequence[Words], columns: Sequence[Words]) -> Float[np.ndarray, "rows columns"]:
        readings = self.encode([*rows, *columns])
        a, b = (_unit([readings[text].vector for text in texts], self.width) for texts in (rows, columns))
        return a @ b.T


def _unit(vectors: Sequence[Float[np.ndarray, " width"]], width: int) -> Float[np.ndarray, "vectors width"]:
    rows = np.array(vectors, np.float32).reshape(len(vectors), width)
    return rows / np.sqrt(np.einsum("pw,pw->p", rows, rows) + 1e-9)[:, None]
