"""Times each network in XLA and, through jax2onnx, in ONNX Runtime: python -m tools.benchmark.onnx_runtime

It needs `pip install jax2onnx`, best in an environment of its own, since that holds Orbax back.
"""

import argparse
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import jax
import numpy as np
from jax.interpreters.partial_eval import dce_jaxpr

from jaxgraph_sts import Matcher
from jaxgraph_sts.io.markdown import table
from tools.benchmark.stages import Call, recorded_calls
from tools.benchmark.timing import machine, warm_seconds
from tools.benchmark.workloads import workload


def _segment_sum_as_product(data: jax.Array, segment_ids: jax.Array, num_segments: int) -> jax.Array:
    """The same sums in a form that jax2onnx can export. It has no batched scatter."""
    return jax.nn.one_hot(segment_ids, num_segments, dtype=data.dtype).T @ data


def _exported(call: Call, folder: Path) -> tuple[Path, Path]:
    """In float32, and with 8-bit weights and dynamically quantised activations."""
    import onnx
    from jax2onnx import to_onnx
    from onnxruntime.quantization import quantize_dynamic

    module = call.module
    leaves, structure = jax.tree.flatten(call.batches[0])
    # As a jaxpr, so that jax2onnx meets JAX's primitives and not its own stand-ins for Flax's layers.
    with patch("jraph.segment_sum", _segment_sum_as_product):
        program = jax.make_jaxpr(lambda *own: call.function(module, jax.tree.unflatten(structure, own)))(*leaves)
    # What no result needs, such as the graphs' senders, has a primitive that it cannot export.
    jaxpr, _ = dce_jaxpr(program.jaxpr, [True] * len(program.out_avals), instantiate=True)
    inputs = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in leaves]
    paths = folder / "float32.onnx", folder / "int8.onnx"
    model = to_onnx(lambda *own: jax.core.eval_jaxpr(jaxpr, program.consts, *own)[0], inputs)
    # It writes a plain product as a Gemm with a beta of 0, which the quantiser passes over.
    for node in model.graph.node:
        if node.op_type == "Gemm" and not any(own.i for own in node.attribute):
            node.CopyFrom(onnx.helper.make_node("MatMul", node.input[:2], node.output, node.name))
    onnx.save(model, paths[0])
    quantize_dynamic(*paths, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True)
    return paths


def _row(call: Call) -> list[str]:
    """Milliseconds for a batch of the commonest shape, with a batch on each core, and the 8-bit result's error."""
    from onnxruntime import InferenceSession, SessionOptions, set_default_logger_severity

    set_default_logger_severity(3)

    shapes = [jax.tree.leaves(batch)[0].shape for batch in call.batches]
    common, options = Counter(shapes).most_common(1)[0][0], SessionOptions()
    batches = [batch for batch, shape in zip(call.batches, shapes, strict=True) if shape == common]
    call, options.intra_op_num_threads = Call(call.compiled, call.function, batches, []), 1
    seconds, expected = [warm_seconds(call.repeat)], np.asarray(call.compiled(call.function, batches[0]))
    with TemporaryDirectory() as folder, ThreadPoolExecutor(int(machine()["cores"])) as pool:
        for path in _exported(call, Path(folder)):
            session = InferenceSession(path, options)
            names = [own.name for own in session.get_inputs()]
            feeds = [dict(zip(names, jax.tree.leaves(batch), strict=True)) for batch in batches]
            run = partial(session.run, None)
            seconds.append(warm_seconds(lambda run=run, feeds=feeds: [*pool.map(run, feeds)]))
    error = np.linalg.norm(run(feeds[0])[0] - expected) / np.linalg.norm(expected)
    return [f"{call.function.__name__} {common}", *(f"{1000 * x / len(batches):.1f}" for x in seconds), f"{error:.1%}"]


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--data-dir", type=Path)
    data = arguments.parse_args().data_dir
    matcher = Matcher.from_pretrained("accurate", precision="float32")
    calls = recorded_calls(partial(matcher.predict, workload("stsb" if data else "written", data, 300).pairs))
    header = "Program", "XLA", "ONNX Runtime", "in 8 bits", "Error in 8 bits"
    print(machine(), table(header, (_row(x) for x in calls if x.function.__name__ != "one_pair")), sep="\n\n")


if __name__ == "__main__":
    main()
