"""Sentence vectors and similarity labels from stronger models. Finished chunks are kept, so a stop loses little."""

import hashlib
import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy.special import softmax
from tqdm import trange

from jaxgraph_sts.features.deberta import CrossEncoder as NliModel
from jaxgraph_sts.features.spec import DEBERTA
from jaxgraph_sts.io.storage import atomic_write
from tools.matcher.corpus import ENTAILMENT, Example
from tools.matcher.leaks import overlap
from tools.peers import Int8MiniLm
from tools.revisions import revision_of

CROSS_ENCODER = "cross-encoder/stsb-distilroberta-base"
# The teachers miss swapped roles, so they judge no pair whose words are this much alike.
_MOST_OVERLAP = 0.75
_CHUNK = 4096


def _chunk_path(folder: Path, chunk: Sequence, ending: str) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    return folder / f"{hashlib.sha256(json.dumps(chunk).encode()).hexdigest()[:24]}.{ending}"


class MiniLmVectors:
    """int8 MiniLM's vectors, each worked out once."""

    def __init__(self, work: Path) -> None:
        self._folder, self._vectors = work / "minilm", dict[str, np.ndarray]()
        for path in self._folder.glob("[!.]*.npz"):
            with np.load(path) as stored:
                self._vectors.update(zip(stored["texts"].tolist(), stored["vectors"], strict=True))

    def __call__(self, texts: Sequence[str]) -> Float[np.ndarray, "texts 384"]:
        if missing := [text for text in dict.fromkeys(texts) if text not in self._vectors]:
            model = Int8MiniLm()
            for start in trange(0, len(missing), _CHUNK, desc="MiniLM", mininterval=30):
                vectors = model.encode(chunk := missing[start : start + _CHUNK]).astype(np.float16)
                with atomic_write(_chunk_path(self._folder, chunk, "npz")) as partial:
                    np.savez(partial, texts=np.array(chunk), vectors=vectors)
                self._vectors.update(zip(chunk, vectors, strict=True))
        return np.array([self._vectors[text] for text in texts])


@cache
def _cross_encoder() -> Any:
    """In 8 bits, which is quicker on every CPU."""
    import torch
    from sentence_transformers import CrossEncoder
    from torch.ao.quantization import per_channel_dynamic_qconfig, quantize_dynamic

    model = CrossEncoder(CROSS_ENCODER, revision=revision_of(CROSS_ENCODER), device="cpu")
    return quantize_dynamic(model, {torch.nn.Linear: per_channel_dynamic_qconfig}, inplace=True)


def teachers_may_judge(pair: Example) -> bool:
    return overlap(pair.a, pair.b) < _MOST_OVERLAP


def similarities(pairs: Sequence[Example], minilm: MiniLmVectors, work: Path) -> Float[np.ndarray, " pairs"]:
    """From 0 to 1: mostly the cross-encoder's, with some of MiniLM's cosine."""
    scores = []
    for start in trange(0, len(pairs), _CHUNK, desc=CROSS_ENCODER, mininterval=30):
        chunk = [(pair.a, pair.b) for pair in pairs[start : start + _CHUNK]]
        if not (path := _chunk_path(work / "cross-encoder", chunk, "npy")).exists():
            with atomic_write(path) as partial:
                np.save(partial, _cross_encoder().predict(chunk, batch_size=32, show_progress_bar=False))
        scores.append(np.load(path))
    cosines = np.einsum("pw,pw->p", minilm([x.a for x in pairs]), minilm([x.b for x in pairs]), dtype=np.float32)
    # Unrelated sentences on one topic reach a cosine of about 0.25.
    return 0.75 * np.concatenate(scores) + 0.25 * np.clip((cosines - 0.25) / 0.72, 0, 1)


def mutual_entailment(pairs: Sequence[tuple[str, str]], work: Path) -> Float[np.ndarray, " pairs"]:
    """DeBERTa's lower probability of entailment, of the two ways. One that is low already is not asked back."""
    model, found = NliModel(DEBERTA), []

    def entailment(asked: list[tuple[str, str]]) -> np.ndarray:
        return softmax(model(asked), 1)[:, ENTAILMENT]

    for start in trange(0, len(pairs), 500, desc=DEBERTA, mininterval=30):
        # The shorter text is the likelier to fail as the premise.
        chunk = [(a, b) if len(a) <= len(b) else (b, a) for a, b in pairs[start : start + 500]]
        if not (path := _chunk_path(work / "deberta", chunk, "npy")).exists():
            scores = entailment(chunk)
            back = np.flatnonzero(scores > 0.05)
            scores[back] = np.minimum(scores[back], entailment([chunk[row][::-1] for row in back]))
            with atomic_write(path) as partial:
                np.save(partial, scores)
        found.append(np.load(path))
    return np.concatenate(found)
