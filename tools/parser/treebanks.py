"""Reads the treebanks and the trees in the NLI sets, and chooses what the parser trains on."""

import json
import random
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from jaxgraph_sts.datasets.catalog import SOURCES, load_dataset
from jaxgraph_sts.datasets.splits import sentence_key
from jaxgraph_sts.io.files import read_lines
from jaxgraph_sts.syntax.parse import Parse, Phrase
from jaxgraph_sts.syntax.treebanks import from_penn, read_conllu
from jaxgraph_sts.text.tokenizer import tokenize
from tools.parser.batches import ROW

MASC_HELD_OUT_EVERY = 5
# BERT is the recipe's slowest step, so the teacher labels only a part of the larger sources.
LABELLED_SNLI = 20_000
LABELLED_ATIS = 1_500
CRAFT_TREES = 4_000


def _lines(path: Path) -> list[str]:
    return [line for _, line in read_lines(path)]


def dependencies(data: Path, name: str, split: str) -> list[tuple[str, Parse]]:
    return list(read_conllu(_lines(data / "treebanks" / name / f"{split}.conllu.gz")))


def brackets(data: Path, name: str, split: str) -> list[Parse]:
    return [from_penn(line) for line in _lines(data / "treebanks" / name / f"{split}.ptb.gz")]


def gold_training(data: Path) -> list[Parse]:
    """EWT, and GUM with its brackets."""
    ewt = [parse for _, parse in dependencies(data, "ewt", "train")]
    gum = zip(dependencies(data, "gum", "train"), brackets(data, "gum", "train"), strict=True)
    return ewt + [replace(parse, phrases=tree.phrases) for (_, parse), tree in gum]


def masc(data: Path, *, held_out: bool) -> list[Parse]:
    """MASC has no splits, so every fifth document is held out."""
    trees = brackets(data, "masc", "all")
    chosen = []
    for number, row in enumerate((data / "treebanks/masc/documents.tsv").read_text().splitlines()[1:], 1):
        first, count = map(int, row.split("\t")[1:])
        if (number % MASC_HELD_OUT_EVERY == 0) == held_out:
            chosen += trees[first - 1 : first - 1 + count]
    return [tree for tree in chosen if tree.words]


def nli_trees(data: Path, pattern: str) -> list[Parse]:
    """The tree of each distinct sentence in the SNLI or MultiNLI file that matches `pattern`."""
    rows = [json.loads(line) for line in _lines(min(data.glob(pattern), default=data / pattern))]
    trees = {
        row[side]: row[f"{side}_parse"] for row in rows for side in ("sentence1", "sentence2") if f"{side}_parse" in row
    }
    return [from_penn(tree) for tree in trees.values()]


def fitting_a_row(parses: Iterable[Parse]) -> list[Parse]:
    return [parse for parse in parses if 0 < len(parse.words) <= ROW]


def evaluation_sentences(data: Path) -> set[str]:
    """The keys of all dev and test sentences of the pair sets and the treebanks."""
    splits = [load_dataset(name, data).splits for name in SOURCES]
    texts = [side.text for of_set in splits for pair in of_set["dev"] + of_set["test"] for side in (pair.a, pair.b)]
    parses = masc(data, held_out=True) + brackets(data, "craft", "test")
    for pattern in ("snli/*_dev.jsonl*", "snli/*_test.jsonl*", "mnli/*_dev_matched*", "mnli/*_dev_mismatched*"):
        parses += nli_trees(data, pattern)
    parses += [parse for split in ("dev", "test") for _, parse in dependencies(data, "ewt", split)]
    return {sentence_key(text) for text in texts + [" ".join(parse.words) for parse in parses]}


def _hyphens_split(parse: Parse) -> Parse:
    """The NLI trees keep "well-known" as one word, where the tokenizer makes three."""
    parts = [tokenize(word) if "-" in word[1:-1] else (word,) for word in parse.words]
    offsets = [sum(map(len, parts[:index])) for index in range(len(parts) + 1)]
    return Parse(
        words=tuple(word for part in parts for word in part),
        phrases=tuple(Phrase(label, offsets[start], offsets[end]) for label, start, end in parse.phrases),
    )


def extra_training(data: Path) -> tuple[list[Parse], list[Parse]]:
    """The sentences for the teacher to label, and those that train the brackets alone."""
    reserved, rng = evaluation_sentences(data), random.Random(0)

    def usable(parses: Iterable[Parse]) -> list[Parse]:
        kept = [parse for parse in fitting_a_row(parses) if sentence_key(" ".join(parse.words)) not in reserved]
        return rng.sample(kept, len(kept))

    snli, mnli = (
        usable(_hyphens_split(tree) if rng.random() < 0.6 else tree for tree in nli_trees(data, pattern))
        for pattern in ("snli/*_train*.jsonl*", "mnli/*_train*.jsonl*")
    )
    # ATIS brings lower-case requests. Its own arcs follow other conventions than EWT's, so only its words are used.
    atis = usable(replace(parse, heads=()) for _, parse in dependencies(data, "atis", "train"))
    masc_trees = usable(masc(data, held_out=False))
    craft = usable(brackets(data, "craft", "train"))
    return snli[:LABELLED_SNLI] + mnli + masc_trees + atis[:LABELLED_ATIS], snli[LABELLED_SNLI:] + craft[:CRAFT_TREES]
