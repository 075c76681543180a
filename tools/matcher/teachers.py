"""Sentence vectors and similarity labels from stronger models. Finished chunks are kept, so a stop loses little."""

import hashlib
import json
import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float
from tqdm import tqdm

from jaxgraph_sts.storage import replacing
from tools.matcher.examples import Example
from tools.matcher.leaks import word_set

EMBEDDER = "sentence-transformers/all-MiniLM-L12-v2"
CROSS_ENCODER = "cross-encoder/stsb-distilroberta-base"
# For each source: sentences to embed, its own pairs to label, and neighbours to mine and label.
QUOTAS = {
    "stsb": (9_000, 0, 14_000),
    "stsb-microsoft": (3_000, 0, 2_000),
    "snli": (11_000, 6_000, 5_000),
    "mnli": (3_500, 1_500, 500),
    "qqp": (4_000, 1_500, 700),
}
# The teachers miss swapped roles, so they judge no pair whose words are this much alike.
_MOST_OVERLAP = 0.75
_CHUNK = 4096


@cache
def _model(name: str) -> Any:
    """In 8 bits, which is quicker on every CPU."""
    import torch
    from sentence_transformers import CrossEncoder, SentenceTransformer
    from torch.ao.quantization import per_channel_dynamic_qconfig, quantize_dynamic

    model = (CrossEncoder if name == CROSS_ENCODER else SentenceTransformer)(name, device="cpu")
    return quantize_dynamic(model, {torch.nn.Linear: per_channel_dynamic_qconfig}, inplace=True)


def _in_chunks(name: str, items: Sequence, compute: Callable[[list], np.ndarray], work: Path) -> np.ndarray:
    (work / "teachers").mkdir(parents=True, exist_ok=True)
    parts = []
    for start in tqdm(range(0, len(items), _CHUNK), desc=name, mininterval=30):
        chunk = list(items[start : start + _CHUNK])
        path = work / "teachers" / f"{hashlib.sha256(json.dumps([name, chunk]).encode()).hexdigest()[:24]}.npy"
        if not path.exists():
            with replacing(path) as partial:
                np.save(partial, compute(chunk).astype(np.float16))
        parts.append(np.load(path))
    return np.concatenate(parts, dtype=np.float32)


def embed(texts: Sequence[str], work: Path) -> Float[np.ndarray, "texts width"]:
    def compute(chunk: list[str]) -> np.ndarray:
        return _model(EMBEDDER).encode(chunk, batch_size=64, normalize_embeddings=True, show_progress_bar=False)

    return _in_chunks(EMBEDDER, texts, compute, work)


def quick_embed(texts: Sequence[str], work: Path) -> Float[np.ndarray, "texts width"]:
    """The table needs many sentences more than it needs a strong teacher."""
    from tools.peers import Int8MiniLm

    return _in_chunks(Int8MiniLm.NAME, texts, Int8MiniLm().encode, work)


def _cross_scores(pairs: Sequence[Example], work: Path) -> Float[np.ndarray, " pairs"]:
    def compute(chunk: list[tuple[str, str]]) -> np.ndarray:
        return _model(CROSS_ENCODER).predict(chunk, batch_size=32, show_progress_bar=False)

    return _in_chunks(CROSS_ENCODER, [(pair.a, pair.b) for pair in pairs], compute, work)


def teachers_may_judge(pair: Example) -> bool:
    a, b = word_set(pair.a), word_set(pair.b)
    return len(a & b) < _MOST_OVERLAP * len(a | b)


def _mined(texts: list[str], vectors: np.ndarray, source: str, count: int, rng: random.Random) -> list[Example]:
    """Sentences with one of their neighbours, the nearest ones most often."""
    found = {}
    for start in range(0, min(count, len(texts)), 1024):
        cosines = vectors[start : start + 1024] @ vectors.T
        for index, row in enumerate(cosines, start):
            nearest = np.argpartition(-row, 40)[:40]
            nearest = nearest[np.argsort(-row[nearest])]
            for rank in rng.choices((1, 2, 3, 5, 10, 39), (8, 4, 2, 1, 1, 1), k=4):
                found[frozenset((index, nearest[rank]))] = Example(texts[index], texts[nearest[rank]], source, "mined")
    pairs = list(filter(teachers_may_judge, found.values()))
    return rng.sample(pairs, min(count, len(pairs)))


def distilled(train: Sequence[Example], source: str, work: Path) -> list[Example]:
    """Pairs of one source's sentences, with the teachers' similarity."""
    sentences, own, mined = QUOTAS[source]
    rng = random.Random(source)
    pairs = [pair for pair in train if pair.source == source]
    rng.shuffle(pairs)
    texts = list(dict.fromkeys(text for pair in pairs for text in (pair.a, pair.b) if len(text) < 250))[:sentences]
    vectors = dict(zip(texts, matrix := embed(texts, work), strict=True))
    chosen = [pair for pair in pairs if pair.a in vectors and pair.b in vectors and teachers_may_judge(pair)][:own]
    chosen += _mined(texts, matrix, source, mined, rng)
    cosines = np.array([vectors[pair.a] @ vectors[pair.b] for pair in chosen])
    # Unrelated sentences on one topic reach a cosine of about 0.25.
    blend = 0.65 * _cross_scores(chosen, work) + 0.35 * np.clip((cosines - 0.25) / 0.72, 0, 1)
    return [replace(pair, similarity=float(score)) for pair, score in zip(chosen, blend, strict=True)]
