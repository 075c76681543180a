"""`deduplicate`: its precision and recall."""

import random
from argparse import Namespace

import numpy as np
from sklearn.metrics import precision_recall_curve, precision_recall_fscore_support

from tools.peers import Int8MiniLm
from tools.workflows.texts import Figures, many_texts, unseen_quora

_DISTRACTORS = 30_000


def quality(options: Namespace) -> Figures:
    """A labelled pair counts as found when its two questions share a group."""
    from jaxgraph_sts import Matcher, deduplicate
    from jaxgraph_sts.search.duplicates import candidate_rows
    from jaxgraph_sts.search.stripped_texts import StrippedTexts

    pairs, matcher = unseen_quora(options.data_dir, options.split), Matcher.from_pretrained(options.model)
    questions = list(dict.fromkeys(text for pair in pairs for text in pair[:2]))
    texts = questions + many_texts(options.data_dir, _DISTRACTORS)
    random.Random(0).shuffle(texts)
    places, gold = {text: place for place, text in enumerate(texts)}, np.array([pair[2] for pair in pairs])
    rows = np.array([[places[a], places[b]] for a, b, _ in pairs])
    engine = matcher.engine
    (collection := StrippedTexts(matcher)).add(enumerate(texts))
    firsts, _, (candidates, _) = candidate_rows(engine, texts, collection)
    early, late = np.sort(firsts[rows], axis=1).T
    found = (candidates[late] == early[:, None]).any(1) | (early == late)
    yield {
        "pairs": len(pairs),
        "duplicates": int(gold.sum()),
        "rows": len(texts),
        "candidate recall": found[gold].mean(),
    }

    def judged(name: str, accepted: np.ndarray) -> dict:
        figures = precision_recall_fscore_support(gold, accepted, average="binary")
        return {"system": name, **dict(zip(("precision", "recall", "f1"), figures, strict=False))}

    for name, threshold in (("deduplicate", None), (f"deduplicate from {matcher.threshold}", matcher.threshold)):
        yield judged(name, np.equal(*deduplicate(texts, matcher, threshold).groups[rows.T]))
    yield judged(
        "the matcher on each pair",
        matcher.predict([x[:2] for x in pairs], task=matcher.default_task) >= matcher.threshold,
    )
    cosines = Int8MiniLm().predict([pair[:2] for pair in pairs])
    precision, recall, cuts = precision_recall_curve(gold, cosines)
    best = cuts[np.argmax((precision * recall / np.maximum(precision + recall, 1e-9))[:-1])]
    yield judged(f"MiniLM on each pair, at its best threshold of {best:.2f}", cosines >= best)
