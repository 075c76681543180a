"""BERT's word vectors for the teacher, kept on disk in parts so that a stopped run continues."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float
from tqdm import tqdm

from jaxgraph_sts.features.encoder import Encoder
from jaxgraph_sts.features.spec import BERT_BASE, EncoderSpec
from jaxgraph_sts.io.storage import atomic_write
from jaxgraph_sts.syntax.parse import Parse

# BERT's middle layers hold most of its syntax, at half its cost.
TEACHER_ENCODER = EncoderSpec(BERT_BASE, layers=6)
PART = 3000


def bert_vectors(parses: Sequence[Parse], work: Path) -> list[Float[np.ndarray, "_ width"]]:
    encoder = Encoder(TEACHER_ENCODER)
    order = sorted(range(len(parses)), key=lambda index: len(parses[index].words))
    vectors = {}
    for start in tqdm(range(0, len(order), PART), desc="BERT", mininterval=10):
        members = order[start : start + PART]
        sentences = [parses[index].words for index in members]
        path = work / f"bert-{hashlib.sha256(repr(sentences).encode()).hexdigest()[:16]}.npy"
        if not path.exists():
            with atomic_write(path) as partial:
                np.save(partial, np.concatenate(encoder.word_vectors(sentences), dtype=np.float16))
        ends = np.cumsum([len(words) for words in sentences])
        vectors.update(zip(members, np.split(np.load(path), ends[:-1]), strict=True))
    return [vectors[index] for index in range(len(parses))]
