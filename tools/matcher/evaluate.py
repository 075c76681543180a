"""Measures a matcher on the test splits: python -m tools.matcher.evaluate --model fast --data-dir DATA"""

import argparse
import json
import random
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from scipy.stats import pearsonr, spearmanr

from jaxgraph_sts import Matcher, parse
from tools.matcher import generation
from tools.matcher.corpus import CASE_SETS, Corpus, full_corpus
from tools.matcher.examples import Example
from tools.matcher.faithfulness import score_changes, uncovered_changes
from tools.matcher.scoring import calibration_error, figure, recall_at_10, task_of
from tools.matcher.wordnet import Lexicon

Figures = Iterator[tuple[str, float]]
_EXPLAINED = 200


def _texts(pairs: Sequence[Example]) -> list[tuple[str, str]]:
    return [(pair.a, pair.b) for pair in pairs]


def on_set(matcher: Matcher, name: str, pairs: Sequence[Example], *, by_kind: bool = False) -> Figures:
    scores = matcher.predict(_texts(pairs), task=task_of(pairs))
    yield name, figure(pairs, scores, matcher.threshold)
    if task_of(pairs) == "duplicate":
        yield f"{name}, calibration error", calibration_error(np.array([pair.duplicate for pair in pairs]), scores)
    for kind in sorted({pair.kind for pair in pairs}) if by_kind else ():
        of_kind = [index for index, pair in enumerate(pairs) if pair.kind == kind]
        yield (
            f"{name}, {kind} ({len(of_kind)})",
            figure([pairs[index] for index in of_kind], scores[of_kind], matcher.threshold),
        )


def on_tests(matcher: Matcher, corpus: Corpus) -> Figures:
    for name, pairs in corpus.test.items():
        yield from on_set(matcher, name, pairs, by_kind=name in CASE_SETS)
    questions = list(dict.fromkeys(text for pair in _texts(corpus.test["qqp"]) for text in pair))
    yield (
        "qqp, recall@10",
        recall_at_10(corpus.test["qqp"], dict(zip(questions, matcher.encode(questions), strict=True))),
    )


def on_lee_documents(matcher: Matcher) -> Figures:
    """Fifty news items, with people's ratings of every two (Lee, Pincombe and Welsh 2005)."""
    from gensim.test.utils import datapath

    documents = Path(datapath("lee.cor")).read_text(encoding="latin-1").splitlines()
    rows, columns = np.triu_indices(len(documents), 1)
    gold = np.loadtxt(datapath("similarities0-1.txt"))[rows, columns]
    scores = matcher.predict([(documents[row], documents[column]) for row, column in zip(rows, columns, strict=True)])
    vectors = matcher.encode(documents)
    yield "lee, pearson", pearsonr(scores, gold).statistic
    yield "lee, spearman", spearmanr(scores, gold).statistic
    yield "lee, pearson by encode", pearsonr((vectors @ vectors.T)[rows, columns], gold).statistic


def on_unseen_kinds(matcher: Matcher, corpus: Corpus) -> Figures:
    """Generated pairs from kinds of text that the generator never edits for training: headlines and forum posts."""
    texts = [pair.a for pair in corpus.test["stsb"][625:] if len(pair.a.split()) <= 24]
    parses, rng = parse(dict.fromkeys(texts)), random.Random(0)
    lexicon = Lexicon(parses)
    pairs = [made for tree in parses for made in generation.from_sentence(tree, "stsb", lexicon, rng)]
    yield from on_set(matcher, f"edited news ({len(pairs)})", pairs)


def on_explanations(matcher: Matcher, corpus: Corpus) -> Figures:
    for name, task in (("paws", "equivalent"), ("paws", "duplicate"), ("qqp", "equivalent"), ("stsb", "similarity")):
        pairs = [pair for pair in corpus.test[name] if not pair.duplicate]
        sample = random.Random(0).sample(pairs, _EXPLAINED)
        top, chance = score_changes(matcher, _texts(sample), task).T
        yield f"{name}, {task}, change when the top difference is undone", top.mean()
        yield f"{name}, {task}, change after a random edit", chance.mean()
        if task == "equivalent":
            # Figures are printed times 100.
            costliest, any_word = uncovered_changes(matcher, _texts(sample)).T
            yield f"{name}, gain in log-odds without the costliest word", costliest.mean() / 100
            yield f"{name}, the same without a random word of that text", any_word.mean() / 100
        yield f"{name}, {task}, share of pairs where the first is larger", (top > chance).mean()


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--model", default="fast", help="a bundled model's name, or a folder")
    arguments.add_argument("--data-dir", type=Path, required=True)
    arguments.add_argument("--cases", type=Path, help="more test pairs: kind, duplicate, sentence1, sentence2")
    arguments.add_argument("--all", action="store_true", help="also documents, edited news and explanations")
    options = arguments.parse_args()
    matcher, corpus = Matcher.from_pretrained(options.model), full_corpus(options.data_dir, options.cases)
    more = on_lee_documents(matcher), on_unseen_kinds(matcher, corpus), on_explanations(matcher, corpus)
    for figures in (on_tests(matcher, corpus), *(more if options.all else ())):
        for name, value in figures:
            print(json.dumps({name: round(100 * float(value), 2)}), flush=True)


if __name__ == "__main__":
    main()
