"""The one filter between evaluation and everything that trains."""

import re
from collections.abc import Iterable, Sequence
from itertools import compress
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from jaxgraph_sts.datasets.splits import sentence_key
from tools.matcher.broad import answer_rows, unseen_texts
from tools.matcher.corpus import Corpus, Example

NEAR_COPY = 0.7


def word_set(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))


def overlap(a: str, b: str) -> float:
    first, second = word_set(a), word_set(b)
    return len(first & second) / max(len(first | second), 1)


def _pair_key(pair: Example) -> frozenset[str]:
    return frozenset((sentence_key(pair.a), sentence_key(pair.b)))


class LeakFilter:
    """Stops every dev pair, every test sentence, and near copies of the case sets' sentences.

    Case, punctuation, tokenisation and the order of a pair are ignored. A near copy has `NEAR_COPY` of the two
    texts' words in common, in any order. It also stops the `unseen` texts, and the `guarded` ones with their near
    copies.
    """

    def __init__(self, corpus: Corpus, unseen: Iterable[str] = (), guarded: Sequence[str] = ()) -> None:
        texts = {name: [text for pair in pairs for text in (pair.a, pair.b)] for name, pairs in corpus.test.items()}
        self._sentences = {sentence_key(text) for of_set in (*texts.values(), unseen, guarded) for text in of_set}
        self._pairs = {_pair_key(pair) for pairs in corpus.dev.values() for pair in pairs}
        # These are stock phrases, which other writers come close to by chance.
        self._guarded = [*texts.get("challenge", []), *guarded]

    def allows(self, texts: Sequence[str]) -> np.ndarray:
        allowed = np.array([sentence_key(text) not in self._sentences for text in texts], bool)
        if not (self._guarded and texts):
            return allowed
        bags = CountVectorizer(analyzer=word_set, dtype=np.float32).fit_transform([*self._guarded, *texts])
        sizes, count = np.asarray(bags.sum(1)).ravel(), len(self._guarded)
        for start in range(0, len(texts), 20_000):
            rows = slice(count + start, count + start + 20_000)
            shared = bags[rows] @ bags[:count].T.toarray()
            shares = shared / (sizes[rows, None] + sizes[None, :count] - shared)
            allowed[start : start + 20_000] &= shares.max(1) < NEAR_COPY
        return allowed

    def __call__(self, pairs: Sequence[Example]) -> list[Example]:
        texts = list({text for pair in pairs for text in (pair.a, pair.b)})
        allowed = set(compress(texts, self.allows(texts)))
        return [pair for pair in pairs if {pair.a, pair.b} <= allowed and _pair_key(pair) not in self._pairs]


def leak_filter(data: Path, keep_out: Sequence[Path], corpus: Corpus) -> LeakFilter:
    """Stops all evaluation texts. `keep_out` names tab-separated files of further cases, with their near copies."""
    lines = (line for path in keep_out for line in path.read_text(encoding="utf-8").splitlines()[1:])
    guarded = [cell.replace("\\n", "\n") for line in lines for cell in line.split("\t") if " " in cell]
    dev = {text for pairs in corpus.dev.values() for pair in pairs for text in (pair.a, pair.b)}
    asked = {row[x] for row in answer_rows(data, "**/*", "dev") for x in ("text", "a", "b") if x in row}
    return LeakFilter(corpus, unseen_texts(data) | dev | asked, guarded)
