"""Everything that decides a run's result."""

import math
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any

from jaxgraph_sts.data.datasets import SOURCES
from jaxgraph_sts.errors import InputError
from jaxgraph_sts.features.encoder import ENCODERS, EncoderSpec
from jaxgraph_sts.models.siamese import HEADS, SiameseConfig
from jaxgraph_sts.models.variants import VARIANTS


def _choice(default: str, help: str, choices: Any) -> Any:
    return field(default=default, metadata={"help": help, "choices": tuple(choices)})


def _number(default: float, help: str, least: float, below: float = math.inf) -> Any:
    return field(default=default, metadata={"help": help, "range": (least, below)})


def _other(default: str | bool, help: str) -> Any:
    return field(default=default, metadata={"help": help})


@dataclass(frozen=True, kw_only=True)
class Settings:
    variant: str = _choice(
        "npvp", "the model: HGAT-CP's three, align, the second paper's three, or a baseline", VARIANTS
    )
    dataset: str = _choice("sample", "the pairs to train and test on", SOURCES)
    split: str = _choice("published", "'random' deals all pairs 50/20/30 with the seed", ("published", "random"))
    limit: int = _number(0, "train on this many pairs, drawn with the seed; 0 takes all", 0)
    features: str = _choice("minilm", "the frozen word vectors", ENCODERS)
    encoder: str = _other("", "in place of what --features names: a BERT model or folder, or a word2vec or GloVe file")
    encoder_precision: str = _choice("float32", "'auto' takes bfloat16 where the hardware has it", ("float32", "auto"))
    parser: str = _choice("built-in", "whose tags and dependencies to use", ("built-in", "spacy"))
    conllu: str = _other("", "a CoNLL-U file; the sentences in it keep its words, tags and dependencies")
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
    prune_phrases: int = _number(0, "leave out phrases of up to this many words, but for the top NPs and VPs", 0)
    feedback: bool = _other(False, "send messages back from the sentence to its phrases and words, and up again")
    head: str = _choice("auto", "of a baseline or GCN; 'auto' is cosine for duplicates and else HGAT's pair", HEADS)
    drop_stop_words: bool = _other(False, "as the second paper does, with 'not', 'to' and 'from' among them")
    first_hidden: int = _number(384, "width after the first layer of a GCN", 1)
    second_hidden: int = _number(192, "width after its second", 1)
    bases: int = _number(0, "R-GCN's matrices are mixed from this many; 0 gives each part of speech its own", 0)
    temperature: float = _number(1.0, "of R-GCN's attention", 0.001)
    syntax: bool = _other(True, "give align the parse, and not word order alone")

    @classmethod
    def of(cls, chosen: dict[str, Any]) -> "Settings":
        """What is not chosen takes the variant's own default."""
        variant = VARIANTS.get(chosen.get("variant", cls.variant))
        types = {setting.name: type(setting.default) for setting in fields(cls)}
        for name, value in chosen.items():
            if name not in types:
                raise InputError(f"there is no setting {name!r}")
            if type(value) is not types[name] and (type(value), types[name]) != (int, float):
                raise InputError(f"{flag(name)} must be of type {types[name].__name__}, not {value!r}")
        settings = cls(**(variant.settings if variant else {}) | chosen)
        for name in _MODEL_SETTINGS.intersection(chosen).difference(settings.model_settings):
            if chosen[name] != getattr(cls, name):
                raise InputError(f"{flag(name)} does not apply to --variant {settings.variant}")
        return settings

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
        if self.variant == "bilstm" and self.width % 2:
            raise InputError(f"--width {self.width} must be even, since two directions share it")
        if self.parser == "spacy" and VARIANTS[self.variant].config is not SiameseConfig:
            raise InputError(f"--variant {self.variant} needs phrases, which --parser spacy does not give")
        if self.conllu and self.trees == "given":
            raise InputError("--conllu and --trees given would each set the words: choose one")

    @property
    def model_settings(self) -> dict[str, Any]:
        """Those that the variant's configuration has a field for."""
        names = {setting.name for setting in fields(VARIANTS[self.variant].config)}
        return {name: value for name, value in asdict(self).items() if name in names}

    @property
    def encoder_spec(self) -> EncoderSpec:
        named = ENCODERS[self.features]
        return replace(named, model=self.encoder or named.model)


_MODEL_SETTINGS = {setting.name for variant in VARIANTS.values() for setting in fields(variant.config)}
_HGAT_PAPER = {"width": 300, "heads": 10, "learning_rate": 3e-4, "batch_size": 32, "learning_rate_decay": 0.9}
_HGAT_PAPER |= {"dropout": 0.5, "averaging": 0.0, "l2": 1e-4, "extended_head": False, "compare_phrases": False}
_GCN_PAPER = {"features": "word2vec", "parser": "spacy", "drop_stop_words": True, "split": "random"}
PAPER_SETTINGS: dict[str, dict[str, Any]] = dict.fromkeys(("ws", "cp", "npvp"), _HGAT_PAPER) | dict.fromkeys(
    ("gcn", "rgcn", "gmn", "mean", "weighted"), _GCN_PAPER
)
"""By variant."""


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"
