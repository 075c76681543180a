"""The one table from a variant's name to its model."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from flax import nnx

from jaxgraph_sts.data.pairs import Task
from jaxgraph_sts.graphs.schema import CP, NPVP, WS
from jaxgraph_sts.models.align import Align, AlignConfig
from jaxgraph_sts.models.hgat import Hgat, HgatConfig
from jaxgraph_sts.models.siamese import Siamese, SiameseConfig, gcn_reader, lstm_reader, mean_reader, rgcn_reader
from jaxgraph_sts.models.two_stage import CheckAlone, TwoStage
from jaxgraph_sts.nn.weights import Weights, with_weights

Model = Hgat | Align | Siamese | TwoStage | CheckAlone
ModelConfig = HgatConfig | AlignConfig | SiameseConfig


@dataclass(frozen=True)
class Variant:
    build: Callable[..., Model]
    config: type[ModelConfig]
    settings: dict[str, Any] = field(default_factory=dict)
    """The training settings in which it departs from the defaults."""

    def stored_config(self, stored: dict[str, Any]) -> ModelConfig:
        """From its fields as JSON holds them."""
        tasks = tuple(Task(task["name"], tuple(task["values"])) for task in stored["tasks"])
        fields: dict[str, Any] = stored | {"tasks": tasks}
        return self.config(**fields)

    def restore(self, config: ModelConfig, weights: Weights) -> Model:
        return with_weights(lambda: self.build(config, rngs=nnx.Rngs(0)), weights)


def _siamese(reader: Callable[..., nnx.Module], **settings: Any) -> Variant:
    return Variant(partial(Siamese, reader=reader), SiameseConfig, settings)


_GRAPH_SETTINGS = {"batch_size": 64, "l2": 0.0, "dropout": 0.1}
VARIANTS = {
    "ws": Variant(partial(Hgat, paths=WS), HgatConfig),
    "cp": Variant(partial(Hgat, paths=CP), HgatConfig),
    "npvp": Variant(partial(Hgat, paths=NPVP), HgatConfig),
    "align": Variant(
        Align,
        AlignConfig,
        {
            "width": 128,
            "optimizer": "muon",
            "learning_rate": 2e-3,
            "l2": 0.1,
            "dropout": 0.1,
            "contrastive_weight": 0.1,
        },
    ),
    "gcn": _siamese(gcn_reader, **_GRAPH_SETTINGS),
    "rgcn": _siamese(rgcn_reader, **_GRAPH_SETTINGS),
    "gmn": _siamese(rgcn_reader, **_GRAPH_SETTINGS, head="matching"),
    "mean": _siamese(mean_reader),
    "weighted": _siamese(partial(mean_reader, weighted=True)),
    "lstm": _siamese(lstm_reader),
    "bilstm": _siamese(partial(lstm_reader, directions=2)),
    "bert": _siamese(mean_reader, features="bert"),
}
