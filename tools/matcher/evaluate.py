"""Measures a matcher on the test splits: python -m tools.matcher.evaluate --model fast --data-dir DATA"""

import argparse
import json
import random
from collections.abc import Iterator
from pathlib import Path

from jaxgraph_sts import Matcher
from tools.matcher.corpus import Corpus, full_corpus
from tools.matcher.faithfulness import score_changes, uncovered_changes
from tools.matcher.scoring import figure, task_of

Figures = Iterator[tuple[str, float]]
_EXPLAINED = 200


def on_tests(matcher: Matcher, corpus: Corpus) -> Figures:
    for name, pairs in corpus.test.items():
        scores = matcher.predict([(pair.a, pair.b) for pair in pairs], task=task_of(pairs))
        yield name, figure(pairs, scores, matcher.threshold)


def on_explanations(matcher: Matcher, corpus: Corpus) -> Figures:
    for name, task in (("paws", "equivalent"), ("paws", "duplicate"), ("qqp", "equivalent"), ("stsb", "similarity")):
        pairs = [(pair.a, pair.b) for pair in corpus.test[name] if not pair.duplicate]
        sample = random.Random(0).sample(pairs, _EXPLAINED)
        top, chance = score_changes(matcher, sample, task).T
        yield f"{name}, {task}, change when the top difference is undone", top.mean()
        yield f"{name}, {task}, change after a random edit", chance.mean()
        if task == "equivalent":
            # Figures are printed times 100.
            costliest, any_word = uncovered_changes(matcher, sample).T
            yield f"{name}, gain in log-odds without the costliest word", costliest.mean() / 100
            yield f"{name}, the same without a random word of that text", any_word.mean() / 100
        yield f"{name}, {task}, share of pairs where the first is larger", (top > chance).mean()


def show(figures: Figures) -> None:
    for name, value in figures:
        print(json.dumps({name: round(100 * float(value), 2)}), flush=True)


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--model", default="fast", help="a bundled model's name, or a folder")
    arguments.add_argument("--data-dir", type=Path, required=True)
    arguments.add_argument("--all", action="store_true", help="also test whether explanations are faithful")
    options = arguments.parse_args()
    matcher, corpus = Matcher.from_pretrained(options.model), full_corpus(options.data_dir)
    show(on_tests(matcher, corpus))
    if options.all:
        show(on_explanations(matcher, corpus))


if __name__ == "__main__":
    main()
