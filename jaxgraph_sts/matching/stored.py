"""A matcher's parts, and the folders that hold them."""

import shutil
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from jaxtyping import Float

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.features.encoder import EncoderSpec, WordVectors, open_encoder
from jaxgraph_sts.models.variants import VARIANTS, Model
from jaxgraph_sts.nn.hardware import Precision
from jaxgraph_sts.nn.weights import compacted, load_weights, save_weights, weights_of
from jaxgraph_sts.storage import read_description, write_json
from jaxgraph_sts.syntax.parser import Parser, bundled_parser
from jaxgraph_sts.syntax.spacy_parser import SpacyParser

FORMAT_VERSION = 1
DESCRIPTION = "matcher.json"
BUNDLED_MATCHERS = {name: Path(__file__).parent / name for name in ("fast", "accurate")}
_WEIGHTS = "model.safetensors"
_PARSER = "parser"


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
        variant = VARIANTS[stored["variant"]]
        config, calibration = variant.stored_config(stored["model"]), Calibration(**stored["calibration"])
        spec, fingerprint = stored["encoder"] and EncoderSpec(**stored["encoder"]), stored["encoder_fingerprint"]
        precision = precision or stored.get("precision", "auto")
    except (KeyError, TypeError) as error:
        raise InputError(f"{folder / DESCRIPTION} is damaged: {error!r}") from None
    model = variant.restore(config, load_weights(folder / _WEIGHTS))
    encoder = _same_encoder(spec, fingerprint, precision) if spec else None
    parser = bundled_parser(precision) if bundled else Parser.load(folder / _PARSER, precision)
    return Parts(
        stored["variant"],
        model,
        parser,
        encoder,
        calibration,
        precision,
        SpacyParser() if stored.get("spacy") else None,
    )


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
        partial = Path(scratch, "model")
        partial.mkdir()
        weights = weights_of(parts.model)
        save_weights(partial / _WEIGHTS, compacted(weights) if bundled else weights)
        if not bundled:
            parts.parser.save(partial / _PARSER)
        description = {
            "format_version": FORMAT_VERSION,
            "variant": parts.variant,
            "model": asdict(parts.model.config),
            "calibration": asdict(parts.calibration),
            "precision": parts.precision,
            "spacy": parts.spacy is not None,
            "encoder": asdict(parts.encoder.spec) if parts.encoder else None,
            "encoder_fingerprint": parts.encoder.fingerprint if parts.encoder else None,
        }
        write_json(partial / DESCRIPTION, description)
        shutil.copytree(partial, folder, dirs_exist_ok=True) if bundled else partial.replace(folder)
