"""The transformers that the product is measured against, each with the quickest of its honest settings."""

import copy
from collections.abc import Sequence
from importlib.resources import files
from itertools import product
from typing import Any

import numpy as np
from jaxtyping import Float, Int
from scipy.special import softmax
from tokenizers import Tokenizer

from tools.benchmark.timing import warm_seconds
from tools.benchmark.workloads import Pairs
from tools.peers import Embedder
from tools.revisions import revision_of

BERT_BASE = "google-bert/bert-base-uncased"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
NLI_CROSS_ENCODER = "cross-encoder/nli-MiniLM2-L6-H768"
_ENTAILMENT = 1
# How each differs from BERT-base, for when its weights cannot be had.
_SIZES = {
    BERT_BASE: {},
    MINILM: {"num_hidden_layers": 6, "hidden_size": 384, "intermediate_size": 1536},
    NLI_CROSS_ENCODER: {"num_hidden_layers": 6},
}


def _bert_tokenizer() -> Tokenizer:
    """The parser has BERT's vocabulary, so nothing need be downloaded."""
    return Tokenizer.from_file(str(files("jaxgraph_sts") / "assets" / "parser" / "tokenizer.json"))


class TorchBert(Embedder):
    """Mean pooled. Without `trained` weights, it has the architecture of `name` and random ones."""

    def __init__(self, name: str, *, trained: bool = True) -> None:
        import torch
        from transformers import BertConfig, BertModel

        revision = revision_of(name)
        model = BertModel.from_pretrained(name, revision=revision) if trained else BertModel(BertConfig(**_SIZES[name]))
        self.model = model.eval().to("cuda" if torch.cuda.is_available() else "cpu")
        self.tokenizer, self.trained, self._reads_pairs = _bert_tokenizer(), trained, name == NLI_CROSS_ENCODER

    def batch_sums(self, ids: Int[np.ndarray, "texts pieces"]) -> Float[np.ndarray, "texts width"]:
        import torch

        with torch.inference_mode():
            placed = torch.from_numpy(ids).to(self.model.device)
            states = self.model(placed, attention_mask=placed > 0).last_hidden_state
            return (states * (placed > 0)[..., None]).sum(1, dtype=torch.float32).cpu().numpy()

    def predict(self, pairs: Sequence[tuple[str, str]]) -> Float[np.ndarray, " pairs"]:
        return self.encode([" ".join(pair) for pair in pairs])[:, 0] if self._reads_pairs else super().predict(pairs)


class SentenceTransformers(Embedder):
    def __init__(self, name: str) -> None:
        from sentence_transformers import CrossEncoder, SentenceTransformer

        self._reads_pairs = name == NLI_CROSS_ENCODER
        self.model = (CrossEncoder if self._reads_pairs else SentenceTransformer)(name, revision=revision_of(name))

    def encode(self, texts: Sequence[str]) -> Float[np.ndarray, "texts width"]:
        return self.model.encode(list(texts), batch_size=self.batch, normalize_embeddings=True)

    def predict(self, pairs: Sequence[tuple[str, str]]) -> Float[np.ndarray, " pairs"]:
        if not self._reads_pairs:
            return super().predict(pairs)
        order = np.argsort([len(a) + len(b) for a, b in pairs])
        found = self.model.predict([pairs[row] for row in order], batch_size=self.batch)[np.argsort(order)]
        return softmax(found, axis=1)[:, _ENTAILMENT]


def _built(name: str) -> Any:
    try:
        return TorchBert(name) if name == BERT_BASE else SentenceTransformers(name)
    except (ImportError, OSError):
        return TorchBert(name, trained=False)


def tuned(name: str, precisions: Sequence[str], probe: Pairs) -> Any:
    """The peer in the precision and batch size that are quickest on `probe`."""
    import torch

    built, (batches, count) = _built(name), ((256, 1024), 4096) if torch.cuda.is_available() else ((32,), 32)

    def configured(precision: str, batch: int) -> Any:
        peer = copy.copy(built)
        peer.model = copy.deepcopy(built.model).to(getattr(torch, precision)) if precision != "float32" else built.model
        peer.batch, peer.settings = batch, f"{precision}, batches of {batch}"
        return peer

    def seconds(peer: Any) -> float:
        return warm_seconds(lambda: peer.predict(probe[:count]), 1)

    peers = [configured(*choice) for choice in product(precisions, batches)]
    return min(peers, key=seconds) if len(peers) > 1 else peers[0]
