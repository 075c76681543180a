"""Measures the bundled parser: python -m tools.parser.evaluate --data-dir DATA"""

import argparse
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

from jaxgraph_sts.nn.backend import Params
from jaxgraph_sts.syntax.parse import Parse
from jaxgraph_sts.syntax.parser import BUNDLED, Parser
from jaxgraph_sts.text.tokenizer import tokenize
from tools.parser import treebanks

_EVALB_PUNCTUATION = {",", ":", "``", "''", "."}


def _f1(gold: Counter, predicted: Counter) -> float:
    return 200 * (gold & predicted).total() / (gold.total() + predicted.total())


def _word_facts(parses: Sequence[Parse]) -> dict[str, Counter]:
    """A word is known by its characters' offsets, so that two tokenisations of one text compare."""
    facts: dict[str, Counter] = {name: Counter() for name in ("words", "upos", "uas", "las")}
    for number, parse in enumerate(parses):
        ends = list(accumulate(len("".join(word.split())) for word in parse.words))
        spans = [None, *((number, start, end) for start, end in zip([0, *ends], ends, strict=False))]
        for index, span in enumerate(spans[1:]):
            head = spans[parse.heads[index]]
            facts["words"][span] += 1
            facts["upos"][span, parse.tags[index]] += 1
            facts["uas"][span, head] += 1
            facts["las"][span, head, parse.relations[index].partition(":")[0]] += 1
    return facts


def attachment_scores(gold: Sequence[Parse], predicted: Sequence[Parse]) -> dict[str, float]:
    """As in CoNLL 2018: F1 over words, or accuracy on gold tokens. Punctuation counts, and relation subtypes do not."""
    expected, found = _word_facts(gold), _word_facts(predicted)
    return {name: round(_f1(expected[name], found[name]), 2) for name in expected}


def bracket_f1(gold: Sequence[Parse], predicted: Sequence[Parse]) -> float:
    """As in evalb: labelled brackets, with no ROOT, no tags and no gold punctuation, and with PRT equal to ADVP."""
    expected: Counter = Counter()
    found: Counter = Counter()
    for number, (truth, guess) in enumerate(zip(gold, predicted, strict=True)):
        kept_before = [0, *accumulate(tag not in _EVALB_PUNCTUATION for tag in truth.penn_tags)]
        for brackets, parse in ((expected, truth), (found, guess)):
            for label, start, end in parse.phrases:
                if kept_before[start] < kept_before[end]:
                    brackets[number, "ADVP" if label == "PRT" else label, kept_before[start], kept_before[end]] += 1
    return round(_f1(expected, found), 2)


def multiply_adds_per_word(network: Params, sentence_length: int = 20) -> int:
    """Every matrix meets each word once, the bracket labeller meets two spans a word, and pairs of words are scored."""
    weights, config = network.arrays, network.config
    matrices = sum(value.size for name, value in weights.items() if name.endswith(".kernel"))
    pairs = 2 * sentence_length * (config.layers * config.width + config.link_width)
    return matrices + weights["brackets.label.kernel"].size + pairs


def _as_typed(parse: Parse) -> Parse:
    """In lower case, and without a final mark."""
    count = len(parse.words)
    end = count - (parse.words[-1] in (".", "?", "!") and count not in (1, *parse.heads))
    layers = {name: getattr(parse, name)[:end] for name in ("tags", "penn_tags", "heads", "relations")}
    return replace(parse, words=tuple(word.lower() for word in parse.words[:end]), **layers)


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--data-dir", type=Path, required=True)
    data, parser = arguments.parse_args().data_dir, Parser.load(BUNDLED)

    def show(name: str, figures: dict[str, float]) -> None:
        print(json.dumps({"set": name} | figures), flush=True)

    ewt = treebanks.dependencies(data, "ewt", "test")
    for name, part in {"EWT test": ewt, "EWT test questions": [row for row in ewt if "?" in row[1].words[-1]]}.items():
        gold = [parse for _, parse in part]
        typed = [_as_typed(parse) for parse in gold]
        for form, expected, found in (
            ("gold tokens", gold, parser.parse_words([parse.words for parse in gold])),
            ("raw text", gold, parser.parse_words([tokenize(text) for text, _ in part])),
            ("gold tokens, lower case, no final mark", typed, parser.parse_words([parse.words for parse in typed])),
        ):
            show(f"{name}, {form}", {"sentences": len(gold)} | attachment_scores(expected, found))

    for name, trees in {
        "SNLI dev": treebanks.nli_trees(data, "snli/*_dev.jsonl*"),
        "CRAFT test": treebanks.brackets(data, "craft", "test"),
        "MASC, held out": treebanks.masc(data, held_out=True),
    }.items():
        found = parser.parse_words([tree.words for tree in trees])
        show(name, {"sentences": len(trees), "f1": bracket_f1(trees, found)})
    show("a sentence of 20 words", {"multiply-adds a word": multiply_adds_per_word(parser.params)})


if __name__ == "__main__":
    main()
