"""The speed and memory of training, once the features exist."""

import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from jaxgraph_sts.cli.process import keep_freed_memory
from tools.benchmark.timing import peak_megabytes

SNLI_PAIRS = 550_000
_DISTINCT = 10_000
_MINILM_WIDTH = 384


def training(variant: str, batch_size: int, steps: int, data_dir: Path | None) -> dict[str, float]:
    """Holds up to as many pairs as SNLI has, and times a second epoch over `steps` batches of them.

    They are copies of SNLI's first pairs, or of the sample's, with real parses and random word vectors.
    """
    keep_freed_memory()
    from jaxgraph_sts.datasets.catalog import load_dataset
    from jaxgraph_sts.features.featurizer import Featurizer
    from jaxgraph_sts.graphs.batches import BucketedPairs
    from jaxgraph_sts.models.variants import VARIANTS
    from jaxgraph_sts.syntax.parser import BUNDLED
    from jaxgraph_sts.training.losses import targets_of
    from jaxgraph_sts.training.pairs import TrainingData, fit_pairs
    from jaxgraph_sts.training.settings import Settings
    from jaxgraph_sts.training.start import starting_model

    dataset, rng = load_dataset("snli" if data_dir else "sample", data_dir), np.random.default_rng(0)
    distinct, held = (
        dataset.splits["train"][: min(_DISTINCT, steps * batch_size)],
        min(SNLI_PAIRS, 50 * steps * batch_size),
    )
    records = [(_with_vectors(a, rng), _with_vectors(b, rng)) for a, b in Featurizer(BUNDLED, None)(distinct)]
    rows = np.arange(held) % len(distinct)
    pairs = [replace(distinct[row]) for row in rows]
    settings = Settings.of({"variant": variant, "batch_size": batch_size, "epochs": 2})
    config = VARIANTS[variant].config(tasks=(dataset.task,), encoder_width=_MINILM_WIDTH, **settings.model)
    buckets = BucketedPairs([records[row] for row in rows], config.phrase_nodes)
    timed = np.concatenate([plan.members for plan in buckets.plan(np.arange(held), batch_size, rng)[:steps]])
    data = TrainingData(pairs, targets_of(pairs, dataset.task), buckets, {"train": timed, "dev": timed[:1]})
    ends: list[float] = []

    def evaluate(probabilities: object) -> dict[str, float | None]:
        ends.append(time.perf_counter())
        return {"nothing": None}

    fit_pairs(starting_model(config, settings, {}), data, evaluate, settings)
    rate = len(timed) / (ends[1] - ends[0])
    return {"pairs/s": rate, "minutes for 550,000": SNLI_PAIRS / rate / 60, "peak MB": peak_megabytes()}


def _with_vectors(records: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    from jaxgraph_sts.features.records import empty_records

    widened = empty_records(len(records), _MINILM_WIDTH)
    for name in records.dtype.names:
        widened[name] = rng.normal(size=widened[name].shape) if name == "vectors" else records[name]
    return widened
