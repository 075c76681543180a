"""BERT with 8-bit products in ONNX Runtime, which a CPU runs faster than anything that XLA offers."""

from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from jaxgraph_sts.features.bert_weights import BertConfig
from jaxgraph_sts.io.weights import Weights
from jaxgraph_sts.runtime.threads import thread_pool

# Seven bits, since AVX2 adds two products in 16 bits, which eight could overflow.
_LARGEST = 63
_STEP, _ZERO = np.array(1 / 127, np.float32), np.array(128, np.uint8)
_PIECES_A_BATCH = 160
_CONTRIB = "com.microsoft"


class _Graph:
    """ONNX nodes over a `Bert`'s named weights. Each method returns the name of its output."""

    def __init__(self, config: BertConfig, weights: Weights) -> None:
        self.nodes, self.constants = list[Any](), dict[str, np.ndarray]()
        self._config, self._weights, self._names = config, weights, map("v{}".format, count())

    def node(self, kind: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        from onnx.helper import make_node

        names = [x if isinstance(x, str) else next(self._names) for x in inputs]
        self.constants |= {name: x for name, x in zip(names, inputs, strict=True) if not isinstance(x, str)}
        self.nodes.append(make_node(kind, names, [output := next(self._names)], **attributes))
        return output

    def products(self, x: str, *names: str) -> list[str]:
        """`x` times each kernel, with a scale for each row of `x` and each column of the kernel."""
        largest = self.node("ReduceMax", self.node("Abs", x), np.array([-1]))
        rounded = self.node("QuantizeLinear", self.node("Div", x, largest), _STEP, _ZERO)
        outputs = []
        for name in names:
            scales = np.abs(kernel := self._weights[f"{name}.kernel"]).max(0).clip(1e-12) / _LARGEST
            factors = rounded, np.round(kernel / scales).astype(np.int8), _STEP, scales, _ZERO
            product = self.node("Mul", self.node("MatMulIntegerToFloat", *factors, domain=_CONTRIB), largest)
            outputs.append(self.node("Add", product, self._weights[f"{name}.bias"]))
        return outputs

    def norm(self, x: str, name: str) -> str:
        affine = self._weights[f"{name}.scale"], self._weights[f"{name}.bias"]
        return self.node("LayerNormalization", x, *affine, epsilon=self._config.layer_norm_eps)

    def layer(self, x: str, name: str) -> str:
        """The output of one transformer layer, as `BertLayer` computes it."""
        heads = self.products(x, *(f"{name}.attention.{part}" for part in ("query", "key", "value")))
        mixed = self.node("MultiHeadAttention", *heads, num_heads=self._config.num_attention_heads, domain=_CONTRIB)
        x = self.node("Add", x, *self.products(mixed, f"{name}.attention.output"))
        x = self.norm(x, f"{name}.attention_norm")
        hidden = self.node("Gelu", *self.products(x, f"{name}.feed_forward.expand"), domain=_CONTRIB)
        x = self.node("Add", x, *self.products(hidden, f"{name}.feed_forward.contract"))
        return self.norm(x, f"{name}.output_norm")


class QuantizedBert:
    """A BERT encoder that runs in ONNX Runtime with 8-bit products.

    Each piece is scaled by itself, so that no other text changes its rounding. A batch has texts of one length.
    """

    def __init__(self, config: BertConfig, weights: Weights) -> None:
        from onnx import TensorProto, helper, numpy_helper
        from onnxruntime import InferenceSession, SessionOptions

        graph = _Graph(config, weights)
        x = graph.norm("embedded", "input_norm")
        for layer in range(config.num_hidden_layers):
            x = graph.layer(x, f"layers.{layer}")
        shape = "texts", "pieces", config.hidden_size
        ends = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)] for name in ("embedded", x))
        constants = [numpy_helper.from_array(value, name) for name, value in graph.constants.items()]
        versions = [helper.make_opsetid("", 18), helper.make_opsetid(_CONTRIB, 1)]
        model = helper.make_graph(graph.nodes, "bert", next(ends), next(ends), constants)
        options = SessionOptions()
        options.intra_op_num_threads = 1
        stored = helper.make_model(model, opset_imports=versions, ir_version=9).SerializeToString()
        self._session = InferenceSession(stored, options, ["CPUExecutionProvider"])
        self._pieces = weights["pieces.embedding"]
        self._offsets = weights["positions.embedding"] + weights["token_types.embedding"][:1]

    def state_sums(self, texts: Sequence[Int[np.ndarray, " _"]]) -> Float[np.ndarray, "texts width"]:
        def sums_of(members: Int[np.ndarray, " members"]) -> Float[np.ndarray, "members width"]:
            ids = np.stack([texts[member] for member in members])
            return self._session.run(None, {"embedded": self._pieces[ids] + self._offsets[: ids.shape[1]]})[0].sum(1)

        lengths, sums = np.array([*map(len, texts)]), np.zeros((len(texts), self._pieces.shape[1]), np.float32)
        batches = []
        for length in np.unique(lengths)[::-1]:
            members, size = np.flatnonzero(lengths == length), max(1, _PIECES_A_BATCH // length)
            batches += np.split(members, range(size, len(members), size))
        for members, found in zip(batches, thread_pool().map(sums_of, batches), strict=True):
            sums[members] = found
        return sums
