"""Rebuilds both bundled matchers: python -m tools.matcher.train --data-dir DATA --work runs/matcher

Each stage keeps its result in the work folder, so the same command continues after a stop.
"""

import argparse
import json
import random
from collections import Counter
from collections.abc import Callable
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from flax import nnx
from jaxtyping import Int
from tokenizers import Tokenizer

from jaxgraph_sts.cli.process import keep_freed_memory
from jaxgraph_sts.cli.reporting import run_command
from jaxgraph_sts.features.encoder import Encoder
from jaxgraph_sts.features.spec import ENCODERS
from jaxgraph_sts.inference.bundle import BUNDLED_MATCHERS, Bundle, check_empty, save_bundle
from jaxgraph_sts.inference.two_stage import TwoStageEngine
from jaxgraph_sts.io.storage import atomic_write
from jaxgraph_sts.io.weights import Weights, load_weights, save_weights
from jaxgraph_sts.models.modules import Adapter, TextEncoder, TwoStage
from jaxgraph_sts.models.two_stage import NAME, TwoStageConfig
from jaxgraph_sts.nn.backend import Params
from jaxgraph_sts.runtime.weights import weights_of, with_weights
from jaxgraph_sts.syntax.network import ParserConfig
from jaxgraph_sts.syntax.parser import bundled_parser
from jaxgraph_sts.text.tokenized import tokenize_texts
from jaxgraph_sts.text.values import canonical_words
from jaxgraph_sts.text.word_table import MEANING_PIECES, WordTable
from tools.matcher import relatedness
from tools.matcher.check import dev_sets, fit_check, read_pairs, trainable, training_data
from tools.matcher.corpus import Example
from tools.matcher.coverage import trained_coverage
from tools.matcher.mixture import mixture
from tools.matcher.output_layer import CHOSEN, with_coverage, with_output_layer
from tools.matcher.polarities import fit_polarities
from tools.matcher.small_parser import SIZES, fit_parser, packed_rows
from tools.matcher.sources import Sources, group_batches, read_sources
from tools.matcher.teachers import MiniLmVectors

TEACHER_WIDTH = 384
ENCODER_SHARE = 0.8


def _model(config: TwoStageConfig, weights: Weights) -> TwoStage:
    """What `weights` lacks is at its random start."""
    model = TwoStage(config, rngs=nnx.Rngs(0))
    return with_weights(lambda: TwoStage(config, rngs=nnx.Rngs(0)), weights_of(model) | weights)


def _stage(train: Callable[["Recipe"], Weights]) -> cached_property[Weights]:
    """A property whose weights are kept in the work folder, under its name."""

    def kept(recipe: "Recipe") -> Weights:
        if not (path := recipe.work / f"{train.__name__}.safetensors").exists():
            save_weights(path, train(recipe))
        return load_weights(path)

    return cached_property(kept)


