"""The questions that are grouped and looked up."""

import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jaxgraph_sts.datasets.catalog import load_dataset
from jaxgraph_sts.datasets.splits import sentence_key

Figures = Iterator[dict[str, Any]]
Labelled = list[tuple[str, str, bool]]


def unseen_quora(data: Path, split: str) -> Labelled:
    """The pairs that share no question with Quora's training split, whose questions are the distractors."""
    splits = load_dataset("qqp", data).splits
    trained = {sentence_key(text.text) for pair in splits["train"] for text in (pair.a, pair.b)}
    pairs = [(pair.a.text, pair.b.text, bool(pair.label)) for pair in splits[split]]
    return [pair for pair in pairs if trained.isdisjoint(map(sentence_key, pair[:2]))]


def many_texts(data: Path, count: int) -> list[str]:
    """Distinct training sentences, Quora's first. When they run out, they come again with a number in front."""
    texts: list[str] = []
    for name in ("qqp", "snli"):
        distinct = [*{text.text: 0 for pair in load_dataset(name, data).splits["train"] for text in (pair.a, pair.b)}]
        texts += random.Random(0).sample(distinct, len(distinct))
    rows = (divmod(row, len(texts)) for row in range(count))
    return [f"{copy}. {texts[row]}" if copy else texts[row] for copy, row in rows]
