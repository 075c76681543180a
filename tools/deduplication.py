"""The accuracy of `deduplicate` beside its peers: python -m tools.deduplication --data-dir DATA"""

import argparse
import random
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from rapidfuzz import fuzz, process, utils
from semhash import SemHash

from jaxgraph_sts import deduplicate
from tools.matcher.broad import answer_rows
from tools.matcher.replay import STREAMS
from tools.peers import Int8MiniLm


class _Encoder:
    """Known texts' vectors, as semhash asks for them."""

    def __init__(self, texts: list[str]) -> None:
        self._vectors = dict(zip(texts, Int8MiniLm().encode(texts), strict=True))

    def encode(self, inputs: Sequence[str], **_: object) -> np.ndarray:
        return np.array([self._vectors[text] for text in inputs])


def _semhash_merges(texts: list[str], count: int) -> list[tuple[int, int]]:
    """Each removed row with its closest kept one, at the threshold that removes most nearly `count`."""
    found, (low, high), tried = SemHash.from_records(texts, model=_Encoder(texts)), (0.5, 1.0), []
    for _ in range(12):
        tried.append(removed := found.self_deduplicate(threshold=(middle := (low + high) / 2)).filtered)
        low, high = (middle, high) if len(removed) > count else (low, middle)
    places, removed = {text: place for place, text in enumerate(texts)}, min(tried, key=lambda x: abs(len(x) - count))
    return [(places[x.record], places[max(x.duplicates, key=lambda pair: pair[1])[0]]) for x in removed]


def streams_as_files(data: Path) -> None:
    """Each stream's distinct texts, shuffled. A merge is right within a group, or between equal answers."""
    linked, table = {(x["a"], x["b"]) for x in answer_rows(data, "also_same", "dev")}, []
    for name in STREAMS:
        rows = [*{row["text"]: row for row in answer_rows(data, f"streams/{name}", "dev")}.values()]
        random.Random(0).shuffle(rows)
        found = deduplicate(texts := [row["text"] for row in rows])
        ours = [(row, kept) for row, kept in enumerate(found.kept[found.groups].tolist()) if row != kept]
        figures = []
        for merges in (ours, _semhash_merges(texts, len(ours))):
            pairs = [(rows[a], rows[b]) for a, b in merges]
            same = np.array(
                [a["group"] == b["group"] or (a["text"].lower(), b["text"].lower()) in linked for a, b in pairs]
            )
            right = same | [bool(a.get("answer")) and a["answer"] == b["answer"] for a, b in pairs]
            figures += [100 * (1 - right.mean()), 100 * same.sum() / (len(rows) - len({x["group"] for x in rows}))]
        table.append(figures)
        print(name, len(rows), "rows;", len(ours), "removed", *np.round(figures, 1))
    print("mean % of wrong merges, and of duplicates removed: ours; semhash", *np.mean(table, axis=0).round(1))


def linked_catalogues(data: Path) -> None:
    """ACM's titles against DBLP's. The peers get the threshold of their best F1, in hindsight."""
    rows = answer_rows(data, "more/link_dblp_acm", "dev")
    old, new = ([row for row in rows if (row["side"] == "dblp") == first] for first in (True, False))
    (titles, groups), (asked, wanted) = ([[x[name] for x in side] for name in ("text", "group")] for side in (old, new))
    known = np.isin(wanted, groups).sum()

    def figures(matches: np.ndarray) -> tuple[float, ...]:
        right = ((matches >= 0) & (np.array(groups)[matches] == wanted)).sum()
        return tuple(np.round([100 * right / (matches >= 0).sum(), 100 * right / known], 1).tolist())

    def at_its_best(scores: np.ndarray) -> tuple[float, ...]:
        best, nearest = scores.max(1), scores.argmax(1)
        return max(
            (figures(np.where(best >= x, nearest, -1)) for x in np.unique(best)), key=lambda x: x[0] * x[1] / sum(x)
        )

    minilm = Int8MiniLm()
    ratios = process.cdist(asked, titles, scorer=fuzz.token_sort_ratio, processor=utils.default_process) / 100
    print(f"{len(new)} titles against {len(old)}, of which {known} are there; precision and recall in %:")
    for task in ("equivalent", "duplicate"):
        print(task, figures(deduplicate(asked, against=titles, task=task).matches))
    print("MiniLM", at_its_best(minilm.encode(asked) @ minilm.encode(titles).T), "RapidFuzz", at_its_best(ratios))


if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--data-dir", type=Path, required=True)
    streams_as_files(data_dir := arguments.parse_args().data_dir)
    linked_catalogues(data_dir)
