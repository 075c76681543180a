"""Everything that decides a run's result."""

import math
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from jaxgraph_sts.data.datasets import SOURCES
from jaxgraph_sts.errors import InputError
from jaxgraph_sts.features.encoder import ENCODERS, EncoderSpec
from jaxgraph_sts.models.variants import VARIANTS


def _choice(default: str, help: str, choices: Any) -> Any:
    return field(default=default, metadata={"help": help, "choices": tuple(choices)})


def _number(default: float, help: str, least: float, below: float = math.inf) -> Any:
    return field(default=default, metadata={"help": help, "range": (least, below)})


def _other(default: str | bool, help: str) -> Any:
    return field(default=default, metadata={"help": help})


@dataclass(frozen=True, kw_only=True)
class Settings:
    variant: str = _choice("npvp", "the model: HGAT-CP with one of three meta-paths, or align", VARIANTS)
    dataset: str = _choice("sample", "the pairs to train and test on", SOURCES)
    limit: int = _number(0, "train on this many pairs, drawn with the seed; 0 takes all", 0)
    features: str = _choice("minilm", "the frozen word vectors", ENCODERS)
    encoder: str = _other("", "a BERT model's hub name or folder, in place of the one that --features names")
    trees: str = _choice("parser", "'given' takes the Penn trees of the pairs that have them", ("parser", "given"))
    init_from: str = _other("", "a finished run's folder, whose weights this run starts from")
    seed: int = _number(0, "seeds the weights, the order of the pairs and dropout", 0, 2**31)
    epochs: int = _number(5, "passes over the training pairs", 1)
    batch_size: int = _number(32, "pairs in a step", 1)
    optimizer: str = _choice("adam", "with 'muon', the rate falls in a straight line to zero", ("adam", "muon"))
    learning_rate: float = _number(1e-3, "the rate at the start", 0)
    learning_rate_decay: float = _number(0.9, "multiplies Adam's rate after each epoch", 0)
    l2: float = _number(1e-3, "lambda of equation 11, or Muon's weight decay", 0)
    dropout: float = _number(0.0, "on the node features and on both branches of each step", 0, 1)
    averaging: float = _number(0.995, "decay of the moving average of the weights that is evaluated; 0 for none", 0, 1)
    phrase_weight: float = _number(0.5, "weight of the loss on the NP pair and the VP pair", 0)
    contrastive_weight: float = _number(0.0, "weight of the loss that draws matching sentences' vectors together", 0)
    width: int = _number(300, "of the word, phrase and sentence nodes", 1)
    heads: int = _number(10, "attention heads", 1)
    phrase_layers: int = _number(2, "layers of the tree that become phrase nodes", 1, 17)
    extended_head: bool = _other(True, "give the head the cosine or, for NLI, the order of the two sentences")
    compare_phrases: bool = _other(True, "tell each NP and VP how it differs from its twin across the pair")
    syntax: bool = _other(True, "give align the parse, and not word order alone")

    @classmethod
    def of(cls, chosen: dict[str, Any]) -> "Settings":
        """What is not chosen takes the variant's own default."""
        variant = VARIANTS.get(chosen.get("variant", cls.variant))
        return cls(**(variant.settings if variant else {}) | chosen)

    def __post_init__(self) -> None:
        for setting in fields(self):
            value, rules = getattr(self, setting.name), setting.metadata
            if "choices" in rules and value not in rules["choices"]:
                raise InputError(f"{flag(setting.name)} must be one of {', '.join(rules['choices'])}, not {value!r}")
            if "range" in rules and not rules["range"][0] <= value < rules["range"][1]:
                upper = f" and below {rules['range'][1]}" if rules["range"][1] < math.inf else ""
                raise InputError(f"{flag(setting.name)} must be at least {rules['range'][0]}{upper}, not {value}")
        if "heads" in self.model_settings and self.width % self.heads:
            raise InputError(f"--width {self.width} must be a multiple of --heads {self.heads}")

    @property
    def model_settings(self) -> dict[str, Any]:
        """Those that the variant's configuration has a field for."""
        names = {setting.name for setting in fields(VARIANTS[self.variant].config)}
        return {name: value for name, value in asdict(self).items() if name in names}

    @property
    def encoder_spec(self) -> EncoderSpec:
        named = ENCODERS[self.features]
        return EncoderSpec(self.encoder or named.model, named.layers)


PRESETS: dict[str, dict[str, Any]] = {
    "paper": {
        "width": 300,
        "heads": 10,
        "learning_rate": 3e-4,
        "batch_size": 32,
        "learning_rate_decay": 0.9,
        "dropout": 0.5,
        "averaging": 0.0,
        "l2": 1e-4,
        "extended_head": False,
        "compare_phrases": False,
    }
}


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"
