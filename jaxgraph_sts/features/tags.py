"""Vectors for the tags that edges carry, from word2vec over tag sequences."""

from collections.abc import Iterable

import numpy as np
from jaxtyping import Float

from jaxgraph_sts.features.word2vec import import_gensim
from jaxgraph_sts.syntax.arrays import ParseArrays
from jaxgraph_sts.syntax.labels import PENN_TAGS, PHRASE_LABELS

EDGE_TAGS = PHRASE_LABELS + PENN_TAGS
FIRST_PENN_TAG = len(PHRASE_LABELS)


def tag_sequence(parse: ParseArrays) -> list[str]:
    """The tree's phrase labels and Penn tags in the order of its brackets: S NP DT NN VP VBZ."""
    spans = zip(parse.span_starts.tolist(), parse.span_ends.tolist(), parse.span_labels.tolist(), strict=True)
    nodes = [(start, -end, [PHRASE_LABELS[label] for label in chain if label]) for start, end, chain in spans]
    nodes += [(word, 0, [PENN_TAGS[tag]]) for word, tag in enumerate(parse.penn_tags.tolist())]
    return [tag for _, _, tags in sorted(nodes) for tag in tags]


def tag_vectors(parses: Iterable[ParseArrays], width: int) -> Float[np.ndarray, "tags width"]:
    """A row for each of `EDGE_TAGS`, of about unit size in each column. A tag that never occurs gets zeros."""
    models = import_gensim("models", "train another --variant than ws, cp or npvp, whose tag vectors come from it")
    sequences = [tag_sequence(parse) for parse in parses]
    # One worker, or the result would change from run to run.
    vectors = models.Word2Vec(sequences, vector_size=width, window=3, min_count=1, sample=0, sg=1, workers=1, seed=0).wv
    table = np.stack([vectors[tag] if tag in vectors else np.zeros(width, np.float32) for tag in EDGE_TAGS])
    return table / vectors.vectors.std()
