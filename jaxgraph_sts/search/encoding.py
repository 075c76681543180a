"""Many texts' vectors, as an index and `deduplicate` keep them."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from jaxgraph_sts.inference.engine import Engine
from jaxgraph_sts.progress import progress_bar

_AT_ONCE = 50_000


def half_vectors(engine: Engine, texts: Sequence[str]) -> Float[np.ndarray, "texts width"]:
    """Each text's unit vector in 16 bits."""
    vectors = np.zeros((len(texts), engine.width), np.float16)
    with progress_bar("encoding", "texts", len(texts)) as bar:
        for chunk in (slice(start, start + _AT_ONCE) for start in range(0, len(texts), _AT_ONCE)):
            vectors[chunk] = engine.unit_vectors(texts[chunk])
            bar.update(len(vectors[chunk]))
    return vectors
