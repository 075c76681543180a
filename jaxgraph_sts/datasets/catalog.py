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
HELD_OUT_SHARE = 0.1


@dataclass(frozen=True)
class Dataset:
    """A data set's task, and its pairs by split."""

    task: Task
    splits: dict[str, list[Pair]]


@dataclass(frozen=True)
class SplitFile:
    """The name of the file that holds a split, and the function that reads it."""

    name: str
    read: Callable[[Path], formats.PairRows]
    optional: bool = False


@dataclass(frozen=True)
class Source:
    """A named data set's task, its files by split, and where they are downloaded from."""

    task: Task
    folder: str
    files: dict[str, SplitFile]
    downloads: tuple[Download, ...] = ()


def _files(read: Callable[[Path], formats.PairRows], *names: str) -> dict[str, SplitFile]:
    return {split: SplitFile(name, read) for split, name in zip(SPLITS, names, strict=True)}


_SICK_FILES = ("SICK_train.txt", "SICK_trial.txt", "SICK_test_annotated.txt")
_SICK_URL = "https://alt.qcri.org/semeval2014/task1/data/uploads"
# The checksums of STS Benchmark, SNLI and MRPC are those that TensorFlow Datasets publishes.
_STSB = Download(
    "https://dl.fbaipublicfiles.com/glue/data/STS-B.zip",
    tuple(f"sts-{split}.csv" for split in SPLITS),
    "e60a6393de5a8b5b9bac5020a1554b54e3691f9d600b775bd131e613ac179c85",
    {f"sts-{split}.csv": f"sts-{split}.tsv" for split in SPLITS},
)
_SNLI = Download(
    "https://nlp.stanford.edu/projects/snli/snli_1.0.zip",
    tuple(f"snli_1.0_{split}.jsonl" for split in SPLITS),
    "afb3d70a5af5d8de0d9d81e2637e0fb8c22d1235c2749d83125ca43dab0dbd3e",
)
_QUORA = "quora_duplicate_questions.tsv"
_PAWS_URL = (
    "https://huggingface.co/datasets/google-research-datasets/paws/resolve/161ece9501cf0a11f3e48bd356eaa82de46d6a09"
)
_PAWS = tuple(
    Download(f"{_PAWS_URL}/labeled_final/{theirs}-00000-of-00001.parquet", (f"{ours}.tsv",), sha256)
    for ours, theirs, sha256 in (
        ("train", "train", "8dc9ad3e5f30ad9a86b290fe236d528ef23a5751fec9a35d99cbacf68ba277cf"),
        ("dev", "validation", "7760d829453764ba342a6f562809a8ed21c2c3eec3fd9ffa544089f145d42f6d"),
        ("test", "test", "ae342ff12bb84b84b95f468abf5db6cb7c7bd578271299fe9c99be75b8132f4d"),
    )
)
_MRPC_FILES = {split: f"msr_paraphrase_{split}.txt" for split in ("train", "test")}
_MRPC_URL = "https://dl.fbaipublicfiles.com/senteval/senteval_data"
_MRPC_SHA256 = {
    "train": "60a9b09084528f0673eedee2b69cb941920f0b8cd0eeccefc464a98768457f89",
    "test": "a04e271090879aaba6423d65b94950c089298587d9c084bf9cd7439bd785f784",
}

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
        _PAWS,
    ),
    "mrpc": Source(
        DUPLICATE,
        "mrpc",
        {split: SplitFile(name, formats.read_mrpc) for split, name in _MRPC_FILES.items()},
        tuple(Download(f"{_MRPC_URL}/{name}", (name,), _MRPC_SHA256[split]) for split, name in _MRPC_FILES.items()),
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
            splits["train"], splits[split] = hold_out(splits["train"], HELD_OUT_SHARE)
            logger.info("%s %s: %d pairs held out of train, by sentence group", name, split, len(splits[split]))
    return without_repeats(name, Dataset(source.task, splits), f"{name} in {folder}")


def without_repeats(name: str, dataset: Dataset, where: str) -> Dataset:
    """The set with its splits in order, and without the pairs that a later split repeats. None may be left empty."""
    splits = dict(dataset.splits)
    for split, reserved in (("dev", splits["test"]), ("train", splits["dev"] + splits["test"])):
        kept = drop_repeats(splits[split], reserved)
        if repeats := len(splits[split]) - len(kept):
            logger.info("%s %s: left out %d pairs that a later split repeats", name, split, repeats)
        splits[split] = kept
    for split, pairs in splits.items():
        if not pairs:
            raise InputError(f"{where} leaves no pairs for the {split} split")
    return Dataset(dataset.task, {split: splits[split] for split in SPLITS})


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
