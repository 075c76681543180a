"""Trains the coverage layers of both bundled matchers: python -m tools.matcher.coverage --data-dir DATA

All other weights stay as they are. Each stage is kept in the work folder, so the same command continues after a stop.
"""

import argparse
import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array, Float, Int, PRNGKeyArray
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from jaxgraph_sts.cli.process import keep_freed_memory
from jaxgraph_sts.cli.reporting import run_command
from jaxgraph_sts.inference.bundle import BUNDLED_MATCHERS, Bundle, load_bundle, save_bundle
from jaxgraph_sts.inference.stages import ParsedWords, comparison
from jaxgraph_sts.inference.two_stage import TwoStageEngine
from jaxgraph_sts.io.storage import atomic_write
from jaxgraph_sts.io.weights import Weights
from jaxgraph_sts.models.coverage import CoverageConfig, pair_costs, word_costs
from jaxgraph_sts.models.modules import Coverage
from jaxgraph_sts.models.two_stage import TwoStageConfig
from jaxgraph_sts.nn.backend import Params
from jaxgraph_sts.parallel import prefetch
from jaxgraph_sts.runtime.batching import Batch, batches_by_bucket, gather_rows
from jaxgraph_sts.runtime.weights import weights_of
from jaxgraph_sts.text.changes import hunks, joined_changes
from jaxgraph_sts.text.tokenized import tokenize_texts
from jaxgraph_sts.text.values import canonical_words
from jaxgraph_sts.training.checkpoints import Checkpoints
from jaxgraph_sts.training.loop import Objective, Step, fit
from jaxgraph_sts.training.optimizers import muon
from tools.matcher.answer_pairs import HELD_OUT, AnswerPair, long_pairs, mixture
from tools.matcher.output_layer import CHOSEN, with_coverage

LENGTHS = (8, 10, 12, 15, 19, 25, 34, 50, 96)
_WORDS_A_BATCH, _MOST_ROWS = 1600, 128
FIRST_PASS, SECOND_PASS, _TRIED = 1_100_000, 400_000, 240_000
_FIRST_RATE, _SECOND_RATE, _DECAY = 3e-3, 1.2e-3, 0.05
# How often a pair of each source is drawn, and how much more often one that is equivalent.
WEIGHTS = {HELD_OUT: 0, "families": 1.5, "teacher": 2.5, "spider": 1.5, "mqr": 2, "sgd_requests": 0.3, "sgd_x": 0.3}
WEIGHTS |= {"edited": 0.7, "tatoeba": 0.4, "values": 0.5, "written": 0.7}
_SAME_WEIGHT = 1.5
# At this cost, training takes a pair to be as likely equivalent as not.
_EVEN_COST = 6.0
Members = Int[np.ndarray, " members"]


