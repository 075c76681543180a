"""A matcher's parts, and the folders that hold them."""

import shutil
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from flax import nnx
from jaxtyping import Float

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.features.encoder import EncoderSpec, WordVectors, open_encoder
from jaxgraph_sts.models import two_stage
from jaxgraph_sts.models.variants import VARIANTS, Model
from jaxgraph_sts.nn.hardware import Precision
from jaxgraph_sts.nn.weights import compacted, load_weights, save_weights, weights_of, with_weights
from jaxgraph_sts.storage import read_description, write_json
from jaxgraph_sts.syntax.network import ParserConfig, ParserNetwork
from jaxgraph_sts.syntax.parser import Parser, bundled_parser
from jaxgraph_sts.syntax.spacy_parser import SpacyParser
from jaxgraph_sts.text.word_table import WordTable
from jaxgraph_sts.vocabulary.pieces import load_tokenizer

FORMAT_VERSION = 3
"""Version 2 added the two-stage variant and the threshold for searching, and version 3 the check's own parser."""
DESCRIPTION = "matcher.json"
BUNDLED_MATCHERS = {name: Path(__file__).parents[1] / "assets" / name for name in ("fast", "accurate")}
_WEIGHTS = "model.safetensors"
_PARSER = "parser"
_CHECK_PARSER = "check_parser"
_VOCABULARY = "tokenizer.json"
# Of the bundled "accurate", whose other weights and vocabulary are those of "fast".
_OWN_WEIGHTS = ("adapter.", "scales.")


@dataclass(frozen=True)
class Calibration:
    """The duplicate probability is sigmoid(slope * logit + shift).

    A pair is a duplicate when the score of `task` reaches `threshold`.
    """

    slope: float = 1.0
    shift: float = 0.0
    threshold: float = 0.5
    task: str = "duplicate"
    search_threshold: float | None = None  # A stricter default for lookup and deduplication; None means `threshold`.

    def applied(self, logits: Float[np.ndarray, "pairs 2"]) -> Float[np.ndarray, "pairs 2"]:
        return self.slope * logits + np.array([[0, self.shift]], np.float32)


@dataclass(frozen=True)
class Parts:
    variant: str
    model: Model
    parser: Parser
    encoder: WordVectors | None
    calibration: Calibration
    precision: Precision = "auto"
    spacy: SpacyParser | None = None
    word_table: WordTable | None = None
    """A two-stage model's vocabulary."""
    check_parser: ParserNetwork | None = None
    """The small parser whose trees a two-stage model checks. Without one, it checks those of `parser`."""


def load_parts(name: str | Path, precision: Precision | None = None) -> Parts:
    """From a bundled model's name, a saved matcher's folder or a training run's. Each has its own precision."""
    bundled = isinstance(name, str) and name in BUNDLED_MATCHERS
    folder = BUNDLED_MATCHERS[str(name)] if bundled else Path(name)
    if (folder / "run.json").exists():
        return _run_parts(folder, precision or "float32")
    if not (folder / DESCRIPTION).exists():
        names = " or ".join(BUNDLED_MATCHERS)
        raise InputError(f"{str(name)!r} is no model: give {names}, or a folder with a {DESCRIPTION} or a run.json")
    stored = read_description(folder / DESCRIPTION, FORMAT_VERSION)
    try:
        build, calibration = _builder(stored["variant"], stored["model"]), Calibration(**stored["calibration"])
        spec, fingerprint = stored["encoder"] and EncoderSpec(**stored["encoder"]), stored["encoder_fingerprint"]
        precision = precision or stored.get("precision", "auto")
        sizes = stored.get(_CHECK_PARSER) and ParserConfig(**stored[_CHECK_PARSER] | {"chains": ()})
    except (KeyError, TypeError) as error:
        raise InputError(f"{folder / DESCRIPTION} is damaged: {error!r}") from None
    shared = BUNDLED_MATCHERS["fast"] if bundled else folder
    weights = {name: x for own in dict.fromkeys([shared, folder]) for name, x in load_weights(own / _WEIGHTS).items()}
    model = with_weights(build, weights)
    encoder = _same_encoder(spec, fingerprint, precision) if spec else None
    parser = bundled_parser(precision) if bundled else Parser.load(folder / _PARSER, precision)
    spacy, table = SpacyParser() if stored.get("spacy") else None, None
    if stored["variant"] == two_stage.NAME:
        table = WordTable(parser.tokenizer, load_tokenizer(shared / _VOCABULARY))
    small = with_weights(lambda: ParserNetwork(sizes, rngs=nnx.Rngs(0)), weights, _CHECK_PARSER) if sizes else None
    return Parts(stored["variant"], model, parser, encoder, calibration, precision, spacy, table, small)


def _builder(name: str, config: dict[str, Any]) -> Callable[[], Model]:
    if name == two_stage.NAME:
        build: Callable[..., Model] = partial(two_stage.TwoStage, two_stage.TwoStageConfig.from_json(config))
    else:
        build = partial(VARIANTS[name].build, VARIANTS[name].stored_config(config))
    return lambda: build(rngs=nnx.Rngs(0))


def _run_parts(folder: Path, precision: Precision) -> Parts:
    from jaxgraph_sts.training import run

    description, model = run.load_model(folder)
    encoder = _same_encoder(description.settings.encoder_spec, description.encoder_fingerprint, precision)
    parser = Parser.load(folder / run.PARSER, precision)
    spacy = SpacyParser() if description.settings.parser == "spacy" else None
    return Parts(description.settings.variant, model, parser, encoder, Calibration(), precision, spacy)


def _same_encoder(spec: EncoderSpec, fingerprint: str, precision: Precision) -> WordVectors:
    encoder = open_encoder(spec, precision)
    if encoder.fingerprint != fingerprint:
        raise InputError(f"the files of {spec.model} are not those that the model was trained with")
    return encoder


def check_empty(folder: Path) -> None:
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} is not empty: save the model to a new or empty folder")


def save_parts(parts: Parts, folder: Path, *, bundled: bool = False) -> None:
    """Fills a new or empty folder, whole or not at all.

    A `bundled` model replaces the one that is there, has its weights compacted, and shares the package's parser.
    """
    if not bundled:
        check_empty(folder)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder.parent, prefix=".partial-") as scratch:
        draft = Path(scratch, "model")
        draft.mkdir()
        weights = weights_of(parts.model) | (
            weights_of(parts.check_parser, _CHECK_PARSER) if parts.check_parser else {}
        )
        if bundled and parts.encoder:
            weights = {name: x for name, x in weights.items() if name.startswith(_OWN_WEIGHTS)}
        elif parts.word_table is not None:
            parts.word_table.tokenizer.save(str(draft / _VOCABULARY), pretty=False)
        save_weights(draft / _WEIGHTS, compacted(weights) if bundled else weights)
        if not bundled:
            parts.parser.save(draft / _PARSER)
        description = {
            "format_version": FORMAT_VERSION,
            "variant": parts.variant,
            "model": asdict(parts.model.config),
            _CHECK_PARSER: asdict(parts.check_parser.config) if parts.check_parser else None,
            "calibration": asdict(parts.calibration),
            "precision": parts.precision,
            "spacy": parts.spacy is not None,
            "encoder": asdict(parts.encoder.spec) if parts.encoder else None,
            "encoder_fingerprint": parts.encoder.fingerprint if parts.encoder else None,
        }
        write_json(draft / DESCRIPTION, description)
        shutil.copytree(draft, folder, dirs_exist_ok=True) if bundled else draft.replace(folder)
