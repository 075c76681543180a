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
from jaxgraph_sts.nn.weights import Weights, with_weights

Model = Hgat | Align
ModelConfig = HgatConfig | AlignConfig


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
}
