"""The models that the product is measured against."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from tokenizers import Tokenizer

_BATCH = 32


class Int8MiniLm:
    """all-MiniLM-L6-v2 in ONNX Runtime, in batches sorted by length."""

    NAME = "Xenova/all-MiniLM-L6-v2"

    def __init__(self) -> None:
        from huggingface_hub import hf_hub_download
        from onnxruntime import InferenceSession

        self._session = InferenceSession(hf_hub_download(self.NAME, "onnx/model_quantized.onnx"))
        self._tokenizer = Tokenizer.from_file(hf_hub_download(self.NAME, "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(256)

    def encode(self, texts: Sequence[str]) -> Float[np.ndarray, "texts 384"]:
        rows = [encoding.ids for encoding in self._tokenizer.encode_batch_fast(list(texts))]
        order = np.argsort([len(row) for row in rows])
        vectors = np.zeros((len(rows), 384), np.float32)
        for start in range(0, len(rows), _BATCH):
            members = order[start : start + _BATCH]
            ids = np.zeros((len(members), len(rows[members[-1]])), np.int64)
            for row, member in zip(ids, members, strict=True):
                row[: len(rows[member])] = rows[member]
            mask = (ids > 0).astype(np.int64)
            (states,) = self._session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})
            vectors[members] = np.einsum("bp,bpw->bw", mask.astype(np.float32), states)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    def predict(self, pairs: Sequence[tuple[str, str]]) -> Float[np.ndarray, " pairs"]:
        """Cosines. Each distinct text is encoded once."""
        texts = list(dict.fromkeys(text for pair in pairs for text in pair))
        vectors = dict(zip(texts, self.encode(texts), strict=True))
        return np.array([vectors[a] @ vectors[b] for a, b in pairs])
