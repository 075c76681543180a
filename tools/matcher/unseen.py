"""Measures a system on domains that it never trained on: python -m tools.matcher.unseen --data-dir DATA"""

import argparse
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int
from sklearn.metrics import average_precision_score, roc_auc_score

from jaxgraph_sts import Index, Matcher, deduplicate, finetune
from jaxgraph_sts.datasets.catalog import load_dataset
from tools.matcher.broad import HALVES, Row, rows_of
from tools.matcher.corpus import CHALLENGE, ENTAILMENT, NEUTRAL, read_cases
from tools.matcher.evaluate import Figures, show
from tools.peers import Int8MiniLm, NliCrossEncoder

_STORED_AN_INTENT, _QUERIES = 5, 1500
Labelled = tuple[list[tuple[str, str]], Int[np.ndarray, " pairs"]]
FAQS = ("banking77", "clinc150")
_TUNED_ON = 10
# The cross-encoder is too slow for whole sets, so every system is also measured on this many pairs of each.
_FEW = 500


@dataclass(frozen=True)
class Requests:
    texts: list[str]
    intents: np.ndarray

    @classmethod
    def of(cls, rows: list[Row]) -> "Requests":
        return cls([row["text"] for row in rows], np.array([row["intent"] for row in rows]))


@dataclass(frozen=True)
class Faq:
    """Every fifth intent has nothing stored, so its queries have no right answer."""

    stored: Requests
    asked: Requests

    def right(self, answers: Int[np.ndarray, " queries"]) -> np.ndarray:
        return self.stored.intents[answers] == self.asked.intents

    def area(self, answers: Int[np.ndarray, " queries"], scores: Float[np.ndarray, " queries"]) -> float:
        """Under precision against the share of answerable queries that are answered rightly."""
        right, answerable = self.right(answers), np.isin(self.asked.intents, self.stored.intents)
        return float(average_precision_score(right, scores) * right.sum() / answerable.sum())


