"""The public sets from many domains that the matchers train on. All of their terms allow commercial use."""

import gzip
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

Row = dict[str, str]
_INTENTS = ("hwu64/*", "bitext/*", "nlupp/banking", "nlupp/hotels")
_INTENTS += tuple(f"dstc11_intents/{domain}" for domain in ("banking", "finance", "insurance"))
# For each set: its text columns, and how many of its texts the encoder is distilled on.
DISTILLED = {
    "hwu64/*": (("text",), 12_000),
    "nlupp/*": (("text",), 4_000),
    "dstc11_intents/*": (("text",), 3_000),
    "bitext/*": (("text",), 8_000),
    "snips/*": (("text",), 7_000),
    "mqr/*": (("source", "rewrite"), 9_000),
    "tatoeba_pivot/*": (("text1", "text2"), 40_000),
    "unlabelled/sgd_user_turns": (("text",), 36_000),
    "unlabelled/stackexchange_titles": (("text",), 34_000),
    "unlabelled/nq_queries": (("text",), 13_000),
    "unlabelled/paralex_questions": (("text",), 26_000),
    "unlabelled/goemotions_reddit": (("text",), 36_000),
    "unlabelled/squad_questions": (("text",), 32_000),
    "unlabelled/tatoeba": (("text",), 60_000),
    "unlabelled/common_voice": (("text",), 12_000),
    "unlabelled/wikipedia": (("text",), 8_000),
    "coco_val2017/*": (("text",), 12_000),
    "argkp/*": (("argument", "key_point"), 4_000),
    "fever_dev_binary/*": (("hypothesis",), 8_000),
    "mnli_more/*": (("hypothesis",), 20_000),
    "nli_new_protocols/*": (("hypothesis",), 12_000),
    "scitail_devtest/*": (("hypothesis", "premise"), 3_000),
}
HALVES = ("tune", "report")
"""Of each set that no model trains on. One is for choosing settings, the other for reports."""
_GLOSSES = 60_000
_LONGEST_GLOSS = 14
LONGEST_TEXT = 200
"""In characters."""


def _read_tables(folder: Path, pattern: str) -> Iterator[Row]:
    if not (paths := sorted(folder.glob(f"{pattern}.tsv.gz"))):
        raise FileNotFoundError(folder / f"{pattern}.tsv.gz")
    for path in paths:
        header, *lines = gzip.decompress(path.read_bytes()).decode().removesuffix("\n").split("\n")
        yield from (dict(zip(header.split("\t"), line.split("\t"), strict=True)) for line in lines)


def rows_of(data: Path, pattern: str, split: str = "train") -> list[Row]:
    return list(_read_tables(data / "broad" / split, pattern))


def answer_rows(data: Path, pattern: str, split: str = "train") -> list[Row]:
    """The rows of sets of questions whose answer is known."""
    rows = _read_tables(data / "answers" / split, pattern)
    return [{name: x.replace("\\n", "\n") for name, x in row.items()} for row in rows]


def some(items: Sequence, count: int, rng: random.Random) -> list:
    """A sample of up to `count`."""
    return rng.sample(items, min(count, len(items)))


def sampled(texts: list[str], count: int) -> list[str]:
    distinct = [text for text in dict.fromkeys(texts) if text.strip() and len(text) <= LONGEST_TEXT]
    return some(distinct, count, random.Random(0))


def glosses(data: Path) -> list[str]:
    """WordNet's definitions as "lemma: gloss", which is where the encoder meets most rare and technical words."""
    rng = random.Random(0)
    return [
        f"{rng.choice(row['lemmas'].split('|')[:2]).replace('_', ' ')}: "
        + " ".join(row["gloss"].split(";")[0].split()[:_LONGEST_GLOSS])
        for row in rows_of(data, "wordnet/*")
    ]


def broad_texts(data: Path) -> Iterator[tuple[str, list[str]]]:
    """Each set's name, with the texts that are drawn from it."""
    for pattern, (columns, count) in DISTILLED.items():
        yield pattern, sampled([row[column] for row in rows_of(data, pattern) for column in columns], count)
    yield "wordnet", sampled(glosses(data), _GLOSSES)


def intents(data: Path) -> dict[str, list[list[str]]]:
    """For each file of requests, the texts of each of its intents."""
    found = {}
    for pattern in _INTENTS:
        groups = defaultdict(list)
        for row in rows_of(data, pattern):
            if (intent := row.get("intent") or row.get("intents")) and len(row["text"]) <= LONGEST_TEXT:
                groups[intent].append(row["text"])
        found[pattern.removesuffix("/*")] = [[*dict.fromkeys(texts)] for texts in groups.values() if len({*texts}) > 1]
    return found


def unseen_texts(data: Path) -> set[str]:
    """Every cell of the sets that stand for a user's domain. They are read only to be kept out of training."""
    return {cell for row in rows_of(data, "*/*", "dev") for cell in row.values() if " " in cell}
