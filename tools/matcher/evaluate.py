"""Measures a matcher on the test splits: python -m tools.matcher.evaluate --model fast --data-dir DATA"""

import argparse
import json
import random
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float
from scipy.special import logit

from jaxgraph_sts import Matcher
from jaxgraph_sts.tasks import HIGHEST
from tools.matcher.corpus import Corpus, figure, full_corpus, task_of

Figures = Iterator[tuple[str, float]]
_EXPLAINED = 200


def score_changes(matcher: Matcher, pairs: Sequence[tuple[str, str]], task: str) -> Float[np.ndarray, "pairs 2"]:
    """How far the score moves when the top difference is undone, and when a word of B gives way to any word of A."""
    rng, variants = random.Random(0), []
    for a, b in pairs:
        explanation = matcher.explain(a, b, task=task)
        words = list(explanation.b.words)
        words[rng.randrange(len(words))] = rng.choice(explanation.a.words)
        undone = explanation.differences[0].undone if explanation.differences else b
        variants += [(a, b), (a, undone), (a, " ".join(words))]
    scores = matcher.predict(variants, task=task).reshape(-1, 3)
    return np.abs(scores[:, 1:] - scores[:, :1])


def uncovered_changes(matcher: Matcher, pairs: Sequence[tuple[str, str]]) -> Float[np.ndarray, "explained 2"]:
    """How the log-odds of "equivalent" move when the costliest word is dropped, and when any word of its text is."""
    rng, variants = random.Random(0), []
    for a, b in pairs:
        if (found := matcher.explain(a, b, task="equivalent")).uncovered:
            top = found.uncovered[0]
            own, other = (found.a.words, found.b.words)[:: 1 if top.side == "a" else -1]
            for place in (len(own), top.index, rng.randrange(len(own))):
                variants.append((" ".join(own[:place] + own[place + 1 :]), " ".join(other)))
    odds = logit(matcher.predict(variants, task="equivalent").clip(1e-30, HIGHEST)).reshape(-1, 3)
    return odds[:, 1:] - odds[:, :1]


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
