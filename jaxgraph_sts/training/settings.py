"""Everything that decides a run's result, in groups. Flags and stored runs name each setting without its group."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from math import inf
from os import PathLike, fspath
from typing import Any

from jaxgraph_sts.datasets.catalog import SOURCES
from jaxgraph_sts.errors import InputError
from jaxgraph_sts.features.spec import ENCODERS, EncoderSpec, encoder_spec
from jaxgraph_sts.io.delimited import QUOTES
from jaxgraph_sts.io.tables import FORMATS
from jaxgraph_sts.models.variant import SHARED_OPTIONS, Option, flag
from jaxgraph_sts.models.variants import all_variants, variant_named
from jaxgraph_sts.runtime.hardware import on_cpu, resolve_precision

PATHS = ("dataset", "dev_file", "test_file", "encoder", "conllu", "init_from")
"""The settings that can name a file or a folder."""
LARGE_BATCH = {"batch_size": 512, "learning_rate": 2e-3, "learning_rate_decay": 1.0, "dropout": 0.1, "epochs": 6}
"""The settings of `--preset large-batch`, chosen for `npvp` on SICK's dev split."""
_STEPS_ON_ACCELERATOR = 16


def _setting(default: Any, help: str, least: float = -inf, below: float = inf, choices: Any = ()) -> Any:
    return field(default=default, metadata={"option": Option(default, help, least, below, tuple(choices))})


def _pair_setting(kind: type, help: str) -> Any:
    return field(default=(), metadata={"option": Option((), help, pair_of=kind)})


@dataclass(frozen=True)
class DataSettings:
    """Which pairs a run has."""

    dataset: str = _setting("sample", f"the pairs to train and test on: {', '.join(SOURCES)}, or a table's file")
    split: str = _setting(
        "published", "'random' splits all pairs 50/20/30 with the seed", choices=("published", "random")
    )
    limit: int = _setting(0, "train on this many pairs, drawn with the seed; 0 takes all", 0)


@dataclass(frozen=True)
class TableSettings:
    """How the pairs of a `dataset` that is a file are read and split."""

    dev_file: str = _setting("", "a table of dev pairs; without it, a tenth of the pairs is held out")
    test_file: str = _setting("", "a table of test pairs; without it, a tenth of the pairs is held out")
    split_seed: int = _setting(0, "draws the pairs that are held out", 0, 2**31)
    columns: tuple[str, ...] = _pair_setting(str, "the two texts' columns (default: usual names, such as text1, text2)")
    label_column: str = _setting("", "default: a usual name, such as label or score")
    task: str = _setting(
        "auto", "'auto' takes what the labels show", choices=("auto", "similarity", "duplicate", "nli")
    )
    scale: tuple[float, ...] = _pair_setting(float, "the lowest and highest similarity (default: the training labels')")
    header: bool = _setting(True, "without one, the first row is data, and columns are 1, 2, ...")
    header_line: int = _setting(0, "where the header is; 0 finds it", 0)
    input_format: str = _setting("auto", "'auto' goes by the file's ending", choices=("auto", *FORMATS))
    quotes: str = _setting("auto", "whether they enclose cells, or are ordinary characters", choices=("auto", *QUOTES))
    encoding: str = _setting("utf-8", "such as cp1252")
    sheet: str = _setting("", "of an xlsx file (default: the first shown), or a JSON array's key")


@dataclass(frozen=True)
class FeatureSettings:
    """Where the word vectors and the parses come from."""

    features: str = _setting("minilm", "the frozen word vectors", choices=ENCODERS)
    encoder: str = _setting(
        "", "in place of what --features names: a BERT model or folder, or a word2vec or GloVe file"
    )
    encoder_precision: str = _setting(
        "float32", "'auto' takes bfloat16 where the hardware has it", choices=("float32", "auto")
    )
    parser: str = _setting("built-in", "whose tags and dependencies to use", choices=("built-in", "spacy"))
    conllu: str = _setting("", "a CoNLL-U file; the sentences in it keep its words, tags and dependencies")
    trees: str = _setting(
        "parser", "'given' takes the Penn trees of the pairs that have them", choices=("parser", "given")
    )

    @property
    def encoder_spec(self) -> EncoderSpec:
        return encoder_spec(self.features, self.encoder)


@dataclass(frozen=True)
class OptimizerSettings:
    """How the weights are updated."""

    epochs: int = _setting(5, "passes over the training pairs", 1)
    batch_size: int = _setting(32, "pairs in a step", 1)
    optimizer: str = _setting(
        "adam", "with 'muon', the rate falls in a straight line to zero", choices=("adam", "muon")
    )
    learning_rate: float = _setting(1e-3, "the rate at the start", 0)
    learning_rate_decay: float = _setting(0.9, "multiplies Adam's rate after each epoch", 0)
    l2: float = _setting(1e-3, "lambda of equation 11, or Muon's weight decay", 0)
    averaging: float = _setting(0.995, "decay of the moving average of the weights that is evaluated; 0 for none", 0, 1)
    tune_encoder: bool = _setting(False, "train the transformer that gives the word vectors too")
    encoder_learning_rate: float = _setting(1e-4, "its highest rate, which falls in a straight line to zero", 0)
    precision: str = _setting(
        "float32", "of the layers' products; on a GPU, bfloat16 is the default", choices=("float32", "bfloat16")
    )
    steps_per_call: int = _setting(
        1, f"steps in one compiled call; on a GPU, {_STEPS_ON_ACCELERATOR} is the default", 1
    )


