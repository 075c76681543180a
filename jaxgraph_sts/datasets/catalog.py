"""The named data sets: where their files are, and how they are split."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from jaxgraph_sts.datasets import formats
from jaxgraph_sts.datasets.download import Download, fetch
from jaxgraph_sts.datasets.pairs import Pair
from jaxgraph_sts.datasets.splits import drop_repeats, hold_out
from jaxgraph_sts.errors import InputError
from jaxgraph_sts.io.storage import cache_folder
from jaxgraph_sts.tasks import DUPLICATE, NLI, ONE_TO_FIVE, ZERO_TO_FIVE, Task

logger = logging.getLogger(__name__)

SPLITS = ("train", "dev", "test")
_HELD_OUT_SHARE = 0.1


@dataclass(frozen=True)
class Dataset:
    task: Task
    splits: dict[str, list[Pair]]


@dataclass(frozen=True)
class SplitFile:
    name: str
    read: Callable[[Path], formats.Rows]
    optional: bool = False


@dataclass(frozen=True)
class Source:
    task: Task
    folder: str
    files: dict[str, SplitFile]
    downloads: tuple[Download, ...] = ()


def _files(read: Callable[[Path], formats.Rows], *names: str) -> dict[str, SplitFile]:
    return {split: SplitFile(name, read) for split, name in zip(SPLITS, names, strict=True)}


_SICK_FILES = ("SICK_train.txt", "SICK_trial.txt", "SICK_test_annotated.txt")
_SICK_URL = "https://alt.qcri.org/semeval2014/task1/data/uploads"
_STSB = Download(
    "http://ixa2.si.ehu.eus/stswiki/images/4/48/Stsbenchmark.tar.gz", ("sts-train.csv", "sts-dev.csv", "sts-test.csv")
)
_SNLI = Download("https://nlp.stanford.edu/projects/snli/snli_1.0.zip", tuple(f"snli_1.0_{s}.jsonl" for s in SPLITS))
_QUORA = "quora_duplicate_questions.tsv"
_PAWS = Download(
    "https://storage.googleapis.com/paws/english/paws_wiki_labeled_final.tar.gz", tuple(f"{s}.tsv" for s in SPLITS)
)
_MRPC_FILES = {split: f"msr_paraphrase_{split}.txt" for split in ("train", "test")}
_MRPC_URL = "https://dl.fbaipublicfiles.com/senteval/senteval_data"

SOURCES = {
    "sample": Source(
        ONE_TO_FIVE, "", {split: SplitFile("sample.tsv", partial(formats.read_sample, split=split)) for split in SPLITS}
    ),
    "sick": Source(
        ONE_TO_FIVE,
        "sick",
        _files(formats.read_sick, *_SICK_FILES),
        tuple(Download(f"{_SICK_URL}/{name.lower().removesuffix('.txt')}.zip", (name,)) for name in _SICK_FILES),
    ),
    "stsb": Source(ZERO_TO_FIVE, "stsb", _files(formats.read_stsb, *_STSB.files), (_STSB,)),
    "msrvid": Source(ZERO_TO_FIVE, "stsb", _files(partial(formats.read_stsb, origin="MSRvid"), *_STSB.files), (_STSB,)),
    "snli": Source(NLI, "snli", _files(formats.read_snli, *_SNLI.files), (_SNLI,)),
    "qqp": Source(
        DUPLICATE,
        "qqp",
        {"train": SplitFile(_QUORA, formats.read_quora)}
        | {split: SplitFile(f"wang2017_{split}.tsv", formats.read_quora_split, optional=True) for split in SPLITS[1:]},
        (Download(f"https://qim.fs.quoracdn.net/{_QUORA}", (_QUORA,)),),
    ),
    "paws": Source(
        DUPLICATE,
        "paws",
        {split: SplitFile(f"{split}.tsv", formats.read_paws, optional=split == "test") for split in SPLITS},
        (_PAWS,),
    ),
    "mrpc": Source(
        DUPLICATE,
        "mrpc",
        {split: SplitFile(name, formats.read_mrpc) for split, name in _MRPC_FILES.items()},
        tuple(Download(f"{_MRPC_URL}/{name}", (name,)) for name in _MRPC_FILES.values()),
    ),
}


def load_dataset(name: str, data_dir: Path | None = None) -> Dataset:
    """Reads a set from `data_dir`, or from the user's cache after one download, and logs what it read."""
    source = SOURCES[name]
    folder = _folder(source, data_dir)
    splits = {}
    for split, file in source.files.items():
        if path := _find(folder, file.name):
            splits[split] = _read(name, split, path, file)
        elif not file.optional:
            raise InputError(f"{folder / file.name} is missing: {name} needs it, plain or gzipped")
    if "test" not in splits and "dev" in splits:
        splits["test"] = splits.pop("dev")
        logger.info("%s: there is no test file, so the dev file serves as the test split", name)
    for split in ("test", "dev"):
        if split not in splits:
            splits["train"], splits[split] = hold_out(splits["train"], _HELD_OUT_SHARE)
            logger.info("%s %s: %d pairs held out of train, by sentence group", name, split, len(splits[split]))
    for split, reserved in (("dev", splits["test"]), ("train", splits["dev"] + splits["test"])):
        kept = drop_repeats(splits[split], reserved)
        if repeats := len(splits[split]) - len(kept):
            logger.info("%s %s: left out %d pairs that a later split repeats", name, split, repeats)
        splits[split] = kept
    for split, pairs in splits.items():
        if not pairs:
            raise InputError(f"{name} in {folder} leaves no pairs for the {split} split")
    return Dataset(source.task, {split: splits[split] for split in SPLITS})


def _folder(source: Source, data_dir: Path | None) -> Path:
    if not source.downloads:
        return Path(__file__).parents[1] / "assets"
    if data_dir is not None:
        return data_dir / source.folder
    folder = cache_folder() / "data" / source.folder
    for download in source.downloads:
        if not all(_find(folder, name) for name in download.files):
            logger.info("downloading %s", download.url)
            fetch(download, folder)
    return folder


def _find(folder: Path, name: str) -> Path | None:
    """The publisher's file, else a subset of it, either of them plain or gzipped."""
    whole = folder / name
    subset = whole.with_stem(f"{whole.stem}_subset")
    candidates = (Path(f"{path}{ending}") for path in (whole, subset) for ending in ("", ".gz"))
    return next((path for path in candidates if path.is_file()), None)


def _read(name: str, split: str, path: Path, file: SplitFile) -> list[Pair]:
    rows = list(file.read(path))
    pairs = [pair for pair in rows if pair]
    notes = " (a subset)" * ("_subset" in path.name)
    if len(pairs) < len(rows):
        notes += f", of which {len(rows) - len(pairs)} lack a label or a text and are left out"
    logger.info("%s %s: read %d rows from %s%s", name, split, len(rows), path.name, notes)
    return pairs
