"""What the parser trains on, beside the gold dependency treebanks."""

import random
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from jaxgraph_sts.datasets.catalog import SOURCES, load_dataset
from jaxgraph_sts.datasets.splits import sentence_key
from jaxgraph_sts.syntax.parse import Parse, Phrase
from jaxgraph_sts.text.tokenizer import tokenize
from tools.parser import treebanks
from tools.parser.batches import ROW

# BERT is the recipe's slowest step, so the teacher labels only a part of the larger sources.
LABELLED_SNLI = 20_000
LABELLED_ATIS = 1_500
CRAFT_TREES = 4_000


def fitting_a_row(parses: Iterable[Parse]) -> list[Parse]:
    return [parse for parse in parses if 0 < len(parse.words) <= ROW]


def evaluation_sentences(data: Path) -> set[str]:
    """The keys of all dev and test sentences of the pair sets and the treebanks."""
    splits = [load_dataset(name, data).splits for name in SOURCES]
    texts = [side.text for of_set in splits for pair in of_set["dev"] + of_set["test"] for side in (pair.a, pair.b)]
    parses = treebanks.masc(data, held_out=True) + treebanks.brackets(data, "craft", "test")
    for pattern in ("snli/*_dev.jsonl*", "snli/*_test.jsonl*", "mnli/*_dev_matched*", "mnli/*_dev_mismatched*"):
        parses += treebanks.nli_trees(data, pattern)
    parses += [parse for split in ("dev", "test") for _, parse in treebanks.dependencies(data, "ewt", split)]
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
        usable(_hyphens_split(tree) if rng.random() < 0.6 else tree for tree in treebanks.nli_trees(data, pattern))
        for pattern in ("snli/*_train*.jsonl*", "mnli/*_train*.jsonl*")
    )
    # ATIS brings lower-case requests. Its own arcs follow other conventions than EWT's, so only its words are used.
    atis = usable(replace(parse, heads=()) for _, parse in treebanks.dependencies(data, "atis", "train"))
    masc = usable(treebanks.masc(data, held_out=False))
    craft = usable(treebanks.brackets(data, "craft", "train"))
    return snli[:LABELLED_SNLI] + mnli + masc + atis[:LABELLED_ATIS], snli[LABELLED_SNLI:] + craft[:CRAFT_TREES]
