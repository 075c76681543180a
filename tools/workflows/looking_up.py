"""`Index.lookup`: its hits and false hits beside MiniLM's."""

from argparse import Namespace

import numpy as np

from tools.matcher.corpus import CHALLENGE, WRITTEN_DEV, read_cases, written_examples
from tools.peers import Int8MiniLm
from tools.workflows.texts import Figures, Labelled, unseen_quora

_QUORA_PAIRS = 3000


def _with_one_answer(pairs: Labelled) -> Labelled:
    """Each first text is stored and each second one asked. No text is in two pairs, so a label settles its query."""
    seen, kept = set[str](), []
    for pair in pairs:
        if seen.isdisjoint(pair[:2]):
            kept.append(pair)
            seen.update(pair[:2])
    return kept


def _rates(name: str, pairs: Labelled, model: str) -> Figures:
    from jaxgraph_sts import Index, Matcher

    stored, queries, labels = zip(*pairs, strict=True)
    (index := Index(Matcher.from_pretrained(model))).add(stored)
    found = np.array([hit.id if (hit := index.lookup(query)) else -1 for query in queries])
    gold, partners, peer = np.array(labels), np.arange(len(pairs)), Int8MiniLm()
    hits, cosines = int((found == partners)[gold].sum()), peer.encode(queries) @ peer.encode(stored).T
    right = np.sort(cosines.max(1)[gold & (cosines.argmax(1) == partners)])[::-1]
    cut = right[min(hits, len(right)) - 1]
    yield {
        "set": name,
        "queries with a match": int(gold.sum()),
        "without": int((~gold).sum()),
        "hit rate": hits / gold.sum(),
        "false hits": (found >= 0)[~gold].mean(),
        "MiniLM's hit rate": (right >= cut).sum() / gold.sum(),
        "MiniLM's false hits": (cosines.max(1) >= cut)[~gold].mean(),
    }


def quality(options: Namespace) -> Figures:
    """MiniLM gets the threshold that gives it our hit rate."""
    quora = _with_one_answer(unseen_quora(options.data_dir, options.split))[:_QUORA_PAIRS]
    yield from _rates("Quora", quora, options.model)
    if options.split == "test":
        written = read_cases(CHALLENGE, ("text_a", "text_b"))
    else:  # One pair of each group of ten, a duplicate and a look-alike in turn.
        groups = written_examples(WRITTEN_DEV)
        written = [groups[start + start // 10 % 4] for start in range(0, len(groups), 10)]
    yield from _rates("look-alikes", _with_one_answer([(x.a, x.b, bool(x.duplicate)) for x in written]), options.model)
