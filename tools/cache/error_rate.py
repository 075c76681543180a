"""How wrong answers and hits go with the number of labels, under `max_error`."""

import random
from collections import defaultdict
from pathlib import Path

import numpy as np

from jaxgraph_sts import Index
from tools.matcher.broad import answer_rows

STREAMS = ("streams/comqa", "more/overnight")
_LABELS, _SEEDS, _MOST_ASKED = (0, 100, 200, 400, 700, 1000), 10, 4000
_MAX_ERRORS = (0.03, 0.08)


def long_stream(data: Path, name: str, seed: int) -> tuple[list[dict], list[dict]]:
    """Three fifths of the groups store one text. The other texts are asked, in a random order."""
    rng, groups, stored, asked = random.Random(seed), defaultdict(list), [], []
    for row in answer_rows(data, name, "dev"):
        groups[row["group"]].append(row)
    for group in groups.values():
        rng.shuffle(group)
        kept = int(rng.random() < 0.6)
        stored, asked = stored + group[:kept], asked + group[kept:]
    rng.shuffle(asked)
    return stored, asked[:_MOST_ASKED]


def is_right(query: dict, stored: dict) -> bool:
    return query["group"] == stored["group"] or bool(query.get("answer")) and query["answer"] == stored["answer"]


def _curves(stored: list[dict], asked: list[dict]) -> np.ndarray:
    """For each `max_error` and number of labels: wrong answers, right ones, and those of the best fixed threshold.

    The stream's first queries have their best match labelled, whatever its score. The figures are those of the rest.
    """
    (index := Index(max_error=_MAX_ERRORS[0])).add([row["text"] for row in stored])
    matches = zip(asked, index.lookup_many([row["text"] for row in asked], threshold=0), strict=True)
    found = [(query["text"], hit, is_right(query, stored[hit.id])) for query, hit in matches if hit]
    scores, right = map(np.array, zip(*((hit.score, x) for _, hit, x in found[_LABELS[-1] :]), strict=True))
    curves, ranked = np.zeros((len(_MAX_ERRORS), len(_LABELS), 3)), right[np.argsort(-scores)]
    for place, (start, end) in enumerate(zip((0, *_LABELS), _LABELS, strict=False)):
        for query, hit, correct in found[start:end]:
            index.feedback(query, hit, correct=correct)
        for curve, max_error in zip(curves, _MAX_ERRORS, strict=True):
            index._max_error = max_error
            served = scores >= index.stats().threshold
            within = np.cumsum(~ranked) <= max_error * (1 + np.arange(len(ranked)))
            curve[place] = (served & ~right).sum(), (served & right).sum(), np.cumsum(ranked)[within].max(initial=0)
    return curves


def against_labels(data: Path, plot: Path) -> dict[str, dict]:
    from matplotlib.figure import Figure

    figure, figures = Figure(figsize=(8, 3), layout="constrained"), {}
    errors, hits = figure.subplots(1, 2)
    for name in STREAMS:
        by_seed = np.array([_curves(*long_stream(data, name, seed)) for seed in range(_SEEDS)])
        for max_error, runs in zip(_MAX_ERRORS, by_seed.swapaxes(0, 1), strict=True):
            wrong, right, best = runs.sum(0).T
            label = f"{name.partition('/')[2]}, max_error={max_error}"
            share = 100 * wrong / np.maximum(wrong + right, 1)
            errors.plot(_LABELS, share, marker=".", label=label)
            hits.plot(_LABELS, right / _SEEDS, marker=".")
            figures[label] = {
                "wrong, %": f"{share[0]:.1f} at first, then {share[-1]:.1f}",
                "by seed: wrong, right, the best fixed threshold's right": str(runs[:, -1].astype(int).tolist()),
                "share of the best": round(right[-1] / max(best[-1], 1), 2),
            }
    errors.set(xlabel="labels", ylabel="wrong answers, %", yscale="symlog", ylim=(0, 100), yticks=[0, 1, 3, 8, 30, 100])
    errors.set_yticklabels(errors.get_yticks())
    hits.set(xlabel="labels", ylabel="right answers")
    errors.legend(fontsize="x-small")
    figure.savefig(plot, dpi=110)
    return figures
