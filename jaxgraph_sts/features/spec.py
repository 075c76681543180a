"""The names of the frozen word vectors that a model can read."""

from dataclasses import dataclass, replace
from typing import Literal

from jaxgraph_sts.errors import InputError

GOOGLE_NEWS = "word2vec-google-news-300"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MINILM_L12 = "sentence-transformers/all-MiniLM-L12-v2"
BERT_BASE = "google-bert/bert-base-uncased"
DEBERTA = "cross-encoder/nli-deberta-v3-base"

REVISIONS = {
    MINILM: "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    MINILM_L12: "a50ef00143b4d5391434df20ae11632588ac25be",
    BERT_BASE: "86b5e0934494bd15c9632b12f734a8a67f723594",
    DEBERTA: "6c749ce3425cd33b46d187e45b92bbf96ee12ec7",
}
"""The commit on the hub of each model that we name. A saved matcher refuses other weights than it was trained with."""


@dataclass(frozen=True)
class EncoderSpec:
    """Which frozen word vectors to use."""

    model: str
    """A hub name or a folder. For word2vec, a name that gensim knows or a file."""
    layers: int | None = None
    """How many layers to run: all by default, and 0 for the word-piece table alone."""
    kind: Literal["bert", "word2vec"] = "bert"


ENCODERS = {
    "minilm": EncoderSpec(MINILM),
    "bert": EncoderSpec(BERT_BASE),
    "static": EncoderSpec(MINILM, layers=0),
    "word2vec": EncoderSpec(GOOGLE_NEWS, kind="word2vec"),
}


def encoder_spec(features: str, model: str = "") -> EncoderSpec:
    """What the flag --features names, with --encoder in place of its model if that is given."""
    if features not in ENCODERS:
        raise InputError(f"the features must be one of {', '.join(ENCODERS)}, not {features!r}")
    return replace(ENCODERS[features], model=model or ENCODERS[features].model)
