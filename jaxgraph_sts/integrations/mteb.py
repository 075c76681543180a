"""A matcher as one of MTEB's models, by its vectors or by its scores for pairs.

MTEB passes the task's description to every call. A matcher takes no prompts, and so reads none of it.
"""

from collections.abc import Iterable, Mapping
from importlib.metadata import version
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from mteb.models import ModelMeta
from mteb.models.model_meta import ScoringFunction
from numpy.typing import ArrayLike

from jaxgraph_sts.inference.engine import ranking_scores
from jaxgraph_sts.inference.matcher import Matcher, matcher_or_default

Batches = Iterable[Mapping[str, Any]]


class MtebEncoder:
    """`Matcher.encode` for MTEB. Texts past the limit are cut, with a warning.

    Args:
        matcher: By default the bundled "fast".
    """

    def __init__(self, matcher: Matcher | None = None) -> None:
        self.matcher = matcher_or_default(matcher)
        self.similarity_pairwise = self.matcher.similarity_pairwise
        self.mteb_model_meta = _description(self.matcher, "vectors", "dense")

    def encode(self, inputs: Batches, **task: Any) -> Float[np.ndarray, "texts width"]:
        return self.matcher.encode(_texts(inputs), truncate=True)

    def similarity(self, embeddings1: ArrayLike, embeddings2: ArrayLike) -> torch.Tensor:
        # Summarization tasks call `float` on a 1 x 1 result, which NumPy refuses.
        return torch.from_numpy(self.matcher.similarity(embeddings1, embeddings2))


class MtebCrossEncoder:
    """`Matcher.predict` for MTEB's reranking tasks. Texts past the limit are cut, with a warning.

    Args:
        matcher: By default the bundled "fast".
        task: Whose score ranks.
    """

    def __init__(self, matcher: Matcher | None = None, *, task: str = "similarity") -> None:
        self.matcher = matcher_or_default(matcher)
        self.task = self.matcher.engine.task(task).name
        self.mteb_model_meta = _description(self.matcher, task, "cross-encoder")

    def predict(self, inputs1: Batches, inputs2: Batches, **task: Any) -> Float[np.ndarray, " pairs"]:
        pairs = zip(_texts(inputs1), _texts(inputs2), strict=True)
        return ranking_scores(self.matcher.predict(pairs, task=self.task, truncate=True))


def _texts(batches: Batches) -> list[str]:
    return [text for batch in batches for text in batch["text"]]


def _description(matcher: Matcher, name: str, kind: str) -> ModelMeta:
    """MTEB keeps results by name and revision, so each model needs a revision of its own."""
    fields = {
        "name": f"jaxgraph-sts/{name}",
        "revision": f"{version('jaxgraph-sts')}-{matcher.bundle.fingerprint[:12]}",
    }
    more = {"embed_dim": matcher.engine.width, "similarity_fn_name": ScoringFunction.COSINE, "model_type": [kind]}
    return ModelMeta.create_empty(fields | more)