@dataclass
class Recipe:
    """Each stage is a property, worked out once and kept in `work`."""

    data: Path
    work: Path
    keep_out: list[Path]

    @cached_property
    def sources(self) -> Sources:
        return read_sources(self.data, self.keep_out)

    @cached_property
    def minilm(self) -> MiniLmVectors:
        return MiniLmVectors(self.work)

    @cached_property
    def words(self) -> dict[str, tuple[str, ...]]:
        """Of each text that the encoder is distilled on."""
        return {text: canonical_words(text) for text in self.sources.all_texts()}

    @cached_property
    def tokenizer(self) -> Tokenizer:
        if not (path := self.work / "tokenizer.json").exists():
            tokenizer = relatedness.with_whole_words(bundled_parser().tokenizer, self.words.values())
            with atomic_write(path) as partial:
                tokenizer.save(str(partial), pretty=False)
        return Tokenizer.from_file(str(path))

    @cached_property
    def config(self) -> TwoStageConfig:
        return TwoStageConfig(self.tokenizer.get_vocab_size())

    @cached_property
    def word_table(self) -> WordTable:
        return WordTable(bundled_parser().tokenizer, self.tokenizer)

    @cached_property
    def pieces(self) -> list[Int[np.ndarray, "_ pieces"]]:
        return [self.word_table.rows(text[: relatedness.LONGEST])[:, MEANING_PIECES] for text in self.words.values()]

    def groups(self) -> relatedness.Groups:
        return group_batches(self.sources.topics, {x: place for place, x in enumerate(self.words)}, random.Random(0))

    @_stage
    def adapter(self) -> Weights:
        adapter = relatedness.fit_adapter(self.minilm([*self.words]), self.groups(), self.config.sentence_width)
        return weights_of(adapter, "adapter")

    @_stage
    def encoder(self) -> Weights:
        config, width = self.config, self.config.sentence_width
        adapter = with_weights(lambda: Adapter(TEACHER_WIDTH, width, rngs=nnx.Rngs(0)), self.adapter, "adapter")
        targets = relatedness.adapted(adapter, self.minilm([*self.words]))
        alone = self.minilm(relatedness.piece_spellings(self.tokenizer))
        table = relatedness.first_table(self.tokenizer, alone, self.pieces, targets)
        encoder = TextEncoder(width, config.context_width, config.context_layers, rngs=nnx.Rngs(0))
        encoder, table = relatedness.fit_encoder(encoder, table, self.pieces, targets, self.groups())
        return weights_of(encoder, "encoder") | {"meanings.embedding": table}

    @_stage
    def polarities(self) -> Weights:
        words = {word.lower() for text in self.words.values() for word in text}
        return {"check.polarities.embedding": fit_polarities(words, self.tokenizer, self.config.check.polarity_width)}

    @cached_property
    def pairs(self) -> list[Example]:
        if not (path := self.work / "pairs.json").exists():
            with atomic_write(path) as partial:
                partial.write_text(json.dumps([*map(astuple, mixture(self.sources, self.minilm, self.work))]))
        return [Example(*row) for row in json.loads(path.read_text())]

    @_stage
    def check_parser(self) -> Weights:
        texts = sorted({text for pair in trainable(read_pairs(self.pairs)).values() for text in pair})
        return fit_parser(bundled_parser("float32").params, packed_rows(tokenize_texts(self.word_table, texts)))

    @_stage
    def check(self) -> Weights:
        """It trains on the full parser's trees."""
        print(f"{len(self.pairs):,} pairs an epoch: {dict(Counter(x.source for x in self.pairs))}", flush=True)
        dev, model = dev_sets(self.sources.corpus.dev), _model(self.config, self.encoder | self.polarities)
        bundle = Bundle(NAME, self.config, weights_of(model), bundled_parser("float32"), word_table=self.word_table)
        data = training_data(self.pairs, [pair for pairs in dev.values() for pair in pairs], TwoStageEngine(bundle))
        fit_check(model, data, dev, self.work / "check-checkpoints")
        return weights_of(model.check, "check")

    @_stage
    def coverage(self) -> Weights:
        return trained_coverage(self._checked("fast"), self.data, self.work, self.keep_out)

    def bundle(self, name: str) -> Bundle:
        """Of "fast" or "accurate", which differ in the transformers and in the output layer."""
        return with_coverage(self._checked(name), self.coverage, CHOSEN[name])

    def _checked(self, name: str) -> Bundle:
        config, weights, encoder = self.config, self.encoder | self.check, None
        if name == "accurate":
            config = replace(config, encoder_width=TEACHER_WIDTH, encoder_share=ENCODER_SHARE)
            weights, encoder = weights | self.adapter, Encoder(ENCODERS["minilm"], "auto")
        bundle = Bundle(NAME, config, weights_of(_model(config, weights)), bundled_parser(), encoder)
        small = ParserConfig(chains=(), pieces=bundle.parser.params.config.pieces, **SIZES)
        bundle = replace(bundle, word_table=self.word_table, check_parser=Params(small, self.check_parser))
        return with_output_layer(bundle, CHOSEN[name], dev_sets(self.sources.corpus.dev))


def main() -> None:
    keep_freed_memory()
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--data-dir", type=Path, required=True)
    arguments.add_argument("--work", type=Path, default=Path("runs/matcher"))
    arguments.add_argument("--model", choices=BUNDLED_MATCHERS, help="default: both")
    arguments.add_argument("--cases", type=Path, nargs="+", default=[], help="test cases to keep out of training")
    arguments.add_argument("--out", type=Path, help="a new folder for --model, in place of the package")
    options = arguments.parse_args()
    if options.out:
        check_empty(options.out)
    options.work.mkdir(parents=True, exist_ok=True)
    recipe = Recipe(options.data_dir, options.work, options.cases)
    for name in [options.model or "fast"] if options.model or options.out else BUNDLED_MATCHERS:
        save_bundle(recipe.bundle(name), options.out or BUNDLED_MATCHERS[name], bundled=options.out is None)


if __name__ == "__main__":
    raise SystemExit(run_command(main))