@dataclass(frozen=True)
class LossSettings:
    """The weights of the losses beside the task's own."""

    phrase_weight: float = _setting(0.5, "weight of the loss on the NP pair and the VP pair", 0)
    contrastive_weight: float = _setting(0.0, "weight of the loss that draws matching sentences' vectors together", 0)


_GROUPS: dict[str, Any] = {
    "data": DataSettings,
    "table": TableSettings,
    "features": FeatureSettings,
    "optimizer": OptimizerSettings,
    "loss": LossSettings,
}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """All of a run's settings. Make them with `of`, which checks them."""

    variant: str = _setting("npvp", "the model: HGAT-CP's three, align, the second paper's three, or a baseline")
    init_from: str = _setting("", "a finished run's folder, whose weights this run starts from")
    seed: int = _setting(0, "seeds the weights, the order of the pairs and dropout", 0, 2**31)
    data: DataSettings
    table: TableSettings
    features: FeatureSettings
    optimizer: OptimizerSettings
    loss: LossSettings
    model: dict[str, Any]
    """The settings that the variant's config has a field for."""

    @classmethod
    def of(cls, chosen: Mapping[str, Any]) -> "Settings":
        """The settings with these values, by name. What is not chosen takes the variant's or the device's default."""
        groups, name = option_groups(), chosen.get("variant", cls.variant)
        groups["run"]["variant"].check("variant", name)
        if unknown := set(chosen).difference(*groups.values()):
            raise InputError(f"there is no setting {min(unknown)!r}")
        device = {} if on_cpu() else {"precision": resolve_precision("auto"), "steps_per_call": _STEPS_ON_ACCELERATOR}
        settings = cls.from_flat({**device, **variant_named(name).settings, **chosen})
        if settings.data.dataset in SOURCES:
            for setting, option in groups["table"].items():
                if getattr(settings.table, setting) != option.default:
                    raise InputError(f"{flag(setting)} is for a --dataset that is a file")
        if settings.data.split == "random" and (settings.table.dev_file or settings.table.test_file):
            raise InputError("--split random would train on the dev and test files: give --split published")
        for setting, option in groups["model"].items():
            if setting not in settings.model and chosen.get(setting, option.default) != option.default:
                raise InputError(f"{flag(setting)} does not apply to --variant {name}")
        return settings

    @classmethod
    def from_flat(cls, flat: Mapping[str, Any]) -> "Settings":
        """The inverse of `flat`. It ignores the settings of other variants."""
        variant, groups = variant_named(flat.get("variant", cls.variant)), option_groups()
        options = {name: x for group in (*groups.values(), variant.options) for name, x in group.items()}
        values = {name: as_setting(flat.get(name, option.default)) for name, option in options.items()}
        for name, option in options.items():
            option.check(name, values[name])
        if variant.check:
            variant.check(values)
        if values["parser"] == "spacy" and variant.needs_phrases:
            raise InputError(f"--variant {values['variant']} needs phrases, which --parser spacy does not give")
        if values["conllu"] and values["trees"] == "given":
            raise InputError("--conllu and --trees given would each set the words: choose one")
        spec = encoder_spec(values["features"])
        if values["tune_encoder"] and (spec.kind != "bert" or spec.layers == 0):
            raise InputError(f"--tune-encoder needs a transformer, and --features {values['features']} has none")
        return cls(
            **{name: values[name] for name in groups["run"]},
            **{group: kind(**{name: values[name] for name in groups[group]}) for group, kind in _GROUPS.items()},
            model={entry.name: values[entry.name] for entry in fields(variant.config) if entry.name in values},
        )

    def flat(self) -> dict[str, Any]:
        """Every setting by its name, as `run.json` holds them. Those of other variants have their defaults."""
        groups = option_groups()
        flat = {name: getattr(self, name) for name in groups["run"]}
        flat |= {name: value for group in _GROUPS for name, value in asdict(getattr(self, group)).items()}
        return flat | {name: option.default for name, option in groups["model"].items()} | self.model


def as_setting(value: Any) -> Any:
    """A value as `Settings` hold it: a path as a string, and a list as a tuple."""
    return fspath(value) if isinstance(value, PathLike) else tuple(value) if isinstance(value, list) else value


def option_groups() -> dict[str, dict[str, Option]]:
    """The declaration of every setting, by group and by name. The group "model" has those of all known variants."""
    groups = {
        group: {entry.name: entry.metadata["option"] for entry in fields(kind) if entry.metadata}
        for group, kind in ({"run": Settings} | _GROUPS).items()
    }
    # In reverse, so that a later variant does not change what a name means to the earlier ones.
    declared = {name: x for variant in reversed(all_variants().values()) for name, x in variant.options.items()}
    return groups | {"model": dict(sorted((declared | SHARED_OPTIONS).items()))}
