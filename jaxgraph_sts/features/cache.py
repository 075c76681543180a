"""Parses and word vectors on disk, memory-mapped.

A shard is two files: one record for each word of its sentences, and an index that is written last, so that a shard
which was cut short is never seen.
"""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from jaxtyping import Float, Shaped

from jaxgraph_sts.storage import replacing
from jaxgraph_sts.syntax.arrays import CHAIN, ParseArrays

Records = Shaped[np.ndarray, "*words"]
_WORD_FIELDS = ("tags", "penn_tags", "heads", "relations")
_SPAN_FIELDS = ("span_starts", "span_ends", "span_labels")
_DAMAGE = (FileNotFoundError, ValueError, EOFError)
_INDEX = np.dtype([("key", "V16"), ("start", "<i8"), ("end", "<i8")])


def to_records(parse: ParseArrays, vectors: Float[np.ndarray, "words width"]) -> Records:
    """One sentence. Each word carries two of its span slots."""
    fields: list[tuple] = [(name, "<i2") for name in _WORD_FIELDS]
    fields += [("span_starts", "<i2", 2), ("span_ends", "<i2", 2), ("span_labels", "<i2", (2, CHAIN))]
    records = np.zeros(len(vectors), [*fields, ("vectors", "<f2", (vectors.shape[1],))])
    records["vectors"] = vectors
    for name in _WORD_FIELDS + _SPAN_FIELDS:
        records[name] = getattr(parse, name).reshape(records[name].shape)
    return records


def parse_of(records: Records) -> ParseArrays:
    """The parse arrays in one sentence's records, or in a batch of them. `length` counts padding too."""
    spans = (*records.shape[:-1], 2 * records.shape[-1])
    return ParseArrays(
        length=np.full(records.shape[:-1], records.shape[-1], np.int32),
        **{name: records[name].astype(np.int32) for name in _WORD_FIELDS},
        **{
            name: records[name].astype(np.int32).reshape(spans + records.dtype[name].shape[1:]) for name in _SPAN_FIELDS
        },
    )


class SentenceCache:
    """Records by 16-byte key. Several processes may add to one folder at once."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self._places: dict[bytes, tuple[str, int, int]] = {}
        self._shards: dict[str, Records] = {}
        for index in sorted(folder.glob("[!.]*.index.npy")):
            with suppress(*_DAMAGE):
                self._read_index(index.name.partition(".")[0])

    def __contains__(self, key: bytes) -> bool:
        """False for the sentences of a damaged shard, so that they are computed again."""
        with suppress(KeyError, *_DAMAGE):
            return self[key] is not None
        return False

    def __getitem__(self, key: bytes) -> Records:
        name, start, end = self._places[key]
        if name not in self._shards:
            # Mapped on first use, since a map holds a file open. A plain view slices faster than np.memmap.
            self._shards[name] = np.asarray(np.load(self.folder / f"{name}.words.npy", mmap_mode="r"))
        return self._shards[name][start:end]

    def add(self, keys: Sequence[bytes], sentences: Sequence[Records]) -> None:
        name = hashlib.sha256(b"".join(keys)).hexdigest()[:24]
        ends = np.cumsum([len(records) for records in sentences])
        index = np.array(list(zip(keys, [0, *ends[:-1]], ends, strict=True)), _INDEX)
        for part, content in (("words", np.concatenate(sentences)), ("index", index)):
            with replacing(self.folder / f"{name}.{part}.npy") as partial:
                np.save(partial, content)
        self._read_index(name)

    def _read_index(self, name: str) -> None:
        for key, start, end in np.load(self.folder / f"{name}.index.npy").tolist():
            self._places[key] = (name, start, end)
