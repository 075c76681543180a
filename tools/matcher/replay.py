"""Measures a cache on questions whose answer is known: python -m tools.matcher.replay --data-dir DATA"""

import argparse
import random
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from sklearn.metrics import average_precision_score

from jaxgraph_sts import Index, Matcher
from jaxgraph_sts.evaluation.metrics import proportion_interval
from tools.matcher.broad import HALVES, answer_rows, some
from tools.matcher.teachers import mutual_entailment
from tools.peers import Int8MiniLm

STREAMS, TRAPS = ("alpaca", "comqa", "geography", "spider", "stackfaq"), ("boolq_contrast", "situatedqa")
_STORED_SHARE, _MOST_QUERIES, _MOST_TRAPS = 0.6, 1400, 400


class Stream(NamedTuple):
    """Stored texts, and queries of which some have an answer among them."""

    stored: list[str]
    asked: list[str]
    right: Bool[np.ndarray, "asked stored"]
    answerable: Bool[np.ndarray, " asked"]

    def figures(self, best: Int[np.ndarray, " asked"], scores: Float[np.ndarray, " asked"], given: int) -> dict:
        """The area, and the counts among the `given` surest answers. A query without a candidate scores -1."""
        right = self.right[np.arange(len(best)), best] & (scores > -1)
        surest = np.argsort(-scores, kind="stable")[:given]
        # Another group's text may have the right answer by chance, which counts neither way.
        judged, answerable = self.answerable | ~right, int(self.answerable.sum())
        return {
            "hits": (int((right & self.answerable)[surest].sum()), answerable),
            "wrong": (int((~right)[surest].sum()), given),
            "area": (average_precision_score(right[judged], scores[judged]) * right[judged].sum() / answerable, 1),
        }


def stream(data: Path, name: str, half: int) -> Stream:
    """Some groups have one of their texts stored. Up to three others of each are asked, or ten if groups are few."""
    rng, groups, stored, asked = random.Random(0), defaultdict(list), [], []
    for row in answer_rows(data, f"streams/{name}", "dev"):
        groups[row["group"]].append(row)
    for group in groups.values():
        rng.shuffle(group)
        kept = int(rng.random() < _STORED_SHARE)
        stored, asked = stored + group[:kept], asked + group[kept:][: 3 if len(groups) > 100 else 10]
    rng.shuffle(asked)
    asked, linked = asked[half:_MOST_QUERIES:2], {(x["a"], x["b"]) for x in answer_rows(data, "also_same", "dev")}

    def equal(column: str) -> np.ndarray:
        values, others = (np.array([row.get(column, "") for row in rows], object) for rows in (asked, stored))
        return (values[:, None] == others[None]) & (values != "")[:, None]

    stored_texts, queries = ([row["text"] for row in rows] for rows in (stored, asked))
    same = equal("group") | [[(a.lower(), b.lower()) in linked for b in stored_texts] for a in queries]
    return Stream(stored_texts, queries, same | equal("answer"), same.any(1))


def systems(matcher: Matcher, questions: Stream, work: Path | None) -> dict[str, dict]:
    """The matcher by default, and peers that give as many answers. With `work`, DeBERTa scores MiniLM's choice."""
    (index := Index(matcher)).add(questions.stored)
    hits, minilm = index.lookup_many(questions.asked, threshold=0), Int8MiniLm()
    best, scores = np.array([x.id if x else 0 for x in hits]), np.array([x.score if x else -1 for x in hits])
    given = int((scores >= matcher.search_threshold).sum())
    cosines = minilm.encode(questions.asked) @ minilm.encode(questions.stored).T
    found = {"ours": (best, scores), "MiniLM": (nearest := cosines.argmax(1), cosines.max(1))}
    if work:
        pairs = [(query, questions.stored[x]) for query, x in zip(questions.asked, nearest, strict=True)]
        found["DeBERTa"] = nearest, mutual_entailment(pairs, work)
    return {name: questions.figures(*answers, given) for name, answers in found.items()}


def _shown(count: float, total: int) -> str:
    if total <= 1:
        return f"{100 * count:.1f}"
    low, high = proportion_interval(int(count), total)
    return f"{100 * count / total:.1f} ({count} of {total}; {100 * low:.0f} to {100 * high:.0f})"


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--data-dir", type=Path, required=True)
    arguments.add_argument("--model", default="fast", help="a matcher's name or folder")
    arguments.add_argument("--half", choices=HALVES, default="tune", help="choose settings on tune alone")
    arguments.add_argument("--deberta", type=Path, metavar="WORK", help="measure it too, and keep its scores here")
    options = arguments.parse_args()
    matcher, half, shares = Matcher.from_pretrained(options.model), HALVES.index(options.half), defaultdict(list)
    for name in STREAMS:
        for system, figures in systems(matcher, stream(options.data_dir, name, half), options.deberta).items():
            print(name, system, *(f"{figure} {_shown(*x)}" for figure, x in figures.items()), sep=" | ", flush=True)
            shares[system].append([count / max(total, 1) for count, total in figures.values()])
    for system, rows in shares.items():
        print("mean", system, *(f"{100 * x:.1f}" for x in np.mean(rows, 0)), sep=" | ")
    for name in TRAPS:
        rows = answer_rows(options.data_dir, f"traps/{name}", "dev")
        pairs = [(x["a"], x["b"]) for x in some(rows, _MOST_TRAPS, random.Random(0))[half::2]]
        trapped = matcher.predict(pairs, task=matcher.default_task) >= matcher.search_threshold
        print(name, f"trapped {_shown(int(trapped.sum()), len(pairs))}", sep=" | ")


if __name__ == "__main__":
    main()
