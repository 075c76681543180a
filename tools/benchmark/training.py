"""The speed and memory of training, once the features exist."""

import logging
import re
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from jaxgraph_sts.cli.process import keep_freed_memory
from tools.benchmark.timing import apart, checkouts, peak_megabytes

SNLI_PAIRS = 550_000
_DISTINCT = 10_000
_MINILM_WIDTH, _EPOCHS = 384, 4


def epoch_rate(chosen: dict[str, Any], steps: int, data_dir: Path | None, profile: Path | None = None) -> float:
    """Pairs a second: the median of the epochs after the first, each of about `steps` batches, as the loop logs them.

    It holds up to as many pairs as SNLI has. They are copies of its first pairs, or of the sample's, with real parses
    and random word vectors.
    """
    keep_freed_memory()
    from jaxgraph_sts.datasets.catalog import load_dataset
    from jaxgraph_sts.features.featurizer import Featurizer
    from jaxgraph_sts.graphs.batches import BucketedPairs
    from jaxgraph_sts.models.variants import VARIANTS
    from jaxgraph_sts.syntax.parser import BUNDLED
    from jaxgraph_sts.training.losses import targets_of
    from jaxgraph_sts.training.pairs import TrainingData, fit_pairs  # Here, a baseline has both too.
    from jaxgraph_sts.training.settings import Settings
    from jaxgraph_sts.training.start import starting_model

    dataset, rng = load_dataset("snli" if data_dir else "sample", data_dir), np.random.default_rng(0)
    settings = Settings.of(chosen | {"epochs": _EPOCHS})
    size = settings.optimizer.batch_size
    distinct, held = dataset.splits["train"][: min(_DISTINCT, steps * size)], min(SNLI_PAIRS, 50 * steps * size)
    records = [(_with_vectors(a, rng), _with_vectors(b, rng)) for a, b in Featurizer(BUNDLED, None)(distinct)]
    rows = np.arange(held) % len(distinct)
    pairs = [replace(distinct[row]) for row in rows]
    config = VARIANTS[settings.variant].config(tasks=(dataset.task,), encoder_width=_MINILM_WIDTH, **settings.model)
    buckets = BucketedPairs([records[row] for row in rows], config.phrase_nodes)
    timed = rng.permutation(held)[: steps * size]
    data = TrainingData(pairs, targets_of(pairs, dataset.task), buckets, {"train": timed, "dev": timed[:1]})
    watching = ()
    if profile:
        from jaxgraph_sts.training.monitor import Monitor

        watching = None, Monitor(profile=profile)
    with patch.object(logging.getLogger("jaxgraph_sts.training.loop"), "info") as log:
        fit_pairs(starting_model(config, settings, {}), data, lambda _: {"nothing": None}, settings, *watching)
    rates = re.findall(r"(\d+) pairs/s", str(log.call_args_list))
    return float(np.median([*map(int, rates[1:])]))


def _measured(chosen: dict[str, Any], steps: int, data_dir: Path | None, profile: Path | None) -> dict[str, float]:
    rate = epoch_rate(chosen, steps, data_dir, profile)
    return {"pairs/s": rate, "minutes for 550,000": SNLI_PAIRS / rate / 60, "peak MB": peak_megabytes()}


def training(
    variants: list[str], batch_size: int, steps: int, data_dir: Path | None, baseline: Path | None, traces: Path
) -> dict[str, float]:
    """Each variant's figures with this device's defaults, and a trace of some of its steps."""
    figures = {}
    for variant in variants:
        for ending, folder in checkouts(baseline).items():
            chosen, trace = {"variant": variant, "batch_size": batch_size}, None if folder else traces / variant
            found = apart(_measured, chosen, steps, data_dir, trace, checkout=folder)
            figures |= {f"{variant}, batches of {batch_size}, {name}{ending}": x for name, x in found.items()}
    return figures


def _with_vectors(records: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    from jaxgraph_sts.features.records import empty_records

    widened = empty_records(len(records), _MINILM_WIDTH)
    for name in records.dtype.names:
        widened[name] = rng.normal(size=widened[name].shape) if name == "vectors" else records[name]
    return widened
