"""The bundle: all that a matcher consists of, and the one format in which it is saved."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.features.encoder import open_encoder
from jaxgraph_sts.features.spec import EncoderSpec
from jaxgraph_sts.inference import migrations
from jaxgraph_sts.io.locks import contents, draft_folder
from jaxgraph_sts.io.storage import (
    check_writable,
    checksums,
    make_folder,
    publish,
    read_description,
    verify_checksums,
    write_json,
)
from jaxgraph_sts.io.weights import Weights, dequantized, load_params, quantize_weights, save_weights
from jaxgraph_sts.models.two_stage import NAME, TwoStageConfig
from jaxgraph_sts.nn.backend import Params
from jaxgraph_sts.runtime.hardware import Precision
from jaxgraph_sts.syntax.network import ParserConfig
from jaxgraph_sts.syntax.parser import FILES, Parser, bundled_parser
from jaxgraph_sts.syntax.spacy_parser import SpacyParser
from jaxgraph_sts.tasks import Calibration
from jaxgraph_sts.text.lexemes import load_tokenizer, save_tokenizer
from jaxgraph_sts.text.word_table import WordTable

FORMAT_VERSION = 4
DESCRIPTION = "matcher.json"
BUNDLED_MATCHERS = {name: Path(__file__).parents[1] / "assets" / name for name in ("fast", "accurate")}
WEIGHTS = "model.safetensors"
PARSER = "parser"
_CHECK_PARSER, _TUNED_ENCODER = "check_parser", "tuned_encoder"
_VOCABULARY = "tokenizer.json"
# Of the bundled "accurate", whose other weights and vocabulary are those of "fast".
_ACCURATE_WEIGHTS = ("adapter.", "output.")
_FIRST_STAGE = ("meanings.", "encoder.", "adapter.")
# The prefix of a two-stage model's output layer, and the one that it has in the file.
_OUTPUT, _STORED_OUTPUT = "output.", "scales."


@dataclass(frozen=True)
class Bundle:
    """A network's sizes and weights, with all that it needs to go from text to scores."""

    variant: str
    config: Any
    weights: Weights
    parser: Parser
    encoder: Any = None
    """Its frozen `WordVectors`, if it has any."""
    calibration: Calibration = Calibration()
    precision: Precision = "auto"
    spacy: SpacyParser | None = None
    word_table: WordTable | None = None
    """A two-stage model's vocabulary."""
    check_parser: Params | None = None
    """The small parser whose trees a two-stage model checks. Without one, it checks those of `parser`."""

    @cached_property
    def model(self) -> Any:
        """The network as a Flax module. A two-stage one needs it only to train."""
        return _module(self.variant, self.config, self.weights)

    def with_model(self, model: Any) -> "Bundle":
        """The bundle with the sizes and weights of a Flax module."""
        from jaxgraph_sts.runtime.weights import weights_of

        return replace(self, config=model.config, weights=weights_of(model))

    @property
    def trained_weights(self) -> Weights:
        """The network's weights, with those of an encoder that was trained with it."""
        return self.weights | {f"{_TUNED_ENCODER}.{name}": x for name, x in getattr(self.encoder, "tuned", {}).items()}

    @cached_property
    def encoder_fingerprint(self) -> str:
        """A digest of the weights that make a text's vector."""
        digest = hashlib.sha256(self.encoder.fingerprint.encode() if self.encoder else b"")
        for name, values in sorted(self.trained_weights.items()):
            if self.variant != NAME or name.startswith(_FIRST_STAGE):
                digest.update(np.ascontiguousarray(values).data)
        return digest.hexdigest()

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the network's weights and the calibration, which saving and loading leave as it is."""
        digest = hashlib.sha256(json.dumps(asdict(self.calibration), sort_keys=True).encode())
        for _, values in sorted(dequantized(self.trained_weights).items()):
            digest.update(values.astype("float32", copy=False).tobytes())
        return digest.hexdigest()


def load_bundle(name: str | Path, precision: Precision | None = None) -> Bundle:
    """The bundled model of that name, or the one in a folder. Without a `precision`, it has its own."""
    bundled = isinstance(name, str) and name in BUNDLED_MATCHERS
    folder = BUNDLED_MATCHERS[str(name)] if bundled else Path(name)
    stored, shared = _description(folder), BUNDLED_MATCHERS["fast"] if bundled else folder
    weights = (_weights(shared, _description(shared)) if shared != folder else {}) | _weights(folder, stored)
    small, tuned = _taken_out(weights, _CHECK_PARSER), _taken_out(weights, _TUNED_ENCODER)
    with _reading(folder):
        variant, config, calibration = stored["variant"], _config(stored), Calibration(**stored["calibration"])
        spec, fingerprint = stored["encoder"] and EncoderSpec(**stored["encoder"]), stored["encoder_fingerprint"]
        check_parser = Params(ParserConfig(**stored[_CHECK_PARSER] | {"chains": ()}), small) if small else None
    precision = precision or stored["precision"]
    encoder = open_encoder(spec, precision, tuned) if spec else None
    if encoder and encoder.fingerprint != fingerprint:
        raise InputError(f"the files of {spec.model} are not those that the model was trained with")
    parser = bundled_parser() if bundled else Parser.load(folder / PARSER)
    spacy = SpacyParser() if stored["spacy"] else None
    table = WordTable(parser.tokenizer, load_tokenizer(shared / _VOCABULARY)) if variant == NAME else None
    return Bundle(variant, config, weights, parser, encoder, calibration, precision, spacy, table, check_parser)


def _origin(bundle: Bundle) -> str:
    """The name of the bundled model that has a two-stage model's architecture."""
    return "accurate" if bundle.encoder else "fast"


