"""The sets from domains that no bundled model trains on. One half is for choosing settings, the other for reports."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int
from sklearn.metrics import average_precision_score

from tools.matcher.broad import Row, rows_of

HALVES = ("tune", "report")
_STORED_AN_INTENT, _QUERIES = 5, 1500
Labelled = tuple[list[tuple[str, str]], Int[np.ndarray, " pairs"]]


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
