"""The engine of the papers' models and `align`, which parse every text and run one network on every pair."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain

import numpy as np
from jaxtyping import Float

from jaxgraph_sts.data.pairs import Task
from jaxgraph_sts.features.reader import read_texts
from jaxgraph_sts.features.records import Records
from jaxgraph_sts.matching.engine import PIECES_A_WORD, Engine, Reading, Words, in_one_order, unreadable, unscored
from jaxgraph_sts.matching.scoring import Scorer
from jaxgraph_sts.matching.single import SinglePair, are_sentences
from jaxgraph_sts.matching.stored import Parts
from jaxgraph_sts.syntax.parser import word_inputs
from jaxgraph_sts.syntax.sentences import LONGEST_SENTENCE
from jaxgraph_sts.text.words import words_of
from jaxgraph_sts.vocabulary.lexemes import is_readable, lexemes_of
from jaxgraph_sts.vocabulary.pieces import pieces_by_word
from jaxgraph_sts.vocabulary.spelling import spelt_out


class OneStageEngine(Engine):
    least_cosine = 0.6

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self.scorer = Scorer(parts.model, parts.precision)

    @cached_property
    def single(self) -> SinglePair | None:
        return None if self.parts.encoder else SinglePair(self.parts)

    def words(self, text: str) -> Words:
        return words_of(text)

    def read(self, texts: Iterable[Words]) -> dict[Words, Records]:
        distinct, parts = list(dict.fromkeys(texts)), self.parts
        return dict(zip(distinct, read_texts(distinct, parts.parser, parts.encoder, parts.spacy), strict=True))

    def encode(self, texts: Iterable[Words]) -> dict[Words, Reading]:
        records = self.read(texts)
        readable = [text for text in records if is_readable(text, records[text]["pieces"])]
        found = dict(zip(readable, self.scorer.vectors([records[text] for text in readable]), strict=True))
        return {x: Reading(found[x], records[x]) if x in found else unreadable(x, self.width) for x in records}

    def word_scores(
        self,
        task: Task,
        pairs: Sequence[tuple[Words, Words]],
        known: Mapping[Words, Reading] | None = None,
        at_least: float = 0.0,
        top_k: int | None = None,
        *,
        bulk: bool = False,
    ) -> Float[np.ndarray, "pairs ..."]:
        pairs, known = pairs if task.name == "nli" else in_one_order(pairs), known or {}
        identical = np.array([len(a) == len(b) and spelt_out(a) == spelt_out(b) for a, b in pairs], bool)
        scores, rows = unscored(task, identical), np.flatnonzero(~identical).tolist()
        if len(rows) == 1 and not known and (logits := self._single_logits(*pairs[rows[0]])):
            scores[rows] = self.scores_of(task, logits[task.name])
            return scores
        texts = dict.fromkeys(chain.from_iterable(pairs[row] for row in rows))
        records = {text: own for text in texts if text in known and (own := known[text].records) is not None}
        if unread := [text for text in texts if text not in records]:
            records |= self.read(unread)
        readable = {text for text in records if is_readable(text, records[text]["pieces"])}
        rows = [row for row in rows if readable.issuperset(pairs[row])]
        logits = self.scorer.logits([(records[pairs[row][0]], records[pairs[row][1]]) for row in rows])
        scores[rows] = self.scores_of(task, logits[task.name])
        return scores

    def attention(self, a: Words, b: Words) -> Float[np.ndarray, "a b"]:
        records = self.read([a, b])
        return self.scorer.alignment(records[a], records[b])

    def warmup(self, longest: int, *, vectors: bool) -> None:
        self.parts.parser.warmup(min(longest, LONGEST_SENTENCE))
        if self.parts.encoder:
            self.parts.encoder.warmup(PIECES_A_WORD * min(longest, LONGEST_SENTENCE))
        self.scorer.warmup(longest, vectors=vectors)
        if self.single:
            self.single.warmup(longest)

    def _single_logits(self, a: Words, b: Words) -> dict[str, Float[np.ndarray, "1 _"]] | None:
        """None unless each text is one readable sentence."""
        if not (self.single and are_sentences(a, b)):
            return None
        pieces = pieces_by_word(self.parts.parser.tokenizer, a + b)
        lexemes = lexemes_of(self.parts.parser.tokenizer, spelt_out(a) + spelt_out(b), pieces)
        if not (is_readable(a, lexemes.pieces[: len(a)]) and is_readable(b, lexemes.pieces[len(a) :])):
            return None
        rows = np.concatenate([word_inputs(pieces, a + b), lexemes.pieces, lexemes.identities[:, None]], axis=1)
        return self.single.logits(rows[: len(a)], rows[len(a) :])