def bundled_calibration(bundle: Bundle) -> Calibration:
    """The calibration of the bundled model that a two-stage model descends from."""
    return Calibration(**_description(BUNDLED_MATCHERS[_origin(bundle)])["calibration"])


def successor_name(bundle: Bundle) -> str | None:
    """The name of today's bundled model, if this is an untouched one from before the task "equivalent".

    Today's has all the same weights, and further layers. So it gives the same vectors.
    """
    name = _origin(bundle)
    if bundle.variant != NAME or bundle.config.coverage or bundle.calibration != migrations.BUNDLED_CALIBRATIONS[name]:
        return None
    today = load_bundle(name, bundle.precision)
    if replace(today.config, coverage=None) != bundle.config or bundle.spacy:
        return None
    old, new = dequantized(bundle.weights), dequantized(today.weights)
    return name if all(np.array_equal(x, new.get(key, ())) for key, x in old.items()) else None


def load_network(folder: Path) -> Any:
    """The Flax module of a saved bundle, without its parser and its encoder."""
    stored = _description(folder)
    with _reading(folder):
        return _module(stored["variant"], _config(stored), _weights(folder, stored))


def load_tuned_encoder(folder: Path) -> Weights:
    """The weights of a saved bundle's encoder, if its run trained that."""
    return _taken_out(_weights(folder, _description(folder)), _TUNED_ENCODER)


def _taken_out(weights: Weights, part: str) -> Weights:
    return {name.partition(".")[2]: weights.pop(name) for name in [*weights] if name.startswith(f"{part}.")}


def _description(folder: Path) -> dict[str, Any]:
    if (folder / DESCRIPTION).exists():
        with _reading(folder):
            return migrations.upgraded(read_description(folder / DESCRIPTION, FORMAT_VERSION))
    if (folder / migrations.RUN_DESCRIPTION).exists():
        return migrations.described_run(folder)
    names = " or ".join(BUNDLED_MATCHERS)
    raise InputError(f"{str(folder)!r} is no model: give {names}, or a folder with a {DESCRIPTION} or a run.json")


@contextmanager
def _reading(folder: Path) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{folder / DESCRIPTION} is damaged: {error!r}") from None


def _weights(folder: Path, stored: dict[str, Any]) -> Weights:
    with _reading(folder):
        verify_checksums(folder, stored["crc32"])
    return _renamed(load_params(folder / WEIGHTS), stored["variant"], _STORED_OUTPUT, _OUTPUT)


def _renamed(weights: Weights, variant: str, old: str, new: str) -> Weights:
    if variant != NAME:
        return weights
    return {new + name.removeprefix(old) if name.startswith(old) else name: x for name, x in weights.items()}


def _config(stored: dict[str, Any]) -> Any:
    if stored["variant"] == NAME:
        return TwoStageConfig.from_json(stored["model"])
    from jaxgraph_sts.models.variants import variant_named

    return variant_named(stored["variant"]).stored_config(stored["model"])


def _module(variant: str, config: Any, weights: Weights) -> Any:
    from jaxgraph_sts.models.variants import TWO_STAGE, variant_named

    return (TWO_STAGE if variant == NAME else variant_named(variant)).restore(config, weights)


def check_empty(folder: Path) -> None:
    """Refuses a folder that holds anything, or that cannot be written to."""
    if folder.is_file() or contents(folder):
        raise InputError(f"{folder} is not empty: save the model to a new or empty folder")
    check_writable(folder)


def save_bundle(bundle: Bundle, folder: Path, *, bundled: bool = False) -> None:
    """Fills a new or empty folder, whole or not at all.

    A `bundled` model replaces the one that is there, has its weights quantized, and shares the package's parser.
    """
    if not bundled:
        check_empty(folder)
    make_folder(folder.parent)
    exists = folder.exists()
    with draft_folder(folder if exists else folder.parent) as draft:
        if not bundled:
            bundle.parser.save(draft / PARSER)
        write_bundle(bundle, draft, bundled=bundled)
        if not exists:
            publish(draft, folder)
            return
        # The folder itself stays: Windows cannot replace one, and it may be a mount, or have permissions of its own.
        for path in sorted(draft.iterdir(), key=lambda path: (path.name != PARSER, path.name == DESCRIPTION)):
            publish(path, folder / path.name)


def write_bundle(bundle: Bundle, folder: Path, *, bundled: bool = False) -> None:
    """Writes the weights, the vocabulary and last the description, into a folder that has the parser already."""
    small = bundle.check_parser
    weights = bundle.trained_weights | {
        f"{_CHECK_PARSER}.{name}": x for name, x in (small.arrays if small else {}).items()
    }
    if bundled and bundle.encoder:
        weights = {name: x for name, x in weights.items() if name.startswith(_ACCURATE_WEIGHTS)}
    elif bundle.word_table is not None:
        save_tokenizer(bundle.word_table.tokenizer, folder / _VOCABULARY)
    weights = _renamed(weights, bundle.variant, _OUTPUT, _STORED_OUTPUT)
    save_weights(folder / WEIGHTS, quantize_weights(weights) if bundled else dequantized(weights))
    names = WEIGHTS, _VOCABULARY, *(f"{PARSER}/{name}" for name in FILES)
    description = {
        "format_version": FORMAT_VERSION,
        "variant": bundle.variant,
        "model": asdict(bundle.config),
        _CHECK_PARSER: asdict(small.config) if small else None,
        "calibration": asdict(bundle.calibration),
        "precision": bundle.precision,
        "spacy": bundle.spacy is not None,
        "encoder": asdict(bundle.encoder.spec) if bundle.encoder else None,
        "encoder_fingerprint": bundle.encoder.fingerprint if bundle.encoder else None,
        "crc32": checksums(folder, (path for name in names for path in folder.glob(name))),
    }
    write_json(folder / DESCRIPTION, description)
