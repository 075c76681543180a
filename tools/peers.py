"""The models that the product is measured against."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int
from tokenizers import Tokenizer

from tools.revisions import revision_of


class Embedder:
    """Scores by the cosine of mean-pooled vectors, in batches sorted by length. Each distinct text is encoded once."""

    tokenizer: Tokenizer
    batch = 32
    settings = ""
    trained = True

    def batch_sums(self, ids: Int[np.ndarray, "texts pieces"]) -> Float[np.ndarray, "texts width"]:
        """Padding is 0."""
        raise NotImplementedError

    def sums(self, rows: list[list[int]]) -> Float[np.ndarray, "texts width"]:
        order, sums = np.argsort([len(row) for row in rows]), []
        for start in range(0, len(rows), self.batch):
            members = order[start : start + self.batch]
            ids = np.zeros((len(members), len(rows[members[-1]])), np.int64)
            for row, member in zip(ids, members, strict=True):
                row[: len(rows[member])] = rows[member]
            sums.append(self.batch_sums(ids))
        return np.concatenate(sums)[np.argsort(order)]

    def piece_ids(self, texts: Sequence[str]) -> list[list[int]]:
        return [encoding.ids for encoding in self.tokenizer.encode_batch_fast(list(texts))]

    def encode(self, texts: Sequence[str]) -> Float[np.ndarray, "texts width"]:
        vectors = self.sums(self.piece_ids(texts))
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    def predict(self, pairs: Sequence[tuple[str, str]]) -> Float[np.ndarray, " pairs"]:
        places: dict[str, int] = {}
        rows = np.array([[places.setdefault(text, len(places)) for text in pair] for pair in pairs])
        return np.einsum("pw,pw->p", *self.encode(list(places))[rows.T])


class Int8MiniLm(Embedder):
    """all-MiniLM-L6-v2 in ONNX Runtime."""

    NAME = "Xenova/all-MiniLM-L6-v2"
    settings = "int8, batches of 32"

    def __init__(self, files: Sequence[str] = ()) -> None:
        """Given its `files`, it starts without the hub's client."""
        from onnxruntime import InferenceSession

        model, tokenizer = files or self.files()
        self._session, self.tokenizer = InferenceSession(model), Tokenizer.from_file(tokenizer)
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(256)

    @classmethod
    def files(cls) -> list[str]:
        from huggingface_hub import hf_hub_download

        names = "onnx/model_quantized.onnx", "tokenizer.json"
        return [hf_hub_download(cls.NAME, name, revision=revision_of(cls.NAME)) for name in names]

    def batch_sums(self, ids: Int[np.ndarray, "texts pieces"]) -> Float[np.ndarray, "texts 384"]:
        mask = (ids > 0).astype(np.int64)
        (states,) = self._session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})
        return np.einsum("bp,bpw->bw", mask.astype(np.float32), states)


class NliCrossEncoder:
    """The kind of model that semantic caches put behind an embedding."""

    NAME = "cross-encoder/nli-deberta-v3-small"

    def __init__(self) -> None:
        from sentence_transformers import CrossEncoder

        self._model = CrossEncoder(self.NAME, revision=revision_of(self.NAME), device="cpu")

    def predict(self, pairs: Sequence[tuple[str, str]], *, task: str) -> Float[np.ndarray, "pairs ..."]:
        """As `Matcher.predict`. The duplicate score is the mean probability of entailment in both directions."""
        if task == "duplicate":
            both = self.predict([*pairs, *((b, a) for a, b in pairs)], task="nli")
            return both[:, 1].reshape(2, -1).mean(0)
        order = np.argsort([len(a) + len(b) for a, b in pairs])
        found = self._model.predict([pairs[row] for row in order], apply_softmax=True, show_progress_bar=False)
        return found[np.argsort(order)]
