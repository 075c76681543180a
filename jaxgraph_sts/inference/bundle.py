"""The bundle: all that a matcher consists of, and the one format in which it is saved."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, astuple, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from flax import nnx
from jaxtyping import Float

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.features.encoder import WordVectors, open_encoder
from jaxgraph_sts.features.spec import EncoderSpec
from jaxgraph_sts.inference import migrations
from jaxgraph_sts.io.locks import contents
from jaxgraph_sts.io.storage import (
    PARTIAL,
    check_writable,
    checksums,
    make_folder,
    publish,
    read_description,
    verify_checksums,
    write_json,
)
from jaxgraph_sts.io.weights import Weights, load_weights, quantize_weights, save_weights
from jaxgraph_sts.models import two_stage
from jaxgraph_sts.models.variants import Model, variant_named
from jaxgraph_sts.runtime.forks import refuse_if_forked
from jaxgraph_sts.runtime.hardware import Precision
from jaxgraph_sts.runtime.weights import weights_of, with_weights
from jaxgraph_sts.syntax.network import ParserConfig, ParserNetwork
from jaxgraph_sts.syntax.parser import FILES, Parser, bundled_parser
from jaxgraph_sts.syntax.spacy_parser import SpacyParser
from jaxgraph_sts.text.pieces import load_tokenizer, save_tokenizer
from jaxgraph_sts.text.word_table import WordTable

FORMAT_VERSION = 3
DESCRIPTION = "matcher.json"
BUNDLED_MATCHERS = {name: Path(__file__).parents[1] / "assets" / name for name in ("fast", "accurate")}
WEIGHTS = "model.safetensors"
PARSER = "parser"
_CHECK_PARSER = "check_parser"
_VOCABULARY = "tokenizer.json"
# Of the bundled "accurate", whose other weights and vocabulary are those of "fast".
_OWN_WEIGHTS = ("adapter.", "scales.")


@dataclass(frozen=True)
class Calibration:
    """What turns a model's logits into a verdict on duplicates.

    The duplicate probability is sigmoid(slope * logit + shift). A pair is a duplicate when the score of `task` reaches
    `threshold`.
    """

    slope: float = 1.0
    shift: float = 0.0
    threshold: float = 0.5
    task: str = "duplicate"
    search_threshold: float | None = None  # A stricter default for lookup and deduplication; None means `threshold`.

    def applied(self, logits: Float[np.ndarray, "pairs 2"]) -> Float[np.ndarray, "pairs 2"]:
        return self.slope * logits + np.array([[0, self.shift]], np.float32)


@dataclass(frozen=True)
class Bundle:
    """A network, with all that it needs to go from text to scores."""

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

    @property
    def fingerprint(self) -> str:
        """A digest of the network's weights and the calibration, which saving and loading leave as it is."""
        digest = hashlib.sha256(repr([*map(str, astuple(self.calibration))]).encode())
        for _, values in sorted(weights_of(self.model).items()):
            digest.update(np.asarray(values, np.float32).tobytes())
        return digest.hexdigest()


def load_bundle(name: str | Path, precision: Precision | None = None) -> Bundle:
    """The bundled model of that name, or the one in a folder. Without a `precision`, it has its own."""
    refuse_if_forked()
    bundled = isinstance(name, str) and name in BUNDLED_MATCHERS
    folder = BUNDLED_MATCHERS[str(name)] if bundled else Path(name)
    stored, shared = _description(folder), BUNDLED_MATCHERS["fast"] if bundled else folder
    weights = (_weights(shared, _description(shared)) if shared != folder else {}) | _weights(folder, stored)
    with _reading(folder):
        model, calibration = _network(stored, weights), Calibration(**stored["calibration"])
        spec, fingerprint = stored["encoder"] and EncoderSpec(**stored["encoder"]), stored["encoder_fingerprint"]
        sizes = stored[_CHECK_PARSER] and ParserConfig(**stored[_CHECK_PARSER] | {"chains": ()})
    precision = precision or stored["precision"]
    encoder = open_encoder(spec, precision) if spec else None
    if encoder and encoder.fingerprint != fingerprint:
        raise InputError(f"the files of {spec.model} are not those that the model was trained with")
    parser = bundled_parser(precision) if bundled else Parser.load(folder / PARSER, precision)
    spacy, table = SpacyParser() if stored["spacy"] else None, None
    if stored["variant"] == two_stage.NAME:
        table = WordTable(parser.tokenizer, load_tokenizer(shared / _VOCABULARY))
    small = with_weights(lambda: ParserNetwork(sizes, rngs=nnx.Rngs(0)), weights, _CHECK_PARSER) if sizes else None
    return Bundle(stored["variant"], model, parser, encoder, calibration, precision, spacy, table, small)


def load_network(folder: Path) -> Model:
    """The network of a saved bundle, without its parser and its encoder."""
    stored = _description(folder)
    with _reading(folder):
        return _network(stored, _weights(folder, stored))


def _description(folder: Path) -> dict[str, Any]:
    if (folder / DESCRIPTION).exists():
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
    return load_weights(folder / WEIGHTS)


def _network(stored: dict[str, Any], weights: Weights) -> Model:
    if stored["variant"] == two_stage.NAME:
        config = two_stage.TwoStageConfig.from_json(stored["model"])
        return with_weights(lambda: two_stage.TwoStage(config, rngs=nnx.Rngs(0)), weights)
    variant = variant_named(stored["variant"])
    return variant.restore(variant.stored_config(stored["model"]), weights)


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
    with TemporaryDirectory(dir=folder if exists else folder.parent, prefix=PARTIAL) as scratch:
        (draft := Path(scratch, "model")).mkdir()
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
    weights = weights_of(bundle.model) | (weights_of(small, _CHECK_PARSER) if small else {})
    if bundled and bundle.encoder:
        weights = {name: x for name, x in weights.items() if name.startswith(_OWN_WEIGHTS)}
    elif bundle.word_table is not None:
        save_tokenizer(bundle.word_table.tokenizer, folder / _VOCABULARY)
    save_weights(folder / WEIGHTS, quantize_weights(weights) if bundled else weights)
    files = [folder / WEIGHTS, *folder.glob(_VOCABULARY), *(x for own in FILES for x in folder.glob(f"{PARSER}/{own}"))]
    description = {
        "format_version": FORMAT_VERSION,
        "variant": bundle.variant,
        "model": asdict(bundle.model.config),
        _CHECK_PARSER: asdict(small.config) if small else None,
        "calibration": asdict(bundle.calibration),
        "precision": bundle.precision,
        "spacy": bundle.spacy is not None,
        "encoder": asdict(bundle.encoder.spec) if bundle.encoder else None,
        "encoder_fingerprint": bundle.encoder.fingerprint if bundle.encoder else None,
        "crc32": checksums(folder, files),
    }
    write_json(folder / DESCRIPTION, description)
