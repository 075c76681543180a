"""A data set from a user's own tables."""

import logging
import math
from pathlib import Path

import numpy as np

from jaxgraph_sts.datasets.catalog import HELD_OUT_SHARE, SOURCES, Dataset, without_repeats
from jaxgraph_sts.datasets.pairs import Pair, Sentence
from jaxgraph_sts.datasets.splits import hold_out_enough
from jaxgraph_sts.errors import InputError
from jaxgraph_sts.inference.rows import labelled_rows
from jaxgraph_sts.io.columns import label_column, pair_columns
from jaxgraph_sts.io.tables import ReadOptions, read_table
from jaxgraph_sts.tasks import DUPLICATE, NLI, Task
from jaxgraph_sts.text.tokenizer import MAX_WORDS
from jaxgraph_sts.training.settings import TableSettings

logger = logging.getLogger(__name__)

# A scale of whole scores with this many steps keeps them. Any other is cut into equal steps.
_WHOLE_STEPS, _EQUAL_STEPS = range(2, 11), 5
_FEWEST_TO_SPLIT = 20


def table_dataset(path: str, settings: TableSettings) -> Dataset:
    """The pairs of a file, with those of its dev and test files. A split that has no file is held out."""
    if path != "-" and not Path(path).exists():
        raise InputError(f"--dataset {path} is no file, and none of {', '.join(SOURCES)}")
    asked = "similarity" if settings.scale and settings.task == "auto" else _chosen(settings.task)
    train, name = _pairs(path, settings, asked)
    if len(train) < _FEWEST_TO_SPLIT and not (settings.dev_file and settings.test_file):
        raise InputError(f"{path} has {len(train)} pairs, and holding some out takes at least {_FEWEST_TO_SPLIT}")
    if len(labels := {pair.label for pair in train}) < 2:
        raise InputError(f"{path}: all the pairs have the same label")
    task, splits = {"duplicate": DUPLICATE, "nli": NLI}.get(name) or _graded(labels, settings.scale), {"train": train}
    for split, file in (("test", settings.test_file), ("dev", settings.dev_file)):
        if file:
            splits[split] = _pairs(file, settings, name)[0]
        else:
            share = HELD_OUT_SHARE * len(train) / len(splits["train"])
            splits["train"], splits[split] = hold_out_enough(splits["train"], share, settings.split_seed)
            logger.info("%s: %d pairs held out, with --split-seed %d", split, len(splits[split]), settings.split_seed)
    return without_repeats(Path(path).name, Dataset(task, splits), path)


def _chosen(setting: str) -> str | None:
    return None if setting in ("auto", "") else setting


def _pairs(path: str, settings: TableSettings, task: str | None) -> tuple[list[Pair], str]:
    """A file's pairs, and the name of their task."""
    kind, sheet, quotes = map(_chosen, (settings.input_format, settings.sheet, settings.quotes))
    options = ReadOptions(kind, settings.encoding, sheet, settings.header, settings.header_line or None, quotes)
    table = read_table(Path(path), [pair_columns(settings.columns), label_column(settings.label_column, task)], options)
    scale = (settings.scale[0], settings.scale[1]) if settings.scale else None
    rows, texts, labels, task = labelled_rows(table, task, scale, "duplicate", MAX_WORDS)
    labels = (scale[0] + labels * (scale[1] - scale[0])).round(9) if scale else labels
    logger.info("%s: read %d pairs for %s, from %s", path, len(rows), task, table.what_is_read())
    return [
        Pair(Sentence(a), Sentence(b), label, table.where(row), int(label) if task == "nli" else None)
        for row, (a, b), label in zip(rows, texts, labels.tolist(), strict=True)
    ], task


def _graded(labels: set[float], scale: tuple[float, ...]) -> Task:
    low, high = scale or (math.floor(min(labels)), math.ceil(max(labels)))
    logger.info("the scale is %g to %g", low, high)
    steps = int(high - low) if low % 1 == 0 and high - low in _WHOLE_STEPS else _EQUAL_STEPS
    return Task("similarity", tuple(int(x) if x % 1 == 0 else x for x in np.linspace(low, high, steps + 1).tolist()))
