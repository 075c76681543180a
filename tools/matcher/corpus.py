"""The labelled pairs that the matchers train on, are chosen on, and are tested on."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from jaxgraph_sts.data import readers
from jaxgraph_sts.data.datasets import load_dataset
from jaxgraph_sts.data.files import read_rows
from jaxgraph_sts.data.pairs import NLI, Pair, Task
from jaxgraph_sts.data.written_groups import written_pairs
from tools.matcher.examples import CONTRADICTION, ENTAILMENT, LOOK_ALIKE, SAME, Example

CHALLENGE = Path(__file__).parent / "challenge.tsv"
WRITTEN_DEV = Path(__file__).parent / "written_dev.tsv"
CASE_SETS = ("challenge", "cases")


@dataclass(frozen=True)
class Corpus:
    train: list[Example]
    dev: dict[str, list[Example]]
    test: dict[str, list[Example]]

    @property
    def public_tests(self) -> dict[str, list[Example]]:
        return {name: pairs for name, pairs in self.test.items() if name not in CASE_SETS}


def _examples(pairs: Iterable[Pair | None], source: str, task: Task) -> list[Example]:
    def labels(pair: Pair) -> dict:
        if task.graded:
            return {"similarity": (pair.label - task.values[0]) / (task.values[-1] - task.values[0])}
        return {"duplicate" if task.name == "duplicate" else "entailment": int(pair.label)}

    return [Example(pair.a.text, pair.b.text, source, **labels(pair)) for pair in pairs if pair]


def judged(a: str, b: str, source: str, kind: str, same: bool) -> Example:
    """A pair that says the same, or only looks as if it did."""
    entailment = ENTAILMENT if same else CONTRADICTION
    return Example(a, b, source, kind, SAME if same else LOOK_ALIKE, int(same), entailment)


def written_examples(paths: Iterable[Path]) -> list[Example]:
    return [judged(a, b, "written", "labelled", same) for path in paths for a, b, same in written_pairs(path)]


def read_cases(path: Path, columns: tuple[str, str] = ("sentence1", "sentence2")) -> list[Example]:
    rows = read_rows(path, ("kind", "duplicate", *columns))
    return [Example(a, b, path.stem, kind, duplicate=int(label)) for _, (kind, label, a, b) in rows]


def public_corpus(data: Path) -> Corpus:
    """SICK and MRPC only test. PAWS's dev file is the test split, and its dev split is held out of train."""
    splits = {}
    for name in ("stsb", "snli", "qqp", "paws", "sick", "mrpc"):
        dataset = load_dataset(name, data)
        splits[name] = {split: _examples(pairs, name, dataset.task) for split, pairs in dataset.splits.items()}
    microsoft = {
        (pair.a.text, pair.b.text)
        for path in (data / "stsb").glob("sts-*.csv*")
        for origin in ("MSRvid", "MSRpar")
        for pair in readers.read_stsb(path, origin)
    }
    for split in ("train", "dev"):
        splits["stsb"][split] = [
            replace(pair, source="stsb-microsoft") if (pair.a, pair.b) in microsoft else pair
            for pair in splits["stsb"][split]
        ]
    trained = ("stsb", "snli", "qqp", "paws")
    train = [pair for name in trained for pair in splits[name]["train"]]
    train += _examples(readers.read_snli(next((data / "mnli").glob("*_train*.jsonl*"))), "mnli", NLI)
    return Corpus(
        train, {name: splits[name]["dev"] for name in trained}, {name: splits[name]["test"] for name in splits}
    )


def full_corpus(data: Path, cases: Path | None) -> Corpus:
    """With the model-labelled dev and test pairs, and the user's own `cases` as one more test."""
    public = public_corpus(data)
    dev = {"written": written_examples([WRITTEN_DEV])}
    test = {"challenge": read_cases(CHALLENGE, ("text_a", "text_b"))} | ({"cases": read_cases(cases)} if cases else {})
    return Corpus(public.train, public.dev | dev, public.test | test)
