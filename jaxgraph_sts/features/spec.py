"""The names of the frozen word vectors that a model can read."""

from dataclasses import dataclass, replace
from typing import Literal

from jaxgraph_sts.errors import InputError

GOOGLE_NEWS = "word2vec-google-news-300"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"


BERT_BASE = "google-bert/bert-base-uncased"


@dataclass(frozen=True)
class EncoderSpec:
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