class ParsedPairs(NamedTuple):
    """Pairs as runs of `words`, which are rows of `ParsedWords`."""

    words: Int[np.ndarray, "words fields"]
    starts: Int[np.ndarray, "pairs 2"]
    lengths: Int[np.ndarray, "pairs 2"]
    same: Float[np.ndarray, " pairs"]
    sources: np.ndarray

    def followed_by(self, other: "ParsedPairs") -> "ParsedPairs":
        other = other._replace(starts=other.starts + len(self.words))
        return ParsedPairs(*map(np.concatenate, zip(self, other, strict=True)))

    def plan(self, members: Members) -> list[Batch]:
        needs, buckets = self.lengths[members].max(1, keepdims=True), np.array(LENGTHS)[:, None]
        return batches_by_bucket(members, needs, buckets, lambda length, _: min(_MOST_ROWS, _WORDS_A_BATCH // length))

    def batch(self, plan: Batch) -> tuple[ParsedWords, Float[np.ndarray, " rows"]]:
        """The padded words, and the labels, which are -1 for padding."""
        members, (rows, length) = plan
        words = gather_rows(self.words, self.starts[members].ravel(), self.lengths[members].ravel(), (2 * rows, length))
        return words, np.pad(self.same[members], (0, rows - len(members)), constant_values=-1)


def parsed_pairs(pairs: Sequence[AnswerPair], engine: TwoStageEngine) -> ParsedPairs:
    """The pairs as `predict` reads them. Several hunks are joined, since the label is not each one's."""
    words = {text: canonical_words(text) for text in {x for pair in pairs for x in pair[:2]}}
    numbers, places, kept = {}, [], []
    for pair in pairs:
        a, b = joined_changes(words[pair.a], words[pair.b])
        if a and b and max(len(a), len(b)) <= LENGTHS[-1] and hunks(a, b):
            places.append([numbers.setdefault(text, len(numbers)) for text in (a, b)])
            kept.append(pair)
    texts = tokenize_texts(engine.table, [*numbers])
    parsed = engine.stages.parsed(texts, np.arange(len(numbers)))[:-1]
    same = np.array([x.same for x in kept], np.float32)
    return ParsedPairs(parsed, texts.starts[places], texts.lengths[places], same, np.array([x.source for x in kept]))


class CoverageAlone(nnx.Module):
    """The coverage layers over a frozen check."""

    def __init__(self, config: TwoStageConfig, frozen: Weights, sizes: CoverageConfig) -> None:
        self.config, self.sizes, self.coverage = config, sizes, Coverage(config, sizes, rngs=nnx.Rngs(0))
        self.frozen = nnx.Dict({name: nnx.Variable(jnp.asarray(x)) for name, x in frozen.items()})

    def __call__(self, words: ParsedWords, key: PRNGKeyArray | None = None) -> Float[Array, " pairs"]:
        params = Params(self.config, {name: x[...] for name, x in self.frozen.items()})
        return pair_costs(word_costs(self.coverage, self.sizes, *comparison(params, words), key))


@nnx.jit
def _costs(model: CoverageAlone, words: ParsedWords) -> Float[Array, " pairs"]:
    return model(words)


def logits_of(model: CoverageAlone, data: ParsedPairs, members: Members) -> Float[np.ndarray, " members"]:
    """The log-odds that training gives each pair, from its costs alone."""
    costs = np.zeros(len(data.same), np.float32)
    for plan in data.plan(members):
        costs[plan.members] = np.asarray(_costs(model, data.batch(plan)[0]))[: len(plan.members)]
    return _EVEN_COST - costs[members]


def fit_coverage(model: CoverageAlone, data: ParsedPairs, order: Members, rate: float, folder: Path) -> CoverageAlone:
    """The model after one pass over the pairs in `order`."""
    plans = data.plan(order)
    random.Random(0).shuffle(plans)

    def loss(model: CoverageAlone, batch: Any, key: PRNGKeyArray) -> Float[Array, ""]:
        words, same = batch
        losses = optax.sigmoid_binary_cross_entropy(_EVEN_COST - model(words, key), same)
        return (losses * (same >= 0)).sum() / _MOST_ROWS

    def steps(_: int, done: int) -> Iterator[Step]:
        return prefetch(lambda plan: Step(data.batch(plan), len(plan.members)), plans[done:])

    def on_dev(model: CoverageAlone) -> dict[str, float | None]:
        held = np.flatnonzero(data.sources == HELD_OUT)
        return {"auc": roc_auc_score(data.same[held], logits_of(model, data, held))}

    objective = Objective(loss, steps, len(plans), on_dev, unit="pairs")
    with closing(Checkpoints(folder)) as checkpoints:
        return fit(model, objective, muon(len(plans), rate, _DECAY), checkpoints=checkpoints)[0]


def drawn(weights: Float[np.ndarray, " pairs"], count: int, rng: np.random.Generator) -> Members:
    """About `count` pairs in a random order, each as often as its weight says, give or take one."""
    times = weights * count / weights.sum() + rng.random(len(weights))
    return rng.permutation(np.arange(len(weights)).repeat(times.astype(int)))


def trained_coverage(bundle: Bundle, data_dir: Path, work: Path, keep_out: Sequence[Path]) -> Weights:
    """The coverage layers for a bundle: a pass over the mixture, and one that adds its mistakes and long pairs."""
    engine = TwoStageEngine(bundle)

    def kept(name: str, pairs: Callable[[], list[AnswerPair]]) -> ParsedPairs:
        if not (path := work / f"{name}.npz").exists():
            with atomic_write(path) as partial:
                np.savez(partial, *parsed_pairs(pairs(), engine))
        with np.load(path) as stored:
            return ParsedPairs(*stored.values())

    data = kept("answer-pairs", lambda: mixture(data_dir, keep_out, engine.unit_vectors, work))
    long = kept("long-pairs", lambda: long_pairs(data_dir, keep_out))
    print(dict(Counter([*data.sources.tolist(), *long.sources.tolist()])), flush=True)
    weights = np.array([WEIGHTS.get(x, 1.0) for x in data.sources.tolist()])
    weights *= np.where(data.same > 0.5, _SAME_WEIGHT, 1)
    frozen = {name: x for name, x in bundle.weights.items() if name.startswith(("meanings.", "check."))}
    model, rng = CoverageAlone(bundle.config, frozen, CoverageConfig()), np.random.default_rng(0)
    model = fit_coverage(model, data, drawn(weights, FIRST_PASS, rng), _FIRST_RATE, work / "coverage-first")
    tried = drawn(weights, _TRIED, rng)
    errors = abs(expit(logits_of(model, data, tried)) - data.same[tried])
    # The surest errors are often the labels' own, so they count no more than doubtful pairs do.
    mistakes = tried[drawn(np.minimum(errors, 0.5), SECOND_PASS // 5, rng)]
    again, added = drawn(weights, SECOND_PASS - len(mistakes), rng), len(data.same) + np.arange(len(long.same))
    order = rng.permutation(np.concatenate([mistakes, again, added]))
    model = fit_coverage(model, data.followed_by(long), order, _SECOND_RATE, work / "coverage-second")
    return weights_of(model.coverage, "coverage")


def main() -> None:
    keep_freed_memory()
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--data-dir", type=Path, required=True)
    arguments.add_argument("--work", type=Path, default=Path("runs/matcher"))
    arguments.add_argument("--cases", type=Path, nargs="+", default=[], help="test cases to keep out of training")
    options = arguments.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    weights = trained_coverage(load_bundle("fast", "float32"), options.data_dir, options.work, options.cases)
    for name, folder in BUNDLED_MATCHERS.items():
        save_bundle(with_coverage(load_bundle(name), weights, CHOSEN[name]), folder, bundled=True)


if __name__ == "__main__":
    raise SystemExit(run_command(main))
