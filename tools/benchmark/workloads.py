"""The pairs that are timed, and how their scores are judged."""

import gzip
import random
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

Pairs = list[tuple[str, str]]
SETS = {"stsb": (1379, 8000), "paws": (500, 20_000), "qqp": (2000, 120_000), "written": (2000, 50_000)}
"""How many pairs of each a CPU takes, and a GPU. "written" is the package's model-written groups."""


@dataclass(frozen=True)
class Workload:
    name: str
    task: str
    pairs: Pairs
    labels: list[float]
    """Of the first pairs, which are the test split."""

    @property
    def graded(self) -> bool:
        return len(set(self.labels)) > 2

    @property
    def metric(self) -> str:
        return "Spearman" if self.graded else "AUC"

    @property
    def warmed_words(self) -> int:
        """About the length of its longest text, for `warmup`."""
        return min(200, 2 + max(len(text.split()) for pair in self.pairs for text in pair))

    def accuracy(self, scores: np.ndarray) -> float | None:
        from scipy.stats import spearmanr
        from sklearn.metrics import roc_auc_score

        if len(set(self.labels)) < 2:
            return None
        labelled = scores[: len(self.labels)]
        return 100 * float(
            spearmanr(self.labels, labelled).statistic if self.graded else roc_auc_score(self.labels, labelled)
        )


def numbered(pairs: Pairs, start: int, count: int) -> Pairs:
    """Rows of endless copies of `pairs`. From the second copy on, a number makes each text a new one."""
    rows = (divmod(row, len(pairs)) for row in range(start, start + count))
    return [(f"{copy} {pairs[row][0]}", f"{copy} {pairs[row][1]}") if copy else pairs[row] for copy, row in rows]


def workload(name: str, data_dir: Path | None, count: int) -> Workload:
    """A set's test split, then its other splits, then numbered copies, up to `count` pairs."""
    if name == "written":
        from jaxgraph_sts.datasets.written_groups import TRAINING_FILES, written_pairs

        pairs = [(a, b) for path in TRAINING_FILES for a, b, _ in written_pairs(path)]
        return Workload(name, "duplicate", numbered(random.Random(0).sample(pairs, len(pairs)), 0, count), [])
    dataset = load_dataset(name, data_dir)
    pairs = [(pair.a.text, pair.b.text) for split in ("test", "dev", "train") for pair in dataset.splits[split]]
    labels = [pair.label for pair in dataset.splits["test"][:count]]
    return Workload(name, dataset.task.name, numbered(pairs, 0, count), labels)


def questions(data_dir: Path | None, count: int) -> Pairs:
    """Quora's pairs, or without the data sets the package's own."""
    return workload("qqp" if data_dir else "written", data_dir, count).pairs


def distinct_questions(data_dir: Path | None, count: int) -> list[str]:
    return [*dict.fromkeys(text for pair in questions(data_dir, count) for text in pair)][:count]


def mixed_sentences(data_dir: Path, count: int) -> list[str]:
    """Distinct real texts: the same leading share of each set, so that a pair's two texts stay together."""
    from tools.matcher.broad import DISTILLED, glosses, rows_of

    sets = [[row[x] for row in rows_of(data_dir, name) for x in columns] for name, (columns, _) in DISTILLED.items()]
    for name in ("qqp", "snli"):
        sets.append([x.text for pair in load_dataset(name, data_dir).splits["train"] for x in (pair.a, pair.b)])
    places = {text: k / len(texts) for texts in (*sets, glosses(data_dir)) for k, text in enumerate(texts)}
    return sorted(places, key=places.__getitem__)[:count]


def prompts(data_dir: Path | None, count: int | None, shortest: int, longest: int) -> list[str]:
    """People's prompts of so many words, from the folder answers, or without the data sets `tickets`."""
    if not data_dir:
        return tickets(count or 2000, shortest, min(longest, 200))
    texts = set()
    for path in (data_dir / "answers").rglob("prompts_*.tsv.gz"):
        header, *rows = (
            line.split("\t") for line in gzip.decompress(path.read_bytes()).decode().rstrip("\n").split("\n")
        )
        texts |= {row[header.index("text")].replace("\\n", "\n") for row in rows}
    fitting = sorted(x for x in texts if shortest <= len(x.split()) <= longest and len(x) <= 10 * longest)
    return random.Random(0).sample(fitting, count or len(fitting))


def tickets(count: int, shortest: int, longest: int) -> list[str]:
    """Unrelated long texts, each of random sentences from the package. They have no value to tell them apart by."""
    from jaxgraph_sts.text.exact import values_of

    rng, texts = random.Random(0), sorted({a for a, _ in questions(None, 20_000) if not values_of(a).values})
    words = (" ".join(x.rstrip(".?!") + "." for x in rng.sample(texts, longest // 2)).split() for _ in range(count))
    return [" ".join(x[: rng.randint(shortest, longest)]) for x in words]


def load_dataset(name: str, data_dir: Path | None) -> Any:
    """Imported late, since a baseline's process loads this module too, and may keep its data sets elsewhere."""
    from jaxgraph_sts.datasets import catalog

    return catalog.load_dataset(name, data_dir)
