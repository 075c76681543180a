"""Real questions and prompts, without labels, and the pairs of near neighbours among them."""

import random
from collections.abc import Callable, Sequence
from itertools import chain, compress
from pathlib import Path

import numpy as np
from jaxtyping import Float

from jaxgraph_sts.datasets.splits import sentence_key
from tools.matcher.broad import answer_rows, rows_of
from tools.matcher.groups import written_intents
from tools.matcher.leaks import LeakFilter

Encode = Callable[[Sequence[str]], Float[np.ndarray, "texts width"]]
# For each pool: its sets under `answers/` and under `broad/`, and how many of its pairs the teacher labels.
POOLS = {
    "search": (("nq_open",), ("unlabelled/nq_queries", "unlabelled/paralex_questions"), 5000),
    "squad": ((), ("unlabelled/squad_questions",), 2500),
    "forum": ((), ("unlabelled/stackexchange_titles",), 1500),
    "prompts": (("prompts_dolly", "prompts_oasst", "prompts_prism"), (), 3500),
    "commands": (("nl2bash",), (), 1000),
    "assistant": ((), ("hwu64/*", "snips/*"), 2500),
    "support": ((), ("nlupp/banking", "nlupp/hotels", "dstc11_intents/*"), 1500),
    "intents": ((), (), 2500),
}
_LONGEST_MINED = 20
_LEAST_COSINE = 0.75


def question_pools(data: Path, leaks: LeakFilter) -> dict[str, list[str]]:
    """The distinct texts of each of the `POOLS`."""
    pools = {}
    for name, (answers, broad, _) in POOLS.items():
        rows = chain(*(answer_rows(data, x) for x in answers), *(rows_of(data, x) for x in broad))
        texts = [row["text"] for row in rows] or [x for topic in written_intents() for group in topic for x in group]
        texts = [*{sentence_key(text): text for text in texts if len(text) < 2000}.values()]
        pools[name] = [*compress(texts, leaks.allows(texts))]
    return pools


def near_pairs(pools: dict[str, list[str]], encode: Encode) -> list[tuple[str, str]]:
    """Short texts with their nearest neighbour, in a random order."""
    rng, found = random.Random(0), []
    for name, pool in pools.items():
        texts = [text for text in pool if 3 <= len(text.split()) <= _LONGEST_MINED]
        vectors, pairs = encode(texts), set()
        for start in range(0, min(len(texts), 30_000), 1000):
            cosines = vectors[start : start + 1000] @ vectors.T
            np.fill_diagonal(cosines[:, start:], 0)
            near = np.flatnonzero(cosines.max(1) >= _LEAST_COSINE)
            nearest = zip((start + near).tolist(), cosines.argmax(1)[near].tolist(), strict=True)
            pairs |= {(min(pair), max(pair)) for pair in nearest}
        # The closest are the likeliest to be rewordings, of which there are too few.
        closest = sorted(sorted(pairs), key=lambda x: -float(vectors[x[0]] @ vectors[x[1]]) + 0.15 * rng.random())
        found += [(texts[a], texts[b]) for a, b in closest[: POOLS[name][2]]]
    return rng.sample(found, len(found))