class Domains:
    """One of the `HALVES` of the sets from domains that no bundled model trains on."""

    def __init__(self, data: Path, half: str) -> None:
        self._data, self._half = data, HALVES.index(half)

    def examples(self, name: str, each: int) -> list[Row]:
        """So many training texts of each intent, in the order of the intents."""
        seen, rows = Counter[str](), []
        for row in self._shuffled(f"{name}/train"):
            seen[row["intent"]] += 1
            rows += [row] if seen[row["intent"]] <= each and row["intent"] != "oos" else []
        return sorted(rows, key=lambda row: row["intent"])

    def faq(self, name: str) -> Faq:
        rows = self.examples(name, _STORED_AN_INTENT)
        unanswered = sorted({row["intent"] for row in rows})[::5]
        stored = [row for row in rows if row["intent"] not in unanswered]
        return Faq(Requests.of(stored), Requests.of(self.half_of(f"{name}/test")[:_QUERIES]))

    def tweets(self) -> Labelled:
        return _labelled(self.half_of("twitter_url/test"), "text1", "text2")

    def summaries(self) -> Labelled:
        """Articles, each with a sentence of a summary. Two summaries in a row are of one article."""
        rows = [row for row in self._shuffled("qags/cnndm") if int(row["summary_id"]) // 2 % 2 == self._half]
        return _labelled(rows, "article", "sentence")

    def unrelated(self) -> list[tuple[str, str]]:
        """Sentences of five kinds of text, each with one of another kind or, for news and captions, of its own."""
        columns = {"banking77/test": "text", "twitter_url/test": "text1", "qags/cnndm": "sentence"}
        columns |= {"breaking_nli/*": "premise", "mnli/*": "hypothesis"}
        kinds = [[row[column] for row in self.half_of(name)] for name, column in columns.items()]
        rng, pairs = np.random.default_rng(0), list[tuple[str, str]]()
        for first, second in np.ndindex(len(kinds), len(kinds)):
            if first != second or first > 1:
                pairs += zip(*(rng.choice(kinds[kind], 40).tolist() for kind in (first, second)), strict=True)
        return [(a, b) for a, b in pairs if a != b]

    def half_of(self, name: str) -> list[Row]:
        return self._shuffled(name)[self._half :: 2]

    def _shuffled(self, name: str) -> list[Row]:
        rows = rows_of(self._data, name, "dev")
        return [rows[place] for place in np.random.default_rng(0).permutation(len(rows))]


def _labelled(rows: list[Row], a: str, b: str) -> Labelled:
    return [(row[a], row[b]) for row in rows], np.array([int(row["label"]) for row in rows])


def _searched(matcher: Matcher, faq: Faq) -> tuple[Index, float]:
    index = Index(matcher)
    index.add(faq.stored.texts)
    hits = [index.search(query, top_k=1, task="duplicate")[0] for query in faq.asked.texts]
    return index, faq.area(np.array([hit.id for hit in hits]), np.array([hit.score for hit in hits]))


def _nearest(minilm: Int8MiniLm, faq: Faq) -> tuple[np.ndarray, list[tuple[str, str]]]:
    """Each query's cosines with the stored texts, and all those pairs."""
    cosines = minilm.encode(faq.asked.texts) @ minilm.encode(faq.stored.texts).T
    return cosines, [(query, faq.stored.texts[x]) for query, x in zip(faq.asked.texts, cosines.argmax(1), strict=True)]


def _aucs(name: str, gold: np.ndarray, scores: np.ndarray) -> Figures:
    yield f"{name} AUC, first {_FEW}", roc_auc_score(gold[:_FEW], scores[:_FEW])
    if len(scores) > _FEW:
        yield f"{name} AUC", roc_auc_score(gold, scores)


def _wrong_merges(requests: Requests, leaders: np.ndarray) -> tuple[float, float]:
    """The share of rows that are removed, and of those, the share that joined another intent."""
    removed = leaders != np.arange(len(leaders))
    return removed.mean(), (requests.intents[leaders] != requests.intents)[removed].mean()


def _greedy_leaders(cosines: np.ndarray, threshold: float) -> np.ndarray:
    leaders = np.arange(len(cosines))
    for row in range(1, len(cosines)):
        to_leaders = np.where(leaders[:row] == np.arange(row), cosines[row, :row], -1)
        leaders[row] = to_leaders.argmax() if to_leaders.max() >= threshold else row
    return leaders


def of_matcher(matcher: Matcher, domains: Domains, pair_sets: dict[str, Labelled]) -> Figures:
    minilm = Int8MiniLm()
    for name in FAQS:
        index, area = _searched(matcher, faq := domains.faq(name))
        yield f"{name} FAQ area", area
        hits = [index.lookup(query, task="duplicate") for query in faq.asked.texts]
        answers = np.array([hit.id if hit else -1 for hit in hits])
        cosines, pairs = _nearest(minilm, faq)
        best, given = cosines.argmax(1), answers >= 0
        yield f"{name} lookup, answered", given.mean()
        yield f"{name} lookup, wrong", 1 - faq.right(answers)[given].mean()
        surest = np.argsort(-cosines.max(1))[: given.sum()]
        yield f"{name} lookup, MiniLM wrong in as many", 1 - faq.right(best)[surest].mean()
        checked = cosines.max(1) * (1 - matcher.predict(pairs, task="conflict"))
        yield f"{name} FAQ area of MiniLM, checked", faq.area(best, checked)
    requests = Requests.of(domains.half_of("banking77/test"))
    found, vectors = deduplicate(requests.texts, matcher, task="duplicate"), minilm.encode(requests.texts)
    removed, wrong = _wrong_merges(requests, found.kept[found.groups])
    peer = [_wrong_merges(requests, _greedy_leaders(vectors @ vectors.T, x)) for x in np.arange(0.6, 0.99, 0.01)]
    yield from (("dedupe, removed", removed), ("dedupe, wrong", wrong))
    yield "dedupe, MiniLM wrong in about as many", min(peer, key=lambda point: abs(point[0] - removed))[1]
    for name, (pairs, gold) in pair_sets.items():
        yield from _aucs(name, gold, matcher.predict(pairs, task="duplicate"))
    pairs, gold = pair_sets["PAWS"]
    checked = minilm.predict(pairs) * (1 - matcher.predict(pairs, task="conflict"))
    yield "PAWS AUC of MiniLM, checked", roc_auc_score(gold, checked)
    pairs, gold = domains.summaries()
    yield "QAGS AUC", roc_auc_score(gold, matcher.predict(pairs, task="nli")[:, ENTAILMENT])
    yield "unrelated, neutral", (matcher.predict(domains.unrelated(), task="nli").argmax(1) == NEUTRAL).mean()


def of_minilm(domains: Domains, pair_sets: dict[str, Labelled]) -> Figures:
    minilm = Int8MiniLm()
    for name in FAQS:
        cosines, _ = _nearest(minilm, faq := domains.faq(name))
        yield f"{name} FAQ area", faq.area(cosines.argmax(1), cosines.max(1))
    for name, (pairs, gold) in (pair_sets | {"QAGS": domains.summaries()}).items():
        yield from _aucs(name, gold, minilm.predict(pairs))


def of_cross_encoder(domains: Domains, pair_sets: dict[str, Labelled]) -> Figures:
    """It cannot search, so it scores the stored text that MiniLM finds."""
    minilm, peer = Int8MiniLm(), NliCrossEncoder()
    for name in FAQS:
        cosines, pairs = _nearest(minilm, faq := domains.faq(name))
        yield f"{name} FAQ area", faq.area(cosines.argmax(1), peer.predict(pairs, task="duplicate"))
    for name, (pairs, gold) in pair_sets.items():
        yield from _aucs(name, gold, peer.predict(pairs[:_FEW], task="duplicate"))


def after_tuning(matcher: Matcher, domains: Domains) -> Figures:
    for name in FAQS:
        examples = Requests.of(domains.examples(name, _TUNED_ON))
        tuned = finetune(matcher, examples.texts, examples.intents.tolist(), task="duplicate")
        yield f"{name} FAQ area, tuned", _searched(tuned, domains.faq(name))[1]


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--data-dir", type=Path, required=True)
    arguments.add_argument("--model", default="fast", help="a matcher's name or folder, minilm, or cross-encoder")
    arguments.add_argument("--half", choices=HALVES, default="tune", help="choose settings on tune alone")
    arguments.add_argument("--tuned", action="store_true", help="fine-tune on ten examples of each intent first")
    options = arguments.parse_args()
    domains, peers = Domains(options.data_dir, options.half), {"minilm": of_minilm, "cross-encoder": of_cross_encoder}
    paws = load_dataset("paws", options.data_dir).splits["test" if options.half == "report" else "dev"]
    pair_sets = {"tweets": domains.tweets()}
    pair_sets["PAWS"] = [(x.a.text, x.b.text) for x in paws], np.array([x.label for x in paws])
    if options.half == "report":
        cases = read_cases(CHALLENGE)
        pair_sets["challenge"] = [(x.a, x.b) for x in cases], np.array([x.duplicate for x in cases])
    if options.model in peers:
        show(peers[options.model](domains, pair_sets))
    elif options.tuned:
        show(after_tuning(Matcher.from_pretrained(options.model), domains))
    else:
        show(of_matcher(Matcher.from_pretrained(options.model), domains, pair_sets))


if __name__ == "__main__":
    main()
