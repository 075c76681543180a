"""The labelled pairs that the matchers train on, are chosen on and are tested on, and the figure of a set of them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

from jaxgraph_sts.datasets import formats
from jaxgraph_sts.datasets.catalog import load_dataset
from jaxgraph_sts.datasets.formats import read_rows
from jaxgraph_sts.datasets.pairs import Pair
from jaxgraph_sts.datasets.written_groups import written_pairs
from jaxgraph_sts.tasks import NLI, NLI_CLASSES, Task
from tools.matcher.broad import rows_of

CONTRADICTION, ENTAILMENT, NEUTRAL = range(len(NLI_CLASSES))
# The similarity of a pair that says the same, and of one that looks the same and does not: 3 on STS's scale of 5.
SAME, LOOK_ALIKE = 0.96, 0.56
CHALLENGE = Path(__file__).parent / "challenge.tsv"
WRITTEN_DEV = sorted((Path(__file__).parent / "dev").glob("*.tsv"))
# The other parts of STS Benchmark are for non-commercial use, or state no terms.
_OPEN_STSB = ("images", "headlines", "answers-forums")
_BROAD_NLI = (
    "mnli_more/*",
    "nli_new_protocols/*",
    "counterfactual_snli/train",
    "fever_dev_binary/*",
    "fever_symmetric/*",
    "fool_me_twice/*",
    "scitail_devtest/*",
)
# FEVER's binary set holds only supported and refuted claims.
_NLI_LABELS = dict.fromkeys(("contradiction", "refutes", "not_entailment"), CONTRADICTION) | {"neutral": NEUTRAL}
_NLI_LABELS |= dict.fromkeys(("entailment", "supports"), ENTAILMENT)


@dataclass(frozen=True, slots=True)
class Example:
    a: str
    b: str
    source: str
    """The set that the texts come from, whose terms they keep."""
    kind: str = "labelled"
    """How the pair was made."""
    similarity: float | None = None
    """From 0 to 1."""
    duplicate: int | None = None
    entailment: int | None = None
    conflict: int | None = None


@dataclass(frozen=True)
class Corpus:
    train: list[Example]
    dev: dict[str, list[Example]]
    test: dict[str, list[Example]]


def _examples(pairs: Iterable[Pair | None], source: str, task: Task) -> list[Example]:
    def labels(pair: Pair) -> dict:
        if task.graded:
            return {"similarity": (pair.label - task.values[0]) / (task.values[-1] - task.values[0])}
        return {"duplicate" if task.name == "duplicate" else "entailment": int(pair.label)}

    return [Example(pair.a.text, pair.b.text, source, **labels(pair)) for pair in pairs if pair]


def judged(a: str, b: str, source: str, kind: str, same: bool) -> Example:
    """A pair that says the same, or only looks as if it did."""
    entailment = ENTAILMENT if same else CONTRADICTION
    return Example(a, b, source, kind, SAME if same else LOOK_ALIKE, int(same), entailment, int(not same))


def written_examples(paths: Iterable[Path]) -> list[Example]:
    return [judged(a, b, "written", "labelled", same) for path in paths for a, b, same in written_pairs(path)]


def read_cases(path: Path, columns: tuple[str, str] = ("text_a", "text_b")) -> list[Example]:
    rows = read_rows(path, ("kind", "duplicate", *columns))
    return [Example(a, b, path.stem, kind, duplicate=int(label)) for _, (kind, label, a, b) in rows]


def full_corpus(data: Path) -> Corpus:
    """Quora, SICK and MRPC only test. PAWS's dev file is the test split, and its dev split is held out of train."""
    splits = {}
    for name in ("stsb", "snli", "qqp", "paws", "sick", "mrpc"):
        dataset = load_dataset(name, data)
        splits[name] = {split: _examples(pairs, name, dataset.task) for split, pairs in dataset.splits.items()}
    usable = {
        (pair.a.text, pair.b.text)
        for path in (data / "stsb").glob("sts-*.csv*")
        for origin in _OPEN_STSB
        for pair in formats.read_stsb(path, origin)
    }
    for split in ("train", "dev"):
        splits["stsb"][split] = [pair for pair in splits["stsb"][split] if (pair.a, pair.b) in usable]
    trained = ("stsb", "snli", "paws")
    train = [pair for name in trained for pair in splits[name]["train"]]
    train += _examples(formats.read_snli(next((data / "mnli").glob("*_train*.jsonl*"))), "mnli", NLI)
    train += [
        Example(row["premise"], row["hypothesis"], name.split("/")[0], entailment=_NLI_LABELS[row["label"].lower()])
        for name in _BROAD_NLI
        for row in rows_of(data, name)
    ]
    dev = {name: splits[name]["dev"] for name in trained} | {"written": written_examples(WRITTEN_DEV)}
    test = {name: splits[name]["test"] for name in splits} | {"challenge": read_cases(CHALLENGE)}
    return Corpus(train, dev, test)


def task_of(pairs: Sequence[Example]) -> str:
    first = pairs[0]
    return "duplicate" if first.duplicate is not None else "similarity" if first.similarity is not None else "nli"


def figure(pairs: Sequence[Example], scores: np.ndarray, threshold: float = 0.5) -> float:
    """Spearman's correlation for similarity, and else accuracy."""
    task = task_of(pairs)
    if task == "similarity":
        return float(spearmanr(scores, [pair.similarity for pair in pairs]).statistic)
    if task == "duplicate":
        return float(np.mean((scores >= threshold) == [pair.duplicate for pair in pairs]))
    return float(np.mean(scores.argmax(1) == [pair.entailment for pair in pairs]))
