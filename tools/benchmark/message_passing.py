"""Times HGAT-CP over edges and as dense blocks: python -m tools.benchmark.message_passing"""

from functools import partial

import jax
import numpy as np
from flax import nnx

from jaxgraph_sts.cli.process import keep_freed_memory
from jaxgraph_sts.datasets.catalog import load_dataset
from jaxgraph_sts.graphs.batches import PairBatch
from jaxgraph_sts.io.markdown import table
from jaxgraph_sts.models.variants import VARIANTS, Model
from jaxgraph_sts.research import pair_batch
from jaxgraph_sts.training.settings import Settings
from tools.benchmark.timing import machine, seconds_of

_PAIRS, _ROUNDS = 64, 11


def _milliseconds(model: Model, batch: PairBatch) -> list[float]:
    """Of scoring and of the gradient, each over edges and then dense. The four are timed in turns."""
    programs = []
    for transform in (lambda loss: loss, jax.grad):
        for dense in (False, True):
            model.dense = dense
            graph, params, fixed = nnx.split(model, nnx.Param, ...)

            def loss(params: nnx.State, fixed: nnx.State, batch: PairBatch, graph: nnx.GraphDef = graph) -> jax.Array:
                return nnx.merge(graph, params, fixed)(batch).logits["similarity"].std()

            programs.append(partial(jax.jit(transform(loss)), params, fixed, jax.device_put(batch)))
    rounds = [[seconds_of(lambda x=x: jax.block_until_ready(x())) for x in programs] for _ in range(_ROUNDS)]
    return (1000 * np.median(rounds[1:], axis=0)).tolist()


def _row(name: str) -> list[str]:
    dataset, variant = load_dataset("sample"), VARIANTS[name]
    pairs = [(pair.a.text, pair.b.text) for pair in dataset.splits["train"][:_PAIRS]]
    config = variant.config(tasks=(dataset.task,), encoder_width=384, **Settings.of({"variant": name}).model)
    batch = pair_batch(pairs, features="static", phrases=config.phrase_nodes)
    return [name, *(f"{x:.1f}" for x in _milliseconds(variant.build(config, rngs=nnx.Rngs(0)), batch))]


if __name__ == "__main__":
    keep_freed_memory()
    header = f"ms for {_PAIRS} pairs", "Scoring, edges", "Scoring, dense", "Gradient, edges", "Gradient, dense"
    print(machine(), table(header, [_row("npvp")]), sep="\n\n")
