import time

import numpy as np
from flax import nnx

from jaxgraph_sts.nn import compiled


def test_threads_that_start_together_make_one_program(monkeypatch):
    made, applied = [], compiled._applied

    def slowly(*architecture):
        made.append(architecture)
        time.sleep(0.1)
        return applied(*architecture)

    monkeypatch.setattr(compiled, "_applied", slowly)
    layer = compiled.Compiled(nnx.Linear(2, 3, rngs=nnx.Rngs(0)), "float32")
    results = list(layer.map(lambda module, batch: module(batch), [np.ones((2, 2), "f")] * 4))
    assert (len(made), np.shape(results)) == (1, (4, 2, 3))
