"""Measures the bundled parser: python -m tools.parser.evaluate --data-dir DATA"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

from jaxgraph_sts.nn.backend import Params
from jaxgraph_sts.syntax.parse import Parse
from jaxgraph_sts.syntax.parser import BUNDLED, Parser
from jaxgraph_sts.text.tokenizer import tokenize
from tools.parser import treebanks
from tools.parser.scoring import attachment_scores, bracket_f1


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
