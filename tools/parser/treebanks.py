"""Reads the treebanks and the trees in the NLI sets, from a data folder."""

import json
from dataclasses import replace
from pathlib import Path

from jaxgraph_sts.io.files import read_lines
from jaxgraph_sts.syntax.conllu import read_conllu
from jaxgraph_sts.syntax.parse import Parse
from jaxgraph_sts.syntax.penn import from_penn

MASC_HELD_OUT_EVERY = 5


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
