"""The matcher as semhash's encoder, and as the reranker after a sentence-transformers search."""

from argparse import Namespace

import numpy as np

from tools.benchmark.transformer_peers import MINILM
from tools.matcher.corpus import WRITTEN_DEV, written_examples
from tools.revisions import revision_of
from tools.workflows.texts import Figures


def with_other_libraries(options: Namespace) -> Figures:
    from semhash import SemHash
    from sentence_transformers import SentenceTransformer, util

    from jaxgraph_sts import Matcher

    matcher, pairs = Matcher.from_pretrained(options.model), written_examples(WRITTEN_DEV)
    queries = [pair.a for pair in pairs[::10]]
    corpus = [pair.b for place, pair in enumerate(pairs) if place % 10 < 4]  # For each, two duplicates and two others.
    kept = SemHash.from_records(corpus, model=matcher).self_deduplicate(threshold=0.9).selected
    yield {"semhash's rows": len(corpus), "kept": len(kept)}

    model = SentenceTransformer(MINILM, revision=revision_of(MINILM))
    found = util.semantic_search(model.encode(queries), model.encode(corpus), top_k=10)
    searched = np.array([[hit["corpus_id"] for hit in hits] for hits in found])
    reranked = [
        rows[matcher.rank(query, [corpus[row] for row in rows], top_k=1, task="duplicate")[0]["corpus_id"]]
        for query, rows in zip(queries, searched, strict=True)
    ]
    right = [np.mean(np.array(best) // 2 == 2 * np.arange(len(queries))) for best in (searched[:, 0], reranked)]
    yield {"queries": len(queries), "a duplicate is first after the search": right[0], "after reranking": right[1]}
