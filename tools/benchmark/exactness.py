"""Counts wrong merges and hits among consecutive ids, and hits beside copies: python -m tools.benchmark.exactness"""

import argparse
import random
from pathlib import Path

from jaxgraph_sts import Index, Matcher, deduplicate
from jaxgraph_sts.datasets.catalog import load_dataset

TEMPLATES = (
    "Refund invoice {} please",
    "Where is my order #{}?",
    "Transfer {} dollars to Bob",
    "Ticket INC-{} is still open",
    "My tracking number is 1Z{}US",
    "Call me back on {} tomorrow",
    "Reset the password of user_{}",
    "Why did job {} fail last night?",
    "Open https://example.com/orders/{}",
    "Hello. I was charged twice for booking {}. Could you look into it?",
)
_FIRST_IDS = (4617640000, 260000, 1, 99999999999990000, 7000)
_QUERIES = 300


def consecutive_ids(matcher: Matcher, count: int) -> None:
    """Half of the ids are stored, and some of each half are asked for, in lower case."""
    rng, each = random.Random(0), count // len(TEMPLATES)
    texts = [x.format(_FIRST_IDS[k % len(_FIRST_IDS)] + row) for k, x in enumerate(TEMPLATES) for row in range(each)]
    print(f"{len(texts):,} ids: {len(texts) - len(deduplicate(texts, matcher).kept)} merged", flush=True)
    (index := Index(matcher)).add(texts[::2], ids=range(0, len(texts), 2))
    asked = rng.sample(range(len(texts)), len(texts) // 5)
    hits = index.lookup_many([texts[row].lower() for row in asked])
    wrong = sum(hit.id != row for row, hit in zip(asked, hits, strict=True) if hit)
    stored = sum(row % 2 == 0 for row in asked)
    print(f"{len(asked):,} lookups: {wrong} wrong hits, and {sum(map(bool, hits)) - wrong:,} right of {stored:,}")


def copies(matcher: Matcher, questions: list[str], count: int) -> None:
    """The same questions are looked up and deduplicated by themselves, and among as many copies of 20 texts."""
    rng, rows = random.Random(0), questions[:count]
    again = [text.lower().rstrip("?") for text in rng.sample(rows, _QUERIES)]
    for name, texts in (("no copies", rows), ("half copies", rows + questions[-20:] * (count // 20))):
        texts = rng.sample(texts, len(texts))
        (index := Index(matcher)).add(texts)
        hits, found = sum(map(bool, index.lookup_many(again))), deduplicate(texts + again, matcher)
        merged = _QUERIES - (found.kept >= len(texts)).sum()
        print(f"{len(texts):,} rows, {name}: {hits} hits and {merged} merges of {_QUERIES}", flush=True)


if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--data-dir", type=Path, required=True)
    arguments.add_argument("--ids", type=int, default=100_000)
    options = arguments.parse_args()
    fast = Matcher.from_pretrained()
    quora = [*dict.fromkeys(pair.a.text for pair in load_dataset("qqp", options.data_dir).splits["train"])]
    for size in (11_000, 25_000):
        copies(fast, quora, size)
    consecutive_ids(fast, options.ids)
